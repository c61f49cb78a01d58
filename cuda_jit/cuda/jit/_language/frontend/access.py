"""Attributes and subscripts of compiled values."""

from __future__ import annotations

import functools
import operator

from cuda.jit._language import arithmetic, ir, types
from cuda.jit._language.arguments import literal
from cuda.jit._language.conversion import constant_int, convert, item, items, join, make_tuple, number
from cuda.jit._language.errors import Rejected
from cuda.jit._language.frontend.builder import Builder
from cuda.jit._language.registry import METHODS, library
from cuda.jit._language.types import (
    INT,
    INT64,
    UINT64,
    Array,
    Bound,
    Namespace,
    Record,
    Scalar,
    Slice,
    Static,
    Tuple,
    View,
)


def attribute(owner: ir.Expr, name: str) -> ir.Expr:
    type_ = owner.type
    if isinstance(type_, Record | Namespace) and name in type_.names:
        return item(owner, type_.names.index(name))
    if type(type_) is Tuple and name in type_.fields:
        return item(owner, type_.fields.index(name))
    if type(type_) is Tuple and name in (fields := [f"field_{k}" for k in range(len(type_.items))]):
        return item(owner, fields.index(name))
    if isinstance(type_, Static) and hasattr(type_.value, name):
        return literal(getattr(type_.value, name))
    if isinstance(type_, types.Whole):
        type_ = type_.stored if name in ("real", "imag", "dtype") else type_
    if isinstance(type_, Scalar) and name in ("real", "imag"):
        return arithmetic.complex_parts(owner)[name == "imag"]
    if types.as_scalar(type_):
        library()  # It gives numbers their methods
    if found := METHODS.get((type(types.as_scalar(type_) or type_), name)):
        return ir.Make(Bound(1, (), (Static(found), type_)), (ir.static(found), owner))
    if isinstance(type_, View) and name == "T" and type_.access != "own":
        return ir.Apply(type_.derived(), "keel::transposed", (owner,))
    if isinstance(type_, View) and name == "strides":
        return make_tuple(
            tuple(ir.Apply(INT, "keel::byte_stride", (owner,), (k,)) for k in range(type_.ndim))
        )
    if isinstance(type_, Array | View):
        if name == "shape":
            return make_tuple(shape(owner))
        if name == "size":
            return functools.reduce(
                functools.partial(arithmetic.binary, operator.mul), shape(owner), literal(1)
            )
        if name == "itemsize":
            return ir.static(type_.item.size)
        if name == "ndim":
            return ir.static(type_.ndim)
        type_ = type_.item
    if name == "dtype" and isinstance(type_, Scalar | Record):
        return ir.static(type_.dtype)
    if isinstance(owner.type, Static) and (explain := getattr(owner.type.value, "__keel_missing__", None)):
        raise Rejected(explain(name))
    is_plain_tuple = type(owner.type) is Tuple and not owner.type.fields
    hint = "; a named tuple loses its names as an argument, so unpack it" * is_plain_tuple
    raise Rejected(f"{owner.type!r} has no attribute {name!r} in compiled code{hint}")


def shape(array: ir.Expr) -> tuple[ir.Expr, ...]:
    assert isinstance(array.type, Array | View)
    if isinstance(array.type, View) and array.type.extents is not None:
        return tuple(map(ir.static, array.type.extents))
    return tuple(ir.Apply(INT, "keel::extent", (array, ir.Const(INT64, k))) for k in range(array.type.ndim))


def members(value: ir.Expr) -> tuple[ir.Expr, ...]:
    """The items of a tuple, a record or a bytes literal."""
    if isinstance(value.type, Static) and isinstance(value.type.value, bytes):
        return tuple(map(ir.static, value.type.value))
    return items(value)


def indices(array: ir.Expr, index: ir.Expr) -> tuple[ir.Expr, ...]:
    assert isinstance(array.type, Array)
    parts = items(index) if type(index.type) is Tuple else (index,)
    if len(parts) > array.type.ndim:
        raise Rejected(f"{len(parts)} indices are too many for a {array.type!r}")
    for part in parts:
        number(part, "iu")
    return tuple(convert(part, INT64) for part in parts)


def signed(value: ir.Expr) -> ir.Expr:
    """An index or a bound as a signed integer. An unsigned one never becomes negative."""
    if isinstance(value.type, types.Whole):
        largest = ir.static(2**63 - 1)
        value = arithmetic.select(arithmetic.compare(operator.gt, value, largest), largest, value)
    elif number(value, "biu") == UINT64:
        value = ir.Apply(UINT64, "keel::least", (convert(value, UINT64), ir.Const(UINT64, 2**63 - 1)))
    return convert(value, INT64)


def as_number(builder: Builder, value: ir.Expr) -> ir.Expr:
    """The item of an array with no axes, such as a reduction gives. Any other value stays as it is."""
    has_no_axes = isinstance(value.type, Array | View) and not value.type.ndim
    return subscript(builder, value, make_tuple(())) if has_no_axes else value


def subscript(builder: Builder, whole: ir.Expr, index: ir.Expr) -> ir.Expr:
    type_, index = whole.type, as_number(builder, index)
    if overloaded := builder.program.overload(builder, operator.getitem, whole, index):
        return overloaded
    if own := METHODS.get((type(type_), "__getitem__")):
        return own.lowering(builder, whole, index)
    if isinstance(index.type, Slice):
        return _sliced(whole, *(item(index, k) for k in range(3)))
    if isinstance(type_, Array):
        parts = indices(whole, index)
        if len(parts) == type_.ndim:
            return builder.keep(ir.Load(type_.item, whole, parts))
        rest = Array(type_.item, type_.ndim - len(parts), type_.contiguous, type_.aligned, type_.writable)
        return ir.Apply(rest, "keel::subarray", (whole, *parts))
    if isinstance(type_, Record) and isinstance(index.type, Static) and isinstance(index.type.value, str):
        return attribute(whole, index.type.value)
    if types.as_scalar(type_):
        raise Rejected(f"{type_!r} cannot be indexed")
    values = members(builder.simple(whole) if not isinstance(whole, ir.Make) else whole)
    if not isinstance(index.type, Static) and not number(index, "biu").origins and _alike(values):
        return _pick(builder, values, index)
    position = constant_int(index, "an index into a tuple of mixed types")
    if not -len(values) <= position < len(values):
        raise Rejected(f"index {position} is out of range for {type_!r}")
    return values[position]


def _alike(values: tuple[ir.Expr, ...]) -> bool:
    """Whether a run-time choice among the values loses nothing."""
    kinds = {getattr(types.as_scalar(value.type), "kind", value.type) for value in values}
    return len(kinds) == 1


def _pick(builder: Builder, values: tuple[ir.Expr, ...], index: ir.Expr) -> ir.Expr:
    """A run-time index into a tuple. One that is out of range gives the last item; a kernel reports it."""
    type_ = functools.reduce(join, (value.type for value in values))
    index = builder.keep(signed(index))
    inside = arithmetic.logical(
        "&&",
        arithmetic.compare(operator.ge, index, ir.static(-len(values))),
        arithmetic.compare(operator.lt, index, ir.static(len(values))),
    )
    builder.require(inside, IndexError, f"index {{0}} is out of bounds for a tuple of {len(values)}", index)
    wrapped = arithmetic.binary(operator.add, index, ir.static(len(values)))
    index = builder.keep(
        arithmetic.select(arithmetic.compare(operator.lt, index, ir.static(0)), wrapped, index)
    )
    result = convert(values[-1], type_)
    for position, value in enumerate(values[:-1]):
        chosen = arithmetic.compare(operator.eq, index, ir.static(position))
        result = builder.keep(arithmetic.select(chosen, convert(value, type_), result))
    return result


def _sliced(whole: ir.Expr, *bounds: ir.Expr) -> ir.Expr:
    if type(whole.type) is not Tuple:
        raise Rejected(f"only tuples, and arrays in kernels, can be sliced; this is {whole.type!r}")
    known = [None if b.type == types.NONE else constant_int(b, "a tuple's slice") for b in bounds]
    if known[2] == 0:
        raise Rejected("a slice's step cannot be zero")
    return make_tuple(items(whole)[slice(*known)])


def writable_indices(array: ir.Expr, index: ir.Expr) -> tuple[ir.Expr, ...]:
    """The indices of one item that may be written."""
    if not isinstance(array.type, Array):
        raise Rejected(f"{array.type!r} cannot be changed; build a new value instead")
    if not array.type.writable:
        raise Rejected("this array is read-only")
    parts = indices(array, index)
    if len(parts) < array.type.ndim:
        raise Rejected(f"writing to a {array.type!r} needs {array.type.ndim} indices")
    return parts


def store(builder: Builder, array: ir.Expr, index: ir.Expr, value: ir.Expr) -> None:
    index, value = as_number(builder, index), as_number(builder, value)
    if builder.program.overload(builder, operator.setitem, array, index, value):
        return
    if own := METHODS.get((type(array.type), "__setitem__")):
        own.lowering(builder, array, index, value)
        return
    parts = writable_indices(array, index)
    assert isinstance(array.type, Array)
    builder.emit(ir.Store(array, parts, convert(value, array.type.item)))
