"""A release runs a component's tests beside its requirements and `TEST_PACKAGES`, and nothing else."""

import ast
import re
import sys
from pathlib import Path

import pytest

from ci.release.components import components, with_requirements
from ci.release.staging import TEST_PACKAGES

ROOT = Path(__file__).parents[2]
COMPONENTS = components(ROOT)


def imported(nodes):
    """The top-level packages that these statements import; for the namespace `cuda`, one level more."""
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                parts = (start + alias.name).split(".")
                yield "-".join(parts[:2]) if parts[0] == "cuda" else parts[0]


def examples(module):
    """The nodes of the Python in the manual's pages that a module's tests name, but for `workspace` tests."""
    for test in map(ast.unparse, module.body):
        for page in re.findall(r"'(?:docs/)?(\w+\.md)'", test) if "mark.workspace" not in test else ():
            for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
                yield from ast.walk(ast.parse(code))


@pytest.mark.parametrize("component", COMPONENTS, ids=lambda component: component.name)
def test_a_components_tests_import_only_what_its_release_installs(component):
    installed = with_requirements(component)
    later = {other.distribution for other in COMPONENTS if other not in installed}
    allowed = {*sys.stdlib_module_names, "keel_testing", *(name.replace("-", "_") for name in TEST_PACKAGES)}
    allowed |= {one.distribution for one in installed}
    allowed |= {package.parent.name for package in component.folder.glob("*/__init__.py")}
    allowed |= {need.name for one in installed for need in one.requirements}
    for path in component.folder.glob("tests/**/*test*.py"):
        module = ast.parse(path.read_text())
        assert not later & set(imported([*ast.walk(module), *examples(module)])), path
        assert not set(imported(module.body)) - allowed, path  # GPU tests import PyTorch and others inside.
