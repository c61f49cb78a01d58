"""Calls that infer sizes and return their results. Each takes an array, a bounded iterator or a pipeline.

Results are NumPy arrays for inputs on the host. On a GPU they are `cuda.core.Array`, which PyTorch, CuPy
and JAX take without a copy; a single value is a 0-d one, and `.item()` waits for it. Dask arrays
give Dask arrays. `axis`, `keepdims` and `out` mean what they do in NumPy.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cuda.compute import _reductions
from cuda.compute._backend import Backend, Order
from cuda.compute._engine.algorithm import replayed
from cuda.compute._engine.items import UNBOUNDED
from cuda.compute._engine.operators import Spread
from cuda.compute._lazy import Axis, Lazy, lazy
from cuda.compute.op import OpKind
from cuda.jit.embed import Scalar

_NUMBER = int | float | complex | np.generic


@replayed
def map(x: Any, function: Any, *more: Any, out: Any = None, stream: Any = None) -> Any:
    """`map(x, f)` is f(item) for each item, as a one-dimensional array.

    `map(a, b, f)` and `map((a, b), f)` broadcast any number of arrays and numbers, and give f(a, b) in
    that shape.
    """
    *inputs, function = x, function, *more
    if not (more or isinstance(x, tuple)):
        return lazy(x, stream=stream).map(function).collect(out=out)
    inputs = inputs if more else list(x)
    if not (arrays := [each for each in inputs if not isinstance(each, _NUMBER)]):
        raise ValueError("map() needs at least one array")
    leader = lazy(arrays[0], stream=stream)
    sequences = [leader._beside(each, "an input of map()") for each in (leader, *arrays[1:])]
    sequences = sequences[0].broadcast(*sequences[1:])
    pending = iter(sequences)
    first, *rest = (
        _reductions.repeated(each, sequences[0]) if isinstance(each, _NUMBER) else next(pending)
        for each in inputs
    )
    return _reductions.mapped(first.zip(*rest), Spread(function)).collect(False, out)


@replayed
def filter(x: Any, test: Any, *, out: Any = None, stream: Any = None) -> Any:
    """The items for which `test` is true, in order."""
    return lazy(x, stream=stream).filter(test).collect(out=out)


@replayed
def sum(x: Any, *, axis: Axis = None, keepdims: bool = False, out: Any = None, stream: Any = None) -> Any:
    """The sum. Integers add up in 64 bits, as in NumPy."""
    return lazy(x, stream=stream).sum(axis=axis, keepdims=keepdims, out=out)


@replayed
def prod(x: Any, *, axis: Axis = None, keepdims: bool = False, out: Any = None, stream: Any = None) -> Any:
    """The product, in the type of a sum."""
    return lazy(x, stream=stream).prod(axis=axis, keepdims=keepdims, out=out)


@replayed
def mean(x: Any, *, axis: Axis = None, keepdims: bool = False, out: Any = None, stream: Any = None) -> Any:
    """The mean. Integers give float64, and 16-bit floats add up in 32 bits."""
    return lazy(x, stream=stream).mean(axis=axis, keepdims=keepdims, out=out)


@replayed
def var(
    x: Any, *, axis: Axis = None, ddof: float = 0, keepdims: bool = False, out: Any = None, stream: Any = None
) -> Any:
    """The variance, found in one numerically stable pass. Its divisor is the count less `ddof`."""
    return lazy(x, stream=stream).var(axis=axis, ddof=ddof, keepdims=keepdims, out=out)


@replayed
def std(
    x: Any, *, axis: Axis = None, ddof: float = 0, keepdims: bool = False, out: Any = None, stream: Any = None
) -> Any:
    """The standard deviation: the square root of `var`."""
    return lazy(x, stream=stream).std(axis=axis, ddof=ddof, keepdims=keepdims, out=out)


@replayed
def any(x: Any, *, axis: Axis = None, keepdims: bool = False, out: Any = None, stream: Any = None) -> Any:
    """Whether some item is not zero."""
    return lazy(x, stream=stream).any(axis=axis, keepdims=keepdims, out=out)


@replayed
def all(x: Any, *, axis: Axis = None, keepdims: bool = False, out: Any = None, stream: Any = None) -> Any:
    """Whether no item is zero."""
    return lazy(x, stream=stream).all(axis=axis, keepdims=keepdims, out=out)


@replayed
def count_nonzero(
    x: Any, *, axis: Axis = None, keepdims: bool = False, out: Any = None, stream: Any = None
) -> Any:
    """The number of items that are not zero."""
    return lazy(x, stream=stream).count_nonzero(axis=axis, keepdims=keepdims, out=out)


@replayed
def min(x: Any, *, axis: Axis = None, keepdims: bool = False, out: Any = None, stream: Any = None) -> Any:
    """The smallest item, or NaN if there is one."""
    return lazy(x, stream=stream).min(axis=axis, keepdims=keepdims, out=out)


@replayed
def max(x: Any, *, axis: Axis = None, keepdims: bool = False, out: Any = None, stream: Any = None) -> Any:
    """The largest item, or NaN if there is one."""
    return lazy(x, stream=stream).max(axis=axis, keepdims=keepdims, out=out)


@replayed
def argmin(x: Any, *, axis: Axis = None, keepdims: bool = False, out: Any = None, stream: Any = None) -> Any:
    """The index of the first smallest item, or of the first NaN. Records compare field by field."""
    return lazy(x, stream=stream).argmin(axis=axis, keepdims=keepdims, out=out)


@replayed
def argmax(x: Any, *, axis: Axis = None, keepdims: bool = False, out: Any = None, stream: Any = None) -> Any:
    """The index of the first largest item, or of the first NaN. Records compare field by field."""
    return lazy(x, stream=stream).argmax(axis=axis, keepdims=keepdims, out=out)


@replayed
def reduce(
    x: Any,
    op: Any,
    init: Any = None,
    *,
    axis: Axis = None,
    keepdims: bool = False,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Combine the items in order with an associative operator. See `Lazy.reduce`."""
    return lazy(x, stream=stream).reduce(op, init, axis=axis, keepdims=keepdims, out=out)


@replayed
def scan(
    x: Any,
    op: Any = OpKind.PLUS,
    init: Any = None,
    *,
    exclusive: bool = False,
    axis: int | None = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """The running totals. See `Lazy.scan`."""
    return lazy(x, stream=stream).scan(op, init, exclusive=exclusive, axis=axis, out=out)


@replayed
def histogram(x: Any, bins: int, lower: Any, upper: Any, *, out: Any = None, stream: Any = None) -> Any:
    """The counts in `bins` equal bins, from `lower` up to but not including `upper`."""
    return lazy(x, stream=stream).histogram(bins, lower, upper, out=out)


@replayed
def histogram_range(x: Any, levels: Any, *, out: Any = None, stream: Any = None) -> Any:
    """The count of the items with levels[k] <= item < levels[k + 1], for each k. The levels are sorted."""
    return lazy(x, stream=stream).histogram_range(levels, out=out)


@replayed
def top_k(
    x: Any, k: int, *, largest: bool = True, axis: int | None = None, out: Any = None, stream: Any = None
) -> tuple[Any, Any]:
    """The k largest or smallest items, best first, and their indices. See `Lazy.top_k`."""
    return _lines(x, axis, stream).top_k(k, largest=largest, axis=axis, out=out)


@replayed
def sort(
    x: Any,
    values: Any = None,
    *,
    descending: bool = False,
    less: Any = None,
    axis: int | None = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """The items in order, stably, with NaN as the largest. With `values`, a pair of those and their values.

    `less(a, b)` says that a goes before b. Without it, tuples, records and complex numbers compare
    part by part.
    """
    pipeline, order = _lines(x, axis, stream), _order(descending, less)
    axis, keys = pipeline._axis(axis), pipeline._backend.without_holes()
    carried = None if values is None else _values(pipeline, keys, values)
    if axis is not None and carried and carried.shape not in (keys.shape, (UNBOUNDED,)):
        raise ValueError(f"values has shape {carried.shape}, but the keys have shape {keys.shape}")
    return keys.sort(carried, order, axis, out)


@replayed
def argsort(
    x: Any,
    *,
    descending: bool = False,
    less: Any = None,
    axis: int | None = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """The indices that would `sort` the items."""
    pipeline = _lines(x, axis, stream)
    return pipeline._backend.without_holes().argsort(_order(descending, less), pipeline._axis(axis), out)


@replayed
def unique(x: Any, *, return_counts: bool = False, out: Any = None, stream: Any = None) -> Any:
    """The distinct items in sorted order, with one NaN at most, and if asked how often each occurs."""
    items = _whole(lazy(x, stream=stream))
    ordered = items.of_result(items.sort(None, Order(), None, None))
    equal = _same_number if isinstance(ordered.survey().type, Scalar) else OpKind.EQUAL_TO
    if return_counts:
        return run_length_encode(Lazy._over(ordered), equal=equal, out=out)
    return ordered.run_starts(equal, out)


@replayed
def merge(a: Any, b: Any, *, less: Any = OpKind.LESS, out: Any = None, stream: Any = None) -> Any:
    """Merge two sorted sequences. Among equal items, those of `a` go first."""
    left, right = (_lines(x, None, stream, "") for x in (a, b))
    return _whole(left).merge(left._beside(right, "merge()"), less, out)


@replayed
def reduce_by_key(
    keys: Any,
    values: Any,
    op: Any = OpKind.PLUS,
    *,
    equal: Any = OpKind.EQUAL_TO,
    out: Any = None,
    stream: Any = None,
) -> tuple[Any, Any]:
    """For each run of equal keys, its key and the reduction of its values. Sort first to group by key."""
    pipeline = lazy(keys, stream=stream)
    runs = _whole(pipeline)
    carried = _values(pipeline, runs, values)
    _, totals = _reductions.running_totals(carried, op, None, False)
    return runs.reduce_runs(carried, op, totals.result, equal, out)


@replayed
def run_length_encode(
    x: Any, *, equal: Any = OpKind.EQUAL_TO, out: Any = None, stream: Any = None
) -> tuple[Any, Any]:
    """For each run of equal items, its first item and its length."""
    items = Lazy._over(_whole(lazy(x, stream=stream)))
    return reduce_by_key(items, items.map(_reductions.one), equal=equal, out=out)


@replayed
def segmented_scan(
    x: Any,
    offsets: Any,
    op: Any = OpKind.PLUS,
    init: Any = None,
    *,
    exclusive: bool = False,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """`scan` each x[offsets[s]:offsets[s + 1]] by itself. The offsets rise from 0 to the number of items.

    On a GPU that is not checked: the items are cut at each offset but the first, so every one is scanned.
    """
    items, totals = _reductions.running_totals(_whole(lazy(x, stream=stream)), op, init, bool(exclusive))
    return items.scan_segments(totals, offsets, out)


def _same_number(a: Any, b: Any) -> bool:
    return a == b or (a != a and b != b)


def _whole(pipeline: Lazy) -> Backend:
    return pipeline._backend.without_holes()


def _lines(x: Any, axis: int | None, stream: Any, remedy: str = ": give an axis") -> Lazy:
    """NumPy would work along the last axis of a larger array, so that is refused rather than flattened."""
    if axis is None and getattr(x, "ndim", 1) != 1:
        raise ValueError(f"The input must be one-dimensional, but it has {x.ndim} dimensions{remedy}")
    return lazy(x, stream=stream)


def _order(descending: bool, less: Any) -> Order:
    if descending and less is not None:
        raise TypeError("Give either descending or less, which decides the whole order")
    return Order(bool(descending), less)


def _values(pipeline: Lazy, keys: Backend, values: Any) -> Backend:
    carried = pipeline._beside(values, "values")
    count, wanted = math.prod(carried.shape), math.prod(keys.shape)
    if count not in (wanted, UNBOUNDED) and not math.isnan(count + wanted):
        raise ValueError(f"values has {count} items, but there are {wanted} keys")
    return carried
