"""Reduce by key. Each chunk reduces its own runs, and hands on the last, which may not end there."""

from __future__ import annotations

from functools import partial
from typing import Any

from cuda.compute import _reductions
from cuda.compute._dask.chunks import Chunks, refuse_out
from cuda.compute._dask.pieces import Piece, each_array, items, joined, like, taken
from cuda.compute._dask.stage import Stage, as_arrays, each, running, unknown
from cuda.compute._engine.items import summed_in
from cuda.compute._engine.survey import dtype_of
from cuda.compute._local import Local
from cuda.compute.iterators import TransformIterator
from cuda.compute.op import OpKind
from cuda.jit.embed import Type


def reduce_runs(keys: Chunks, values: Chunks, op: Any, total: Type, equal: Any, out: Any) -> Any:
    refuse_out(out)
    carried = summed_in(total) if op is OpKind.PLUS else total
    runs = keys.zip(values).flat().each(partial(_runs_of_chunk, op, carried, equal))
    tails = each(partial(taken, where=slice(-2, None)), runs)
    unfinished = running(partial(_last_run, op, equal), runs.meta, tails)
    is_last = Stage([k == len(runs.results) - 1 for k in range(len(runs.results))])
    finished = each(partial(_finished_runs, op, equal), unfinished, runs, is_last, meta=runs.meta)
    run_keys, totals = as_arrays(finished, unknown(finished))
    return run_keys, totals if carried == total else totals.astype(dtype_of(total))


def run_starts(x: Chunks, equal: Any, out: Any) -> Any:
    ones = x.wrapped(partial(TransformIterator, transform_op=_reductions.one))
    return reduce_runs(x, ones, OpKind.PLUS, ones.survey().type, equal, out)[0]


def _runs(op: Any, equal: Any, pairs: Piece) -> Piece:
    keys, values = map(items, pairs)
    return like(pairs, keys.reduce_runs(values, op, values.survey().type, equal, None))


def _runs_of_chunk(op: Any, total: Type, equal: Any, chunk: Local) -> Any:
    keys, values = (chunk.wrapped(partial(TransformIterator, transform_op=part)) for part in (_key, _value))
    return keys.reduce_runs(values, op, total, equal, None)


def _key(pair: Any) -> Any:
    return pair[0]


def _value(pair: Any) -> Any:
    return pair[1]


def _last_run(op: Any, equal: Any, unfinished: Piece, *tails: Piece) -> Piece:
    """Two runs of a chunk are enough to tell whether its last one continues an earlier chunk's."""
    return taken(_runs(op, equal, joined(unfinished, *tails)), slice(-1, None))


def _finished_runs(op: Any, equal: Any, unfinished: Piece, runs: Piece, is_last: bool) -> Piece:
    first = _runs(op, equal, joined(unfinished, taken(runs, slice(1))))
    whole = joined(first, each_array(lambda array: array[1:], runs))
    return whole if is_last else each_array(lambda array: array[:-1], whole)
