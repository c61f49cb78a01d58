"""Reduce by key. Each chunk reduces its own runs, and hands on the last, which may not end there."""

from __future__ import annotations

from functools import partial
from typing import Any

from cuda.compute import _one_line
from cuda.compute._dask.pieces import Piece, each_array, items, joined, like, taken
from cuda.compute._dask.pipeline import DaskLazy
from cuda.compute._dask.stage import Stage, as_arrays, each, running, unknown
from cuda.compute._lazy import Lazy


def reduce_runs(pairs: DaskLazy, op: Any, equal: Any) -> tuple[Any, Any]:
    runs = pairs._each(partial(_runs_of_chunk, op, equal))
    tails = each(partial(taken, where=slice(-2, None)), runs)
    unfinished = running(partial(_last_run, op, equal), runs.meta, tails)
    is_last = Stage([k == len(runs.results) - 1 for k in range(len(runs.results))])
    finished = each(partial(_finished_runs, op, equal), unfinished, runs, is_last, meta=runs.meta)
    return as_arrays(finished, unknown(finished))


def _runs(op: Any, equal: Any, pairs: Piece) -> Piece:
    return like(pairs, _one_line.reduce_by_key(items(pairs[0]), items(pairs[1]), op, equal=equal))


def _runs_of_chunk(op: Any, equal: Any, chunk: Lazy) -> Any:
    return _one_line.reduce_by_key(chunk.map(_key), chunk.map(_value), op, equal=equal)


def _key(pair: Any) -> Any:
    return pair[0]


def _value(pair: Any) -> Any:
    return pair[1]


def _last_run(op: Any, equal: Any, unfinished: Piece, tail: Piece) -> Piece:
    """Two runs of a chunk are enough to tell whether its last one continues an earlier chunk's."""
    return taken(_runs(op, equal, joined(unfinished, tail)), slice(-1, None))


def _finished_runs(op: Any, equal: Any, unfinished: Piece, runs: Piece, is_last: bool) -> Piece:
    first = _runs(op, equal, joined(unfinished, taken(runs, slice(1))))
    whole = joined(first, each_array(lambda array: array[1:], runs))
    return whole if is_last else each_array(lambda array: array[:-1], whole)
