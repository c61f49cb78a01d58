"""What each named reduction and scan is: the items that it combines, its operator, and its types.

Each function takes a back end, and gives the items to combine and how to combine them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cuda.compute._backend import Backend, Reduction, Scan
from cuda.compute._engine.items import BOOL, INT64, summed_in
from cuda.compute._engine.operators import Moments, WithShortcut
from cuda.compute._engine.survey import dtype_of, initial_type
from cuda.compute.iterators import TransformIterator, _ZeroForHoles
from cuda.compute.op import OpKind
from cuda.jit import embed
from cuda.jit.embed import Scalar, Type

Axes = Sequence[int] | None
Plan = tuple[Backend, Reduction]

_UINT64, _FLOAT64 = embed.type_of("uint64"), embed.type_of("float64")


def mapped(x: Backend, function: Any, type_: Type | None = None) -> Backend:
    dtype = None if type_ is None else dtype_of(type_)
    return x.wrapped(functools.partial(TransformIterator, transform_op=function, value_type=dtype))


def converted(x: Backend, type_: Type) -> Backend:
    return x if x.survey().type == type_ else mapped(x, OpKind.IDENTITY, type_)


def _number(value: int, type_: Type) -> Any:
    return np.array(value, dtype_of(type_))[()]


def _numeric(x: Backend) -> Scalar:
    if not isinstance(item := x.survey().type, Scalar):
        raise TypeError(f"Only numbers can be summed, not {item!r}: give an operator to reduce() or scan()")
    return item


def _sum_types(x: Backend) -> tuple[Type, Type]:
    """Of the running total and of the result. Integers widen as in NumPy."""
    item = _numeric(x)
    if item.kind in "biu":
        return (_UINT64, _UINT64) if item.kind == "u" else (INT64, INT64)
    return summed_in(item), item


def _mean_types(x: Backend) -> tuple[Type, Type]:
    return (_FLOAT64, _FLOAT64) if _numeric(x).kind in "biu" else _sum_types(x)


def _real(type_: Type) -> Type:
    is_complex = isinstance(type_, Scalar) and type_.kind == "c"
    return embed.type_of(f"float{4 * type_.size}") if is_complex else type_


def _length(x: Backend, axes: Axes) -> Any:
    """The items in each total. It is NaN if that is not known."""
    extents = x.shape if axes is None else [x.shape[axis] for axis in axes]
    return math.nan if x.survey().holes else math.prod(extents)


def _initial(init: Any, item: Type) -> tuple[Any, Type]:
    """A Python number joins the items' type as it would in NumPy."""
    is_python = isinstance(init, bool | int | float | complex) and not isinstance(init, np.generic)
    if is_python and isinstance(item, Scalar):
        init = np.array(init, np.result_type(item.dtype, init))[()]
    return init, initial_type(init, item)


def _constant(value: Any, _: Any) -> Any:
    return value


def repeated(number: Any, x: Backend) -> Backend:
    """A number for each item. One of Python's has the precision of the items, if those are floats."""
    item = x.survey().type
    if isinstance(item, Scalar) and item.kind in "fc":
        number, _ = _initial(number, item)
    return mapped(x, functools.partial(_constant, number))


def by_operator(x: Backend, op: Any, init: Any) -> Plan:
    item = x.survey().type
    init, total = (None, item) if init is None else _initial(init, item)
    return converted(x, total), Reduction(op, total, init)


def total(x: Backend) -> Plan:
    running, result = _sum_types(x)
    whole = x.wrapped(_ZeroForHoles) if x.survey().holes else x
    return converted(whole, running), Reduction(OpKind.PLUS, result, _number(0, running))


def product(x: Backend) -> Plan:
    running, result = _sum_types(x)
    return converted(x, running), Reduction(OpKind.MULTIPLIES, result, _number(1, running))


def one(_: Any) -> int:
    return 1


def count(x: Backend) -> Plan:
    return total(mapped(x, one))


def _is_nonzero(x: Any) -> bool:
    return x != 0


def _truths(x: Backend) -> Backend:
    if not isinstance(item := x.survey().type, Scalar):
        raise TypeError(f"Only numbers are true or false, not {item!r}: map them to a test first")
    return mapped(x, _is_nonzero)


def count_nonzero(x: Backend) -> Plan:
    return total(_truths(x))


def any_or_all(x: Backend, every: bool) -> Plan:
    return _truths(x), Reduction(OpKind.BIT_AND if every else OpKind.BIT_OR, BOOL, np.bool_(every))


def _ordered(x: Backend) -> Type:
    item = x.survey().type
    if isinstance(item, Scalar) and item.kind == "c":
        raise TypeError(
            f"The input holds {item!r}, which has no extremes: map it to real numbers, as with abs"
        )
    return item


def extreme(x: Backend, largest: bool) -> Plan:
    item = _ordered(x)
    choices = (np.minimum, np.maximum) if isinstance(item, Scalar) else (min, max)
    return x, Reduction(choices[largest], item)


# These take (item, index) pairs. `|` and `&` compile to no branches.


def _is_less(a: Any, b: Any) -> bool:
    return (a < b) | ((a != a) & (b == b))


def _is_greater(a: Any, b: Any) -> bool:
    return (a > b) | ((a != a) & (b == b))


def _first_best(beats: Any, a: Any, b: Any) -> Any:
    return b if beats(b[0], a[0]) else a


def _best(beats: Any, a: Any, b: Any) -> Any:
    return b if beats(b[0], a[0]) | ((not beats(a[0], b[0])) & (b[1] < a[1])) else a


def _index(pair: Any) -> Any:
    return pair[1]


def position(x: Backend, largest: bool, axes: Axes) -> Plan:
    _ordered(x)
    whole, beats = x.without_holes(), _is_greater if largest else _is_less
    start = np.int32(0) if _length(whole, axes) < 2**31 else np.int64(0)
    op = WithShortcut(functools.partial(_best, beats), functools.partial(_first_best, beats))
    return whole.numbered(axes, start), Reduction(op, INT64, finish=_index)


def _divided(count: Any, total: Any) -> Any:
    return total / count


def _counted(x: Any) -> Any:
    return x, 1


def _add_counted(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1]


def _quotient(pair: Any) -> Any:
    return pair[0] / pair[1]


def mean(x: Backend, axes: Axes) -> Plan:
    running, result = _mean_types(x)
    items, zero, length = converted(x, running), _number(0, running), _length(x, axes)
    if math.isnan(length):
        return mapped(items, _counted), Reduction(_add_counted, result, (zero, np.int64(0)), _quotient)
    finish = functools.partial(_divided, _number(length, _real(running)))
    return items, Reduction(OpKind.PLUS, result, zero, finish)


def _single(offset: Any, deviations: Any, count: Any, x: Any) -> Any:
    return x, offset, deviations, count


def _variance(ddof: Any, moments: Any) -> Any:
    """NaN if the mean is not finite, whichever way the items were paired."""
    origin, offset, deviations, count = moments
    return (deviations + abs(origin - origin + offset - offset)) / max(count - ddof, 0)


def _deviation(ddof: Any, moments: Any) -> Any:
    return np.sqrt(_variance(ddof, moments))


def spread(x: Backend, ddof: float, root: bool) -> Plan:
    """The variance, or its root."""
    running, result = _mean_types(x)
    zero, once, correction = (np.array(value, dtype_of(_real(running)))[()] for value in (0, 1, ddof))
    origin = _number(0, running)
    states = mapped(converted(x, running), functools.partial(_single, origin, zero, once))
    finish = functools.partial(_deviation if root else _variance, correction)
    return states, Reduction(Moments(of_items=True), _real(result), (origin, origin, zero, zero), finish)


def running_totals(x: Backend, op: Any, init: Any, exclusive: bool) -> tuple[Backend, Scan]:
    """A sum has the types of `total`, and an exclusive sum starts at 0."""
    if op is not OpKind.PLUS or hasattr(init, "dtype"):
        if exclusive and init is None:
            raise ValueError("An exclusive scan needs an initial value, which is its first result")
        items, reduction = by_operator(x, op, init)
        return items, Scan(op, reduction.result, reduction.init, exclusive)
    running, result = _sum_types(x)
    if init is None and not exclusive:
        return converted(x, running), Scan(op, result)
    init, promoted = _initial(init or 0, running)
    return converted(x, promoted), Scan(op, result if promoted == running else promoted, init, exclusive)
