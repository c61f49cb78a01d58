"""The manual lists exactly the functions that no scenario calls on the real libraries."""

import ast
import importlib
import inspect
import itertools
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.workspace

SCENARIOS = Path(__file__).parent / "scenarios"
MANUAL = Path(__file__).parents[3] / "docs" / "bindings.md"


def mentioned(tree):
    """Attributes, and every string that an f-string can make of the constants around it."""
    nodes = list(ast.walk(tree))
    words = {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
    yield from (node.attr for node in nodes if isinstance(node, ast.Attribute))
    yield from (f"{word}{suffix}" for word in words for suffix in ("", "_size"))
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            parts = ([part.value] if isinstance(part, ast.Constant) else words for part in node.values)
            yield from (
                f"{''.join(name)}{end}" for name in itertools.product(*parts) for end in ("", "_size")
            )


def never_called(library):
    module = importlib.import_module(f"cuda.bindings.{library}")
    functions = {name for name in module.__all__ if inspect.isroutine(getattr(module, name))}
    called = {"sizeof", "check_status", "check_status_size"}  # These call no library.
    for path in SCENARIOS.glob("*.py"):
        for statement in ast.parse(path.read_text()).body:
            called.update(mentioned(statement))
    if library == "nvml":
        queries = {}
        exec((SCENARIOS / "nvml_queries.py").read_text(), queries)
        for pattern in ("QUERY", "ABSENT"):
            called.update(queries["safe_queries"](module, queries[pattern]))
    return sorted(functions - called)


@pytest.mark.parametrize(
    "library", ["driver", "runtime", "nvrtc", "nvvm", "nvjitlink", "nvfatbin", "cufile", "nvml"]
)
def test_the_manual_lists_the_functions_never_called(library):
    listed = re.search(rf"^- \*\*{library}\*\*:(.*?)\.$", MANUAL.read_text(), re.M | re.S)
    assert re.findall(r"`(\w+)`", listed[1] if listed else "") == never_called(library)
