"""`compute.lazy` of a Dask array. Each task runs the same fused pipeline as in memory, on one chunk."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.array as da

from cuda.compute._dask import steps
from cuda.compute._dask.pieces import Piece, each_array, like
from cuda.compute._dask.stage import Stage, as_arrays, each, gathered, running, unknown
from cuda.compute._engine.survey import Survey, dtype_of, survey
from cuda.compute._lazy import Lazy, _sum_types, is_dask, lazy
from cuda.compute.op import OpKind
from cuda.jit.embed import Type

# Takes the index of a chunk's first item, and that chunk of each source.
Recipe = Callable[..., Lazy]
_NOT_LINED_UP = "zip() cannot line up chunks of unknown lengths: call compute_chunk_sizes() first"


def _source(offset: int, chunk: Any) -> Lazy:
    return lazy(chunk)


def _then(recipe: Recipe, step: Callable[[Lazy], Lazy], offset: int, *chunks: Any) -> Lazy:
    return step(recipe(offset, *chunks))


def _enumerated(recipe: Recipe, start: int, offset: int, *chunks: Any) -> Lazy:
    return recipe(offset, *chunks).enumerate(start + offset)


def _zipped(recipes: Sequence[tuple[Recipe, int]], offset: int, *chunks: Any) -> Lazy:
    if len({len(chunk) for chunk in chunks}) > 1:
        raise ValueError(_NOT_LINED_UP)
    rest = iter(chunks)
    first, *others = (recipe(offset, *itertools.islice(rest, count)) for recipe, count in recipes)
    return first.zip(*others)


def _pipeline(recipe: Recipe, end: Callable[..., Any], sources: int, offset: int, *given: Any) -> Piece:
    return like(given[0], end(recipe(offset, *given[:sources]), *given[sources:]))


class DaskLazy(Lazy):
    """The sources have the same chunks. `indexed` says that the recipe uses its offset."""

    _is_dask = True

    def __init__(self, sources: Sequence[da.Array], recipe: Recipe = _source, indexed: bool = False) -> None:
        self._sources, self._recipe, self._indexed = sources, recipe, indexed
        self._lengths: tuple[float, ...] = sources[0].chunks[0]
        self._metas = [da.utils.meta_from_array(source) for source in sources]

    def map(self, function: Any) -> DaskLazy:
        return self._then(operator.methodcaller("map", function))

    def filter(self, test: Any) -> DaskLazy:
        return self._then(operator.methodcaller("filter", test))

    def zip(self, *others: Any) -> DaskLazy:
        first, *rest = sequences = [of(x)._without_holes() for x in (self, *others)]
        sources = [*first._sources, *(first._aligned(source) for x in rest for source in x._sources)]
        recipe = partial(_zipped, [(x._recipe, len(x._sources)) for x in sequences])
        return DaskLazy(sources, recipe, any(x._indexed for x in sequences))

    def enumerate(self, start: int = 0) -> DaskLazy:
        whole = self._without_holes()
        return DaskLazy(whole._sources, partial(_enumerated, whole._recipe, operator.index(start)), True)

    def collect(self) -> Any:
        return self._as_arrays(self._each(Lazy.collect))

    def sum(self) -> Any:
        total, result = _sum_types(self._survey().type)
        sums = gathered(steps.added, self._converted(total)._each(Lazy.sum))
        narrow = partial(steps.scalar, dtype_of(result))
        return as_arrays(each(narrow, sums, meta=narrow(sums.meta)), None)

    def reduce(self, op: Any, init: Any = None) -> Any:
        item = self._survey().type
        init, total = (None, item) if init is None else self._initial(init, item)
        totals = gathered(partial(steps.combined, op), self._converted(total)._totals_of_chunks(op))
        return as_arrays(each(partial(steps.finished, op, init), totals, meta=totals.meta), None)

    def scan(self, op: Any = OpKind.PLUS, init: Any = None, *, exclusive: bool = False) -> Any:
        empty, item = self._empty_chunk(), self._survey().type
        meta = like(self._metas[0], empty.scan(op, init, exclusive=exclusive))
        items, init, _ = empty._scan_types(op, init, exclusive, item)
        whole = self._converted(
            survey(items, "the input").type if init is None else self._initial(init, item)[1]
        )
        carries = running(partial(steps.carried, op), init, whole._totals_of_chunks(op))
        scans = whole._each(partial(steps.scanned, op, exclusive), carries)
        return self._as_arrays(
            each(partial(steps.cast, each_array(lambda a: a.dtype, meta)), scans, meta=meta)
        )

    def histogram(self, bins: int, lower: Any, upper: Any) -> Any:
        return self._counted(self._each(operator.methodcaller("histogram", bins, lower, upper)))

    def histogram_range(self, levels: Any) -> Any:
        if is_dask(levels):
            raise TypeError("levels must be an array in memory: compute it first")
        return self._counted(
            self._each(operator.methodcaller("histogram_range", like(self._metas[0], levels)))
        )

    def top_k(self, k: int, *, largest: bool = True) -> tuple[Any, Any]:
        count = math.nan if self._survey().holes else sum(self._lengths)
        if operator.index(k) < 0 or k > count:
            raise ValueError(f"k must be from 0 to the number of items, {sum(self._lengths)}; got {k}")
        best = self._each(partial(steps.best_of_chunk, k, largest))
        best = each(steps.shifted, best, self._offsets(), meta=best.meta)
        return as_arrays(
            gathered(partial(steps.best, k, largest), best), (count if math.isnan(count) else k,)
        )

    def _then(self, step: Callable[[Lazy], Lazy]) -> DaskLazy:
        return DaskLazy(self._sources, partial(_then, self._recipe, step), self._indexed)

    def _converted(self, total: Type) -> DaskLazy:
        return self if total == self._survey().type else self._then(partial(steps.converted, dtype_of(total)))

    def _each(self, end: Callable[..., Any], *more: Stage) -> Stage:
        """end(pipeline, *more) for each chunk. A trial on no items gives the types, or an early error."""
        function = partial(_pipeline, self._recipe, end, len(self._sources))
        offsets = self._offsets() if self._indexed else Stage([0] * len(self._lengths), 0)
        stages = (offsets, *map(Stage.of, self._sources), *more)
        return each(function, *stages, meta=function(*(stage.meta for stage in stages)))

    def _offsets(self) -> Stage:
        if math.isnan(sum(self._lengths)):
            return running(operator.add, 0, each(len, Stage.of(self._sources[0])))
        return Stage([0, *itertools.accumulate(self._lengths[:-1])], 0)

    def _totals_of_chunks(self, op: Any) -> Stage:
        return self._each(partial(steps.total_if_any, op))

    def _counted(self, histograms: Stage) -> Any:
        return as_arrays(gathered(steps.added, histograms), (len(histograms.meta),))

    def _as_arrays(self, stage: Stage) -> Any:
        return as_arrays(stage, unknown(stage) if self._survey().holes else self._lengths)

    def _aligned(self, other: da.Array) -> da.Array:
        """Lengths that are not known yet are compared by each task."""
        own, theirs = sum(self._lengths), other.shape[0]
        if own == theirs:
            return other.rechunk((self._lengths,))
        if not math.isnan(own + theirs):
            raise ValueError(f"zip() needs sequences of one length, got {own} and {theirs}")
        if other.npartitions != len(self._lengths):
            raise ValueError(_NOT_LINED_UP)
        return other

    def _empty_chunk(self) -> Lazy:
        return self._recipe(0, *self._metas)

    def _survey(self) -> Survey:
        return self._empty_chunk()._survey()

    def _without_holes(self) -> DaskLazy:
        return of(self.collect()) if self._survey().holes else self

    def _position(self, op: Any) -> Any:
        return self.enumerate().map(steps.swapped).reduce(op)[1]

    def __repr__(self) -> str:
        return f"<lazy sequence of {self._survey().type!r} in {len(self._lengths)} Dask chunks>"


def of(x: Any, num_items: int | None = None, stream: Any = None) -> DaskLazy:
    """The pipeline of a Dask array, or of a tuple of them."""
    if stream is not None or num_items is not None:
        raise TypeError("A Dask array takes no stream and no num_items: each task has its own")
    if isinstance(x, tuple):
        return of(x[0]).zip(*map(of, x[1:]))
    if not is_dask(x):
        raise TypeError(f"A Dask array goes only with other Dask arrays, not with a {type(x).__name__}")
    return x if isinstance(x, DaskLazy) else DaskLazy([_flat(x)])


def _flat(x: da.Array) -> da.Array:
    """Dask's own `ravel` fails on chunks of rows that are empty, or whose number is unknown."""
    if x.ndim < 2 or all(rows > 0 for rows in x.chunks[0]):
        return x.ravel()
    whole_rows, width = x.rechunk(dict.fromkeys(range(1, x.ndim), -1)), math.prod(x.shape[1:])
    return whole_rows.map_blocks(
        operator.methodcaller("ravel"),
        chunks=(tuple(rows * width for rows in x.chunks[0]),),
        drop_axis=range(1, x.ndim),
        meta=da.utils.meta_from_array(x, ndim=1),
    )
