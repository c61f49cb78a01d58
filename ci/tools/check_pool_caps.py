"""Fails if a test makes a memory pool without the cap of keel_testing.pools, which says why it is needed.

Checks the files given, or else every test of the repository.
"""

import ast
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OPTIONS = {"DeviceMemoryResourceOptions", "PinnedMemoryResourceOptions"}
RESOURCES = {"DeviceMemoryResource", "PinnedMemoryResource"}
CREATORS = {"cuMemPoolCreate", "cudaMemPoolCreate"}
# These programs cannot import keel_testing. Each makes one pool, in a process of its own.
EXEMPT = {
    ROOT / "cuda_bindings/tests/peer/scenarios" / name for name in ("driver_resources.py", "runtime_calls.py")
}


def name_of(node: ast.AST) -> str:
    return getattr(node, "attr", "") or getattr(node, "id", "")


def faults(node: ast.AST, scope: ast.AST) -> Iterator[tuple[int, str]]:
    """Line numbers and what to do there. `scope` is the function or module around `node`."""
    if isinstance(node, ast.Call):
        name, arguments = name_of(node.func), [*node.args, *(keyword.value for keyword in node.keywords)]
        if name in OPTIONS or (name in RESOURCES and any(isinstance(given, ast.Dict) for given in arguments)):
            yield node.lineno, f"make the options with capped({name.removesuffix('Options')}Options, ...)"
        elif {name, *map(name_of, arguments)} & CREATORS and "POOL_CAP" not in map(name_of, ast.walk(scope)):
            yield node.lineno, "set the pool's maxSize to POOL_CAP"
    elif isinstance(node, ast.Constant) and isinstance(node.value, str) and "\n" in node.value:
        with suppress(SyntaxError, ValueError):  # Some strings are programs for a child process.
            program = ast.parse(textwrap.dedent(node.value))
            yield from ((node.lineno + line - 1, advice) for line, advice in faults(program, program))
    for child in ast.iter_child_nodes(node):
        yield from faults(child, node if isinstance(node, ast.FunctionDef) else scope)


def main(arguments: list[str]) -> int:
    files = list(map(Path, arguments)) or [*ROOT.glob("*/tests/**/*.py"), *ROOT.glob("ci/clients/tests/*.py")]
    found = 0
    for file in sorted(file for file in files if file.resolve() not in EXEMPT):
        module = ast.parse(file.read_text(), file)
        for line, advice in faults(module, module):
            print(f"{file}:{line}: this memory pool has no cap; {advice}, from keel_testing.pools")
            found = 1
    return found


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
