"""Turns the description of a packed argument into an expression over the entry point's words."""

from __future__ import annotations

from collections.abc import Callable

from cuda.core.dispatch import Argument, ArrayArgument, Cycle, Group, ScalarArgument, Sequence
from cuda.jit._language import ir, types
from cuda.jit._language.captures import Chosen, Fixed, Partial, Recipe, Unusable
from cuda.jit._language.conversion import make_tuple
from cuda.jit._language.errors import Rejected

Origins = frozenset[types.Origin]
Typing = Callable[[ArrayArgument], types.Type]


def array_type(array: ArrayArgument) -> types.Array:
    item = types.from_dtype(array.dtype)
    aligned = array.alignment >= item.alignment
    return types.Array(item, array.ndim, array.is_contiguous, aligned, not array.is_readonly)


def unpack(argument: Argument, typing: Typing = array_type, origins: Origins = frozenset()) -> ir.Expr:
    """`typing` gives each array's type. `origins` names the capture that the argument is, or is a part of."""
    try:
        return _unpack(argument, typing, origins)
    except Rejected as rejection:
        return ir.static(Unusable(str(rejection)))


def _unpack(argument: Argument, typing: Typing, origins: Origins) -> ir.Expr:
    match argument:
        case None:
            return ir.static(None)
        case Cycle():
            raise Rejected("this refers to itself; compiled functions cannot be recursive, so use a loop")
        case ScalarArgument(word=word, dtype=dtype, is_python=is_python):
            type_ = types.from_dtype(dtype)
            if isinstance(type_, types.Scalar):
                weak = is_python and type_ not in (types.BOOL, types.UINT64)
                type_ = types.Scalar(type_.name, type_.kind, type_.size, weak=weak, origins=origins)
            return ir.Argument(type_, word)
        case ArrayArgument():
            return ir.Argument(typing(argument), argument.word, argument.is_contiguous)
        case Group(key=Recipe() as recipe, members=members):
            captures = tuple(
                unpack(member, typing, frozenset({(recipe, name)}))
                for name, member in zip(recipe.names, members, strict=True)
            )
            return ir.Make(types.Closure(recipe, tuple(capture.type for capture in captures)), captures)
        case Group(key=Chosen(names), members=members):
            values = tuple(unpack(member, typing, origins) for member in members)
            return ir.Make(types.Namespace(names, tuple(value.type for value in values)), values)
        case Group(key=Partial(positional, keywords), members=members):
            values = tuple(unpack(member, typing, origins) for member in members)
            return ir.Make(types.Bound(positional, keywords, tuple(value.type for value in values)), values)
        case Group(key=Fixed() as fixed):
            return literal(fixed.value)
        case Group(key=("named tuple", fields), members=members):
            values = tuple(unpack(member, typing, origins) for member in members)
            return ir.Make(types.Tuple(tuple(value.type for value in values), fields), values)
        case Sequence(members=members):
            return make_tuple(tuple(unpack(member, typing, origins) for member in members))
        case Group(key=key, members=members):
            if members:
                raise Rejected(f"{key!r} cannot be used inside a compiled function")
            return ir.static(key)
    raise AssertionError(argument)


def literal(value: object) -> ir.Expr:
    return make_tuple(tuple(map(literal, value))) if isinstance(value, tuple) else ir.static(value)
