"""Calls that infer sizes and return their results. Each takes an array, a bounded iterator or a pipeline.

Results are NumPy arrays for inputs on the host. On a GPU they are `cuda.core.Array`, which PyTorch, CuPy
and JAX take without a copy; a single value is a 0-d one, and `.item()` waits for it. Dask arrays
give Dask arrays.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from cuda.compute import algorithms
from cuda.compute._engine.algorithm import OWN_STORAGE
from cuda.compute._engine.items import INT64, UNBOUNDED
from cuda.compute._engine.survey import survey
from cuda.compute._lazy import Lazy, is_dask, lazy
from cuda.compute._results import as_output, first
from cuda.compute.iterators import ConstantIterator, CountingIterator, TransformIterator, ZipIterator
from cuda.compute.op import OpKind
from cuda.jit.embed import Scalar

F = TypeVar("F", bound=Callable[..., Any])


def _or_on_dask(function: F) -> F:
    """Hands a call that has a Dask array in it to the function's namesake for those."""

    @functools.wraps(function)
    def choose(*args: Any, **keywords: Any) -> Any:
        if not any(is_dask(given) for given in (*args, *keywords.values())):
            return function(*args, **keywords)
        from cuda.compute._dask import calls

        if not hasattr(calls, function.__name__):
            raise TypeError(f"{function.__name__}() does not take Dask arrays")
        return getattr(calls, function.__name__)(*args, **keywords)

    return cast(F, choose)


def map(x: Any, function: Any, *, stream: Any = None) -> Any:
    """function(item) for each item, as a one-dimensional array."""
    return lazy(x, stream=stream).map(function).collect()


def filter(x: Any, test: Any, *, stream: Any = None) -> Any:
    """The items for which `test` is true, in order."""
    return lazy(x, stream=stream).filter(test).collect()


def sum(x: Any, *, stream: Any = None) -> Any:
    """The sum. Integers add up in 64 bits, as in NumPy."""
    return lazy(x, stream=stream).sum()


def min(x: Any, *, stream: Any = None) -> Any:
    """The smallest item, or NaN if there is one."""
    return lazy(x, stream=stream).min()


def max(x: Any, *, stream: Any = None) -> Any:
    """The largest item, or NaN if there is one."""
    return lazy(x, stream=stream).max()


def argmin(x: Any, *, stream: Any = None) -> Any:
    """The index of the first smallest item, or of the first NaN. Records compare field by field."""
    return lazy(x, stream=stream).argmin()


def argmax(x: Any, *, stream: Any = None) -> Any:
    """The index of the first largest item, or of the first NaN. Records compare field by field."""
    return lazy(x, stream=stream).argmax()


def reduce(x: Any, op: Any, init: Any = None, *, stream: Any = None) -> Any:
    """Combine the items in order with an associative operator. See `Lazy.reduce`."""
    return lazy(x, stream=stream).reduce(op, init)


def scan(
    x: Any, op: Any = OpKind.PLUS, init: Any = None, *, exclusive: bool = False, stream: Any = None
) -> Any:
    """The running totals. See `Lazy.scan`."""
    return lazy(x, stream=stream).scan(op, init, exclusive=exclusive)


def histogram(x: Any, bins: int, lower: Any, upper: Any, *, stream: Any = None) -> Any:
    """The counts in `bins` equal bins, from `lower` up to but not including `upper`."""
    return lazy(x, stream=stream).histogram(bins, lower, upper)


def histogram_range(x: Any, levels: Any, *, stream: Any = None) -> Any:
    """The count of the items with levels[k] <= item < levels[k + 1], for each k. The levels are sorted."""
    return lazy(x, stream=stream).histogram_range(levels)


def top_k(x: Any, k: int, *, largest: bool = True, stream: Any = None) -> tuple[Any, Any]:
    """The k largest or smallest items, best first, and their indices. See `Lazy.top_k`."""
    return _line(x, stream).top_k(k, largest=largest)


@_or_on_dask
def sort(
    x: Any, values: Any = None, *, descending: bool = False, less: Any = None, stream: Any = None
) -> Any:
    """The items in order, stably, with NaN as the largest. With `values`, a pair of those and their values.

    `less(a, b)` says that a goes before b. Without it, tuples, records and complex numbers compare
    part by part.
    """
    keys = _line(x, stream)._without_holes()
    carried = None if values is None else _beside(keys, values, "values")
    return _sort(keys, carried, descending, less)


@_or_on_dask
def argsort(x: Any, *, descending: bool = False, less: Any = None, stream: Any = None) -> Any:
    """The indices that would `sort` the items."""
    keys = _line(x, stream)._without_holes()
    return _sort(keys, lazy(CountingIterator(0), keys._count), descending, less)[1]


@_or_on_dask
def unique(x: Any, *, return_counts: bool = False, stream: Any = None) -> Any:
    """The distinct items in sorted order, with one NaN at most, and if asked how often each occurs."""
    ordered = lazy(
        as_output(_sort(lazy(x, stream=stream)._without_holes(), None, False, None)), stream=stream
    )
    equal = _equality(ordered)
    if return_counts:
        return run_length_encode(ordered, equal=equal)
    result, count = ordered._empty(ordered._survey().type, ordered._count), ordered._empty(INT64, ())
    algorithms.unique_by_key(
        d_in_keys=ordered._items,
        d_in_items=None,
        d_out_keys=as_output(result),
        d_out_items=None,
        d_out_num_selected=count,
        op=equal,
        num_items=ordered._count,
        stream=stream,
    )
    return first(result, count)


@_or_on_dask
def merge(a: Any, b: Any, *, less: Any = OpKind.LESS, stream: Any = None) -> Any:
    """Merge two sorted sequences. Among equal items, those of `a` go first."""
    left, right = (_line(x, stream)._without_holes() for x in (a, b))
    result = left._empty(left._survey().type, left._count + right._count)
    algorithms.merge_into(
        d_in_keys1=left._items,
        num_items1=left._count,
        d_in_keys2=right._items,
        num_items2=right._count,
        d_out_keys=as_output(result),
        op=less,
        stream=left._stream,
    )
    return result


@_or_on_dask
def reduce_by_key(
    keys: Any, values: Any, op: Any = OpKind.PLUS, *, equal: Any = OpKind.EQUAL_TO, stream: Any = None
) -> tuple[Any, Any]:
    """For each run of equal keys, its key and the reduction of its values. Sort first to group by key."""
    runs = lazy(keys, stream=stream)._without_holes()
    carried = _beside(runs, values, "values")
    _, _, total = carried._scan_types(op, None, False, carried._survey().type)
    both = runs.zip(carried)
    results = both._empty(runs._survey().type, runs._count), both._empty(total, runs._count)
    count = both._empty(INT64, ())
    algorithms.reduce_by_key_into(
        d_in_keys=runs._items,
        d_in_values=carried._items,
        d_out_keys=as_output(results[0]),
        d_out_values=as_output(results[1]),
        d_num_runs_out=count,
        op=op,
        equal=equal,
        num_items=runs._count,
        stream=runs._stream,
    )
    return first(results, count)


@_or_on_dask
def run_length_encode(x: Any, *, equal: Any = OpKind.EQUAL_TO, stream: Any = None) -> tuple[Any, Any]:
    """For each run of equal items, its first item and its length."""
    return reduce_by_key(x, ConstantIterator(1), equal=equal, stream=stream)


@_or_on_dask
def segmented_scan(
    x: Any,
    offsets: Any,
    op: Any = OpKind.PLUS,
    init: Any = None,
    *,
    exclusive: bool = False,
    stream: Any = None,
) -> Any:
    """`scan` each x[offsets[s]:offsets[s + 1]] by itself. The offsets rise from 0 to the number of items.

    On a GPU that is not checked: the items are cut at each offset but the first, so every one is scanned.
    """
    whole, bounds = lazy(x, stream=stream)._without_holes(), survey(offsets, "offsets").size
    if not 1 <= bounds < UNBOUNDED:
        raise ValueError("offsets must be an array that has one more item than there are segments")
    if isinstance(offsets, np.ndarray):
        cuts = offsets.ravel()
        if cuts[0] != 0 or cuts[-1] != whole._count or (cuts[1:] < cuts[:-1]).any():
            raise ValueError(f"offsets must rise from 0 to the number of items, {whole._count}")
    items, init, type_ = whole._scan_types(op, init, exclusive, whole._survey().type)
    result = whole._empty(type_, whole._count)
    algorithms.segmented_scan_into(
        d_in=items,
        d_out=as_output(result),
        num_items=whole._count,
        num_segments=bounds,
        start_offsets_in=TransformIterator(ZipIterator(CountingIterator(0), offsets), _start),
        end_offsets_in=ConstantIterator(whole._count),  # Each start ends the segment before it.
        op=op,
        init_value=init,
        inclusive=not exclusive,
        stream=whole._stream,
    )
    return result


def _start(pair: Any) -> Any:
    return pair[1] if pair[0] else 0


def _same_number(a: Any, b: Any) -> bool:
    return a == b or (a != a and b != b)


def _equality(items: Lazy) -> Any:
    return _same_number if isinstance(items._survey().type, Scalar) else OpKind.EQUAL_TO


def _line(x: Any, stream: Any) -> Lazy:
    """NumPy would work along the last axis of a larger array, so that is refused rather than flattened."""
    if getattr(x, "ndim", 1) != 1:
        raise ValueError(f"The input must be one-dimensional, but it has {x.ndim} dimensions")
    return lazy(x, stream=stream)


def _beside(keys: Lazy, x: Any, name: str) -> Lazy:
    other = x._without_holes() if isinstance(x, Lazy) else Lazy(x, survey(x, name).size, keys._stream)
    if other._count not in (keys._count, UNBOUNDED):
        raise ValueError(f"{name} has {other._count} items, but there are {keys._count} keys")
    return other


def _sort(keys: Lazy, values: Lazy | None, descending: bool, less: Any) -> Any:
    from cuda.compute.algorithms._radix_sort import RadixSort

    key, both = keys._survey().type, keys if values is None else keys.zip(values)
    results = [both._empty(x._survey().type, keys._count) for x in (keys, values) if x is not None]
    given = {"d_in_keys": keys._items, "d_out_keys": as_output(results[0]), "num_items": keys._count}
    if values is not None:
        given |= {"d_in_values": values._items, "d_out_values": as_output(results[1])}
    if less is None and isinstance(key, Scalar) and key.kind != "c":
        RadixSort._shared(bool(descending), key.kind == "f")(
            temp_storage=OWN_STORAGE, stream=keys._stream, **given
        )
    elif less is None:
        algorithms.merge_sort(op=OpKind.GREATER if descending else OpKind.LESS, stream=keys._stream, **given)
    elif descending:
        raise TypeError("Give either descending or less, which decides the whole order")
    else:
        algorithms.merge_sort(op=less, stream=keys._stream, **given)
    return results[0] if values is None else tuple(results)
