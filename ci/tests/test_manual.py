"""Runs the manual's examples. Those of cuda.jit are among its own tests."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = {
    "README.md": (),
    "docs/bindings.md": pytest.mark.workspace,
    "cuda_compute/README.md": (),
    "docs/compute.md": (),
    "docs/dask.md": (),
    "docs/core.md": pytest.mark.gpu,
    "docs/pathfinder.md": pytest.mark.workspace,
    "docs/stability.md": (),
}


@pytest.mark.parametrize("page", [pytest.param(page, marks=marks) for page, marks in PAGES.items()])
def test_the_examples_run(page, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    (script := tmp_path / "examples.py").write_text("\n".join(examples))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert examples and (done.returncode, done.stderr) == (0, "")
