"""Sort by regular sampling (Shi and Schaeffer, 1992).

Each chunk is sorted and sampled. Splitters drawn from the samples cut every chunk into as many slices as
there are chunks, and the slices between two splitters are sorted together. A splitter is a key with its
chunk and its place there, so equal keys are shared out evenly too, and keep their order.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cuda.compute import _one_line, algorithms
from cuda.compute._dask.pieces import Piece, first_array, items, joined, length, like, on_host, taken
from cuda.compute._dask.pipeline import DaskLazy
from cuda.compute._dask.stage import Stage, as_arrays, calls, each, unknown
from cuda.compute._lazy import Lazy
from cuda.compute._results import as_output
from cuda.compute.op import OpKind

_OVERSAMPLING = 8  # A chunk of the result has at most about 1 + 1 / 8 times its share.


class Order(NamedTuple):
    descending: bool
    less: Any

    def comparison(self) -> Any:
        """That of `compute.sort`."""
        if self.less is not None:
            return self.less
        return OpKind.GREATER if self.descending else OpKind.LESS


class Marks(NamedTuple):
    """Keys in order, and on the host where each is from."""

    keys: Piece
    chunks: np.ndarray[Any, Any]
    places: np.ndarray[Any, Any]


def sort_columns(columns: DaskLazy, order: Order) -> tuple[Any, ...]:
    """The items are (key,) or (key, value)."""
    unsorted = columns._each(Lazy.collect)
    meta, count = _sorted(order, unsorted.meta), len(unsorted.results)
    chunks, numbers = each(partial(_sorted, order), unsorted, meta=meta), Stage(range(count))
    samples = each(partial(_samples, _OVERSAMPLING * count), chunks, numbers)
    splitters = calls(partial(_splitters, order), [samples.results], [samples], None)
    cuts = each(partial(_cuts, order, count), chunks, numbers, splitters.only([*splitters.results] * count))
    wanted = ((*given, k) for k in range(count) for given in zip(chunks.results, cuts.results, strict=True))
    slices = calls(_slice, wanted, [chunks, cuts], meta)
    shares = (slices.results[k : k + count] for k in range(0, count * count, count))
    result = calls(partial(_sorted, order), shares, [slices], meta)
    return as_arrays(result, unknown(result))


def _sorted(order: Order, *pieces: Piece) -> Piece:
    columns = joined(*pieces) if len(pieces) > 1 else pieces[0]
    result = like(columns, _one_line.sort(*map(items, columns), **order._asdict()))
    return result if len(columns) > 1 else (result,)


def _samples(most: int, columns: Piece, number: int) -> Marks:
    """Each is the last of an equal stretch."""
    count = min(length(columns), most)
    places = np.arange(1, count + 1) * length(columns) // max(count, 1) - 1
    return Marks(taken(columns[0], places), np.full(count, number), places)


def _splitters(order: Order, *samples: Marks) -> Marks:
    keys, chunks, places = joined(*map(tuple, samples))
    weights = np.concatenate([np.diff(sample.places, prepend=-1) for sample in samples])
    ranked = on_host(like(keys, _one_line.argsort(items(keys), **order._asdict())))
    wanted = weights.sum() * np.arange(1, len(samples)) // len(samples)
    chosen = ranked[np.searchsorted(weights[ranked].cumsum(), wanted)] if len(ranked) else ranked
    return Marks(taken(keys, chosen), chunks[chosen], places[chosen])


def _cuts(order: Order, count: int, columns: Piece, number: int, splitters: Marks) -> list[int]:
    """A slice ends with its splitter."""
    keys, size = columns[0], length(columns)
    if not size:
        return [0] * (count + 1)

    def search(bound: Any) -> Any:
        found = np.empty(count - 1, np.int64, like=first_array(keys))
        data, values = as_output(keys), as_output(splitters.keys)
        comp = order.comparison()
        bound(d_data=data, num_items=size, d_values=values, num_values=count - 1, d_out=found, comp=comp)
        return on_host(found)

    ends = np.where(number < splitters.chunks, search(algorithms.upper_bound), search(algorithms.lower_bound))
    ends = np.where(number == splitters.chunks, splitters.places + 1, ends)
    return [0, *np.maximum.accumulate(ends).tolist(), size]  # No item is lost, even if `less` is no order.


def _slice(columns: Piece, cuts: list[int], k: int) -> Piece:
    return taken(columns, slice(cuts[k], cuts[k + 1]))
