"""The one-line calls that are more than the end of a pipeline. Each stands in for its namesake."""

from __future__ import annotations

from typing import Any

from cuda.compute._dask.pipeline import of
from cuda.compute._dask.runs import reduce_runs
from cuda.compute._dask.sorting import Order, sort_columns
from cuda.compute._dask.steps import swapped
from cuda.compute._one_line import _equality, _line
from cuda.compute.op import OpKind


def sort(
    x: Any, values: Any = None, *, descending: bool = False, less: Any = None, stream: Any = None
) -> Any:
    keys, order = of(_line(x, stream)), Order(descending, less)
    return sort_columns(keys.zip(), order)[0] if values is None else sort_columns(keys.zip(values), order)


def argsort(x: Any, *, descending: bool = False, less: Any = None, stream: Any = None) -> Any:
    return sort_columns(of(_line(x, stream)).enumerate().map(swapped), Order(descending, less))[1]


def unique(x: Any, *, return_counts: bool = False, stream: Any = None) -> Any:
    ordered = of(sort(of(x, stream=stream)))
    runs = run_length_encode(ordered, equal=_equality(ordered))
    return runs if return_counts else runs[0]


def reduce_by_key(
    keys: Any, values: Any, op: Any = OpKind.PLUS, *, equal: Any = OpKind.EQUAL_TO, stream: Any = None
) -> tuple[Any, Any]:
    return reduce_runs(of(keys, stream=stream).zip(values), op, equal)


def run_length_encode(x: Any, *, equal: Any = OpKind.EQUAL_TO, stream: Any = None) -> tuple[Any, Any]:
    return reduce_runs(of(x, stream=stream)._without_holes().map(_once), OpKind.PLUS, equal)


def _once(item: Any) -> Any:
    return item, 1
