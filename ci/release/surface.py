"""Prints the public API of an importable package: `python surface.py cuda.core`.

A line is `NAME KIND [DETAIL] [deprecated]`, indented under its module or class. The API is read from live
objects, because most names here are made on first use and a static reader cannot see them. This file needs
only the standard library, so that it can run in any environment.
"""

import ast
import importlib
import inspect
import pkgutil
import re
import sys
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

_PROTOCOL = re.compile(
    r"__(call|enter|exit|await|iter|len|int|index|contains|[gs]etitem|dlpack\w*|cuda_\w+|array\w*"
    r"|r?(add|sub|mul|matmul|truediv|floordiv|mod|pow|and|or|xor|[lr]shift)|neg|abs|invert)__"
)


class Item(NamedTuple):
    depth: int  # 0 for a module, 1 for a name in it, 2 for a member of a class
    name: str
    kind: str
    detail: str
    value: Any
    deprecated: bool


class _Default:
    def __repr__(self) -> str:
        return "..."


def _parameters(function: Any) -> str:
    """Names, kinds and which have defaults, or "" where compiled code does not say."""
    try:
        given = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return ""
    bare = [
        one.replace(annotation=one.empty, default=one.empty if one.default is one.empty else _Default())
        for one in given
        if one.name != "self"
    ]
    return str(inspect.Signature(bare))


def _describe(depth: int, name: str, value: Any) -> Item:
    marked = value.fget if isinstance(value, property) else value
    deprecated = "__deprecated__" in getattr(marked, "__dict__", ())
    if isinstance(value, type):
        kind, detail = "class", "" if hasattr(value, "__members__") else _parameters(value)
    elif callable(value) and type(value).__module__ not in ("typing", "types", "collections.abc"):
        kind, detail = "function", _parameters(value)
    else:
        kind, detail = "attribute", ""
    return Item(depth, name, kind, detail, value, deprecated)


def _members(cls: Any) -> Iterator[Item]:
    if hasattr(cls, "__members__"):
        for name, member in sorted(cls.__members__.items()):
            yield Item(2, name, "member", repr(member.value), None, False)
        return
    bases = [base for base in cls.__mro__ if base.__module__.startswith("cuda.")]
    for name in sorted({name for base in bases for name in (*vars(base), *inspect.get_annotations(base))}):
        if not name.startswith("_") or _PROTOCOL.fullmatch(name):
            yield _describe(2, name, getattr(cls, name, None))


def _public_names(module: ModuleType) -> set[str]:
    """What the module says that it offers, or else what its source defines. Never its mere imports."""
    if "__dir__" in vars(module):
        return set(dir(module))
    if hasattr(module, "__all__"):
        return set(module.__all__)
    if not str(module.__file__).endswith(".py"):
        return {name for name, value in vars(module).items() if inspect.getmodule(value) is module}
    names = set()
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names |= {
                part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)
            }
    return (names & set(vars(module))) - {"TYPE_CHECKING"}


def walk(name: str) -> Iterator[Item]:
    """A module, its names with their members, and then its public submodules."""
    module = importlib.import_module(name)
    yield Item(0, name, "module", "", module, False)
    aliases = vars(module).get("__deprecated_names__", ())
    for public in sorted({*_public_names(module), *aliases}):
        if not public.startswith("_") and not inspect.ismodule(value := getattr(module, public)):
            item = _describe(1, public, value)
            yield item._replace(deprecated=item.deprecated or public in aliases)
            if isinstance(value, type):
                yield from _members(value)
    for child in sorted({found.name for found in pkgutil.iter_modules(getattr(module, "__path__", []))}):
        if not child.startswith("_"):
            yield from walk(f"{name}.{child}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", DeprecationWarning)
    for item in walk(sys.argv[1]):
        words = (item.name, item.kind, item.detail, "deprecated" if item.deprecated else "")
        print(" " * item.depth + " ".join(filter(None, words)))
