import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.workspace
@pytest.mark.parametrize("page", ["bindings.md", "pathfinder.md"])
def test_the_examples_run(page):
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)
    assert examples
    for example in examples:
        exec(example, {})
