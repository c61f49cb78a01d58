"""What the tasks of a pipeline do. Each takes its options first, and then a chunk's pipeline or pieces."""

from __future__ import annotations

import functools
import operator
from typing import Any

from cuda.compute._dask.pieces import Piece, each_array, items, joined, length, like, on_host
from cuda.compute._lazy import Lazy
from cuda.compute._results import first
from cuda.compute.iterators import TransformIterator
from cuda.compute.op import OpKind


def swapped(pair: Any) -> Any:
    return pair[1], pair[0]


def converted(dtype: Any, chunk: Lazy) -> Lazy:
    return Lazy(TransformIterator(chunk._items, OpKind.IDENTITY, dtype), chunk._count, None)


def cast(dtypes: Any, piece: Piece) -> Piece:
    return each_array(lambda array, dtype: array.astype(dtype, copy=False), piece, dtypes)


def scalar(dtype: Any, total: Any) -> Any:
    return total.astype(dtype)[()]


def added(*totals: Any) -> Any:
    return like(totals[0], functools.reduce(operator.add, totals))


def total_if_any(op: Any, chunk: Lazy) -> Any:
    """One item or none, since an operator need have no identity."""
    return first(*chunk._total_if_any(op, (1,)))


def combined(op: Any, *totals: Piece) -> Piece:
    return like(totals[0], total_if_any(op, items(joined(*totals))))


def finished(op: Any, init: Any, total: Piece) -> Piece:
    return each_array(lambda array: array[()], like(total, items(total).reduce(op, init)))


def carried(op: Any, carry: Any, total: Piece) -> Any:
    """The initial value of the next chunk's scan. It is None until there has been an item."""
    if not length(total):
        return carry
    return each_array(lambda array: array[()], on_host(like(total, items(total).reduce(op, carry))))


def scanned(op: Any, exclusive: bool, chunk: Lazy, carry: Any) -> Any:
    return chunk.scan(op, carry, exclusive=exclusive)


def best_of_chunk(k: int, largest: bool, chunk: Lazy) -> Any:
    return chunk.top_k(min(k, chunk._count), largest=largest)


def shifted(found: Piece, offset: int) -> Piece:
    return found[0], found[1] + offset


def best(k: int, largest: bool, *found: Piece) -> Piece:
    """Ties stay in order, since the pieces come in order."""
    values, indices = joined(*found)
    values, places = like(values, best_of_chunk(k, largest, items(values)))
    return values, indices[places]
