"""Lambdas and functions that are defined inside compiled code. They capture by value."""

from __future__ import annotations

import ast
import copy

from cuda.jit import _ir as ir
from cuda.jit._captures import Recipe, bound_names, outer_names
from cuda.jit._errors import Rejected
from cuda.jit._frontend.builder import Builder, unassigned
from cuda.jit._source import Definition, Source
from cuda.jit._types import Closure


class _Nested(Recipe):
    """Has no function object: its captures are values of the code around it."""

    def __init__(self, outer: Source, node: Definition) -> None:
        self.source = copy.copy(outer)
        self.source.node, self.source.name = node, getattr(node, "name", "<lambda>")
        self.names, self.constants = tuple(outer_names(node)), set()


def define(builder: Builder, node: Definition) -> ir.Expr:
    assert builder.source
    if node not in builder.program.nested:
        _check(builder.source.node, node)
        builder.program.nested[node] = _Nested(builder.source, node)
    recipe = builder.program.nested[node]
    values = tuple(
        builder.scope.get(name.rstrip(".")) or builder.captures.get(name) or unassigned(name.rstrip("."))
        for name in recipe.names
    )
    return ir.Make(Closure(recipe, tuple(value.type for value in values)), values)


def _check(outer: Definition, node: Definition) -> None:
    """Refuses whatever capturing by value would give another meaning than Python does."""
    annotated = any(isinstance(part, ast.arg) and part.annotation for part in ast.walk(node.args))
    decorated = isinstance(node, ast.FunctionDef) and (node.decorator_list or node.returns)
    if annotated or decorated or node.args.defaults or any(node.args.kw_defaults):
        raise Rejected("a nested function cannot have decorators, defaults or annotations in compiled code")
    calls = (call for call in ast.walk(outer) if isinstance(call, ast.Call))
    if any(node in (call.func, *call.args, *(keyword.value for keyword in call.keywords)) for call in calls):
        return
    captured = {name.rstrip(".") for name in outer_names(node)}
    if isinstance(node, ast.FunctionDef) and node.name in captured:
        raise Rejected("compiled functions cannot be recursive; use a loop")
    for name, binding in bound_names(outer):
        if name in captured and _position(binding) > _position(node):
            raise Rejected(f"{name!r} is assigned after this function captures it; pass it as an argument")


def _position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)
