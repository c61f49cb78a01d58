"""Conversions between types, and the type that two values share where paths meet."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from cuda.jit._language import ir, types
from cuda.jit._language.errors import Rejected, Respecialise
from cuda.jit._language.types import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    SCALARS,
    UINT64,
    Record,
    Scalar,
    Static,
    Tuple,
    Type,
    Whole,
)

_RANK = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def item(whole: ir.Expr, position: int) -> ir.Expr:
    assert isinstance(whole.type, Tuple | Record)
    type_ = whole.type.items[position]
    if isinstance(whole, ir.Make):
        return whole.items[position]
    return ir.Const(type_, None) if isinstance(type_, Static) else ir.Item(type_, whole, position)


def items(whole: ir.Expr) -> tuple[ir.Expr, ...]:
    """The items of a tuple or a record."""
    if not (type(whole.type) is Tuple or isinstance(whole.type, Record)):
        raise Rejected(f"expected a tuple, got {whole.type!r}")
    return tuple(item(whole, position) for position in range(len(whole.type.items)))


def make_tuple(values: tuple[ir.Expr, ...]) -> ir.Expr:
    return ir.Make(Tuple(tuple(value.type for value in values)), values)


def number(value: ir.Expr, kinds: str = "biufc") -> Scalar:
    """The type of a value that must be a number of one of the given kinds."""
    scalar = types.as_scalar(value.type)
    if scalar is None or scalar.kind not in kinds:
        wanted = "a number" if "c" in kinds else "a real number" if "f" in kinds else "an integer"
        raise Rejected(f"expected {wanted}, got {value.type!r}{value.type.advice}")
    return scalar


def constant_int(value: ir.Expr, purpose: str) -> int:
    """The value of an integer that must be known now. Captures that it came from become constants."""
    scalar = number(value, "biu")
    if isinstance(value.type, Static):
        return int(value.type.value)
    if fresh := [(recipe, name) for recipe, name in scalar.origins if name not in recipe.constants]:
        for recipe, name in fresh:
            recipe.constants.add(name)
        raise Respecialise
    raise Rejected(f"{purpose} must be known at compile time: use a literal, a capture or jit.constant()")


def promote(a: Scalar, b: Scalar) -> Scalar:
    """NumPy's promotion, except that integers never become floats and Python ints are never narrowed."""
    if a.weak and b.weak:
        return max(a, b, key=lambda scalar: _RANK[scalar.kind]).weakened(a.origins | b.origins)
    if a == b:
        return a
    if a.weak:
        a, b = b, a
    if _RANK[a.kind] <= 1 and _RANK[b.kind] <= 1 and (b.weak or UINT64 in (a, b)):
        return UINT64 if UINT64 in (a, b) else INT64
    if b.weak and _RANK[b.kind] <= _RANK[a.kind]:
        return a
    if b.weak and a.kind == "f":
        return SCALARS["complex128" if a == FLOAT64 else "complex64"]
    first, second = (FLOAT32 if scalar.name in types.EXTRA_FLOATS else scalar for scalar in (a, b))
    return SCALARS[np.promote_types(first.name, second.name).name]


def join(a: Type, b: Type) -> Type:
    """The type that can hold a value of either type."""
    if a == b:
        return a
    first, second = types.as_scalar(a), types.as_scalar(b)
    if first and second:
        common = promote(first, second)
        negative_literal = any(isinstance(type_, Static) and may_be_negative(type_) for type_ in (a, b))
        return (
            Whole(common.strong) if holds_whole(a, b) or (common == UINT64 and negative_literal) else common
        )
    if type(a) is Tuple and type(b) is Tuple and len(a.items) == len(b.items):
        return Tuple(tuple(map(join, a.items, b.items)), a.fields if a.fields == b.fields else ())
    for record, other in ((a, b), (b, a)):
        if isinstance(record, Record) and type(other) is Tuple and len(other.items) == len(record.items):
            return record
    if isinstance(a, types.Array) and isinstance(b, types.Array) and a.key[:4] == b.key[:4]:
        return b if a.writable else a
    if isinstance(a, types.View) and isinstance(b, types.View) and a.key[:4] == b.key[:4]:
        if (a.access == "own") != (b.access == "own"):
            raise Rejected("this array is Disjoint on one path only")
        return a.derived(
            access=a.access if a.access == b.access else "read",
            frozen=a.frozen and b.frozen,
            extents=a.extents if a.extents == b.extents else None,
        )
    if (kind := enum_of(a)) and kind is enum_of(b):
        return types.Member(kind)
    raise Rejected(f"this is {a!r} on one path and {b!r} on another")


def may_be_negative(type_: Type) -> bool:
    """Of an integer."""
    if isinstance(type_, Static):
        return isinstance(type_.value, int) and type_.value < 0
    return isinstance(type_, Scalar) and type_.kind == "i"


def holds_whole(*given: Type) -> bool:
    """Whether all are integers, and one is Whole."""
    integers = all(getattr(types.as_scalar(type_), "kind", "f") in "biu" for type_ in given)
    return integers and any(isinstance(type_, Whole) for type_ in given)


def enum_of(type_: Type) -> type[enum.Enum] | None:
    """The enum that a value is a member of, unless its members are numbers."""
    if isinstance(type_, Static) and isinstance(type_.value, enum.Enum) and not types.as_scalar(type_):
        return type(type_.value) if type_.value in list(type(type_.value)) else None
    return type_.kind if isinstance(type_, types.Member) else None


def convert(value: ir.Expr, to: Type) -> ir.Expr:
    """By value: numbers are cast, and tuples and records are converted item by item."""
    source = value.type
    if source == to:
        return value
    scalar = types.as_scalar(source)
    assert not isinstance(to, types.Own)
    if scalar and isinstance(to, Whole):
        if isinstance(source, Whole):
            return retype(value, to)
        return ir.Apply(to, "keel::py::whole", (convert(value, UINT64 if scalar.kind in "bu" else INT64),))
    if isinstance(source, Whole) and isinstance(to, Scalar):
        return ir.Apply(to, "keel::py::from_whole", (value,), (to,))
    if scalar and isinstance(to, Scalar):
        if scalar.kind == "c" and to.kind not in "cb":
            raise Rejected(f"cannot convert {scalar!r} to {to!r}: take .real, .imag or abs()")
        if isinstance(source, Static):
            value = ir.Const(scalar, source.value)
        return retype(value, to) if scalar.name == to.name else ir.Cast(to, value)
    if isinstance(source, Tuple | Record) and (type(to) is Tuple or isinstance(to, Record)):
        parts = items(value)
        if isinstance(source, Record) and isinstance(to, Record) and set(source.names) == set(to.names):
            parts = tuple(parts[source.names.index(name)] for name in to.names)
        if len(parts) == len(to.items):
            return ir.Make(to, tuple(map(convert, parts, to.items)))
    if isinstance(source, types.Array | types.View) and type(to) is type(source) and join(source, to) == to:
        return retype(value, to)
    if isinstance(source, Static) and isinstance(to, types.Member) and enum_of(source) is to.kind:
        return ir.Apply(to, "keel::i64", (ir.Const(INT64, list(to.kind).index(source.value)),))
    raise Rejected(f"cannot convert {source!r} to {to!r}")


def retype(value: ir.Expr, to: Type) -> ir.Expr:
    """The same C++ value under another type of ours."""
    return value._replace(type=to)


def known(value: ir.Expr, purpose: str) -> Any:
    """A value that must be a literal, or else a capture that is part of the code."""
    if not isinstance(value.type, Static):
        raise Rejected(f"{purpose} must be known at compile time, but this is {value.type!r}")
    return value.type.value


def known_type(value: ir.Expr) -> Type:
    """The type that a dtype or a scalar class names."""
    named = known(value, "a dtype")
    if any(named is builtin for builtin in (bool, int, float, complex)):
        named = np.dtype(named)
    if not (type_ := types.named_by(named)):
        raise Rejected(f"expected a dtype such as np.float32 or x.dtype, got {value.type!r}")
    return type_


def truth(value: ir.Expr) -> ir.Expr:
    if isinstance(value.type, Static):
        return ir.static(bool(value.type.value))
    if type(value.type) is Tuple:
        return ir.static(bool(value.type.items))
    if isinstance(value.type, types.Closure):
        return ir.static(True)
    number(value)
    return convert(value, BOOL)
