"""Reads annotations that are strings, as all are under `from __future__ import annotations`.

Python keeps no variable of an enclosing function for them. So such a name is looked for in the closure, then
in that function's frame while it still runs, and last in its import statements.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cuda.jit._language.annotations import meaning_of

if TYPE_CHECKING:
    import ast

_KEPT = "_keel_annotations"  # in a function's __dict__, with which it is pickled
_PERMISSIONS = {"Disjoint", "Mutable", "ReadOnly"}


class Unreadable(NamedTuple):
    reason: str


def read_annotations(function: Any) -> dict[str, object]:
    """What each string among a function's annotations stands for. It is None for one that can be ignored."""
    if not isinstance(function, FunctionType):
        return {}
    known: dict[str, object] = vars(function).get(_KEPT, {})
    if texts := [
        text for text in function.__annotations__.values() if type(text) is str and text not in known
    ]:
        known = vars(function)[_KEPT] = known | {text: _evaluate(function, text) for text in texts}
    return known


def read_annotation(function: FunctionType, text: str) -> object:
    """One of those, as every call needs it."""
    try:
        return function.__dict__[_KEPT][text]
    except KeyError:
        return read_annotations(function)[text]


@functools.lru_cache(maxsize=1024)
def _compiled(text: str) -> CodeType:
    return compile(text, "<annotation>", "eval", dont_inherit=True)


def _evaluate(function: FunctionType, text: str) -> object:
    try:
        code = _compiled(text)
        local = _enclosing_values(function, code.co_names) if "<locals>" in function.__qualname__ else {}
        if gone := next((name for name, value in local.items() if value is Unreadable), None):
            return Unreadable(
                f"the annotation {text!r} of {function.__name__} is postponed, and its {gone!r} was a "
                f"variable of a function that has returned; use {gone!r} in the body too, or drop "
                "`from __future__ import annotations`"
            )
        value = eval(code, function.__globals__, local)
    except Exception as error:
        if not _matters(text):
            return None  # Python ignores it, as for a name that is imported only for type checkers.
        return Unreadable(f"the annotation {text!r} of {function.__name__} cannot be read: {error}")
    return _evaluate(function, value) if type(value) is str and value != text else meaning_of(value)


def _matters(text: str) -> bool:
    import re

    scalar = np.sctypeDict.get(text.rpartition(".")[2]) if re.fullmatch(r"[\w.]+", text) else None
    return bool(scalar or _PERMISSIONS.intersection(re.findall(r"\w+", text)))


def _enclosing_values(function: FunctionType, names: tuple[str, ...]) -> dict[str, object]:
    """Those of the names that belong to enclosing functions. A value that cannot be found is `Unreadable`."""
    code, found = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name in names:
            found[name] = cell.cell_contents
    frame = sys._getframe()
    while frame := frame.f_back:  # type: ignore[assignment]
        if frame.f_code.co_filename == code.co_filename and _encloses(frame.f_code, code):
            variables = frame.f_locals if frame.f_locals is not frame.f_globals else {}
            found = {name: variables[name] for name in names if name in variables} | found
    for name, statement in _enclosing_bindings(code.co_filename, code.co_firstlineno):
        if name in names and name not in found:
            found[name] = _imported(name, statement, function)
    return found


def _encloses(outer: CodeType, code: CodeType) -> bool:
    inner = (constant for constant in outer.co_consts if isinstance(constant, CodeType))
    where = (code.co_name, code.co_firstlineno)
    return any((each.co_name, each.co_firstlineno) == where or _encloses(each, code) for each in inner)


@functools.lru_cache(maxsize=1024)
def _enclosing_bindings(filename: str, line: int) -> list[tuple[str, ast.AST]]:
    """What the functions around a line bind, innermost first."""
    import ast
    import linecache

    from cuda.jit._language.source import first_line, statements_of

    def bound(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
        for child in ast.iter_child_nodes(node):
            match child:
                case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                    yield from ((alias.asname or alias.name.partition(".")[0], child) for alias in aliases)
                case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ClassDef(name) | ast.FunctionDef(name):
                    yield name, child
                case _:
                    yield from bound(child)

    nodes = (node for top in statements_of("".join(linecache.getlines(filename))) for node in ast.walk(top))
    around = [
        node
        for node in nodes
        if isinstance(node, ast.FunctionDef) and first_line(node) < line <= (node.end_lineno or 0)
    ]
    return [binding for node in reversed(around) for binding in bound(node)]


def _imported(name: str, statement: ast.AST, function: FunctionType) -> object:
    import ast

    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return Unreadable
    scope: dict[str, object] = {}
    exec(compile(ast.Module([statement], []), "<annotation>", "exec"), function.__globals__, scope)
    return scope[name]
