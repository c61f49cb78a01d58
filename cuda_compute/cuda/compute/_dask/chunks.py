"""A pipeline's steps over Dask arrays. Each task runs the same fused pipeline as in memory, on one chunk."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np

from cuda.compute._dask.pieces import Piece, items, like
from cuda.compute._dask.stage import Stage, as_arrays, each, running, unknown
from cuda.compute._engine.loop import numbering
from cuda.compute._engine.survey import Survey
from cuda.compute._local import Local

Origin = tuple[int, ...]  # The indices of a chunk's first item.
Recipe = Callable[..., Local]  # Takes an origin, and that chunk of each source.

_NOT_LINED_UP = "zip() cannot line up chunks of unknown lengths: call compute_chunk_sizes() first"


def _source(origin: Origin, chunk: Any) -> Local:
    return items(chunk)


def _wrapped(recipe: Recipe, wrap: Callable[[Any], Any], origin: Origin, *chunks: Any) -> Local:
    return recipe(origin, *chunks).wrapped(wrap)


def _numbered(recipe: Recipe, strides: Origin, start: Any, origin: Origin, *chunks: Any) -> Local:
    strides = strides if len(strides) == len(origin) else (1,)  # The sources have since been flattened.
    first = type(start)(start + sum(map(operator.mul, origin, strides)))
    return recipe(origin, *chunks).numbered_by(strides, first)


def _zipped(recipes: Sequence[tuple[Recipe, int]], origin: Origin, *chunks: Any) -> Local:
    if len({chunk.shape for chunk in chunks}) > 1:
        raise ValueError(_NOT_LINED_UP)
    rest = iter(chunks)
    first, *others = (recipe(origin, *itertools.islice(rest, count)) for recipe, count in recipes)
    return first.zip(*others)


def _pipeline(recipe: Recipe, end: Callable[..., Any], sources: int, origin: Origin, *given: Any) -> Piece:
    return like(given[0], end(recipe(origin, *given[:sources]), *given[sources:]))


def _after(origin: Origin, *lengths: int) -> Origin:
    return (origin[0] + sum(lengths),)


def _shaped_as(model: Any, item: Any) -> Any:
    return np.broadcast_to(item, model.shape)


def refuse_out(out: Any) -> None:
    if out is not None:
        raise TypeError("A call on Dask arrays takes no out: it only builds a graph")


class Chunks:
    """The sources have the same chunks. `indexed` says that the recipe uses its origin."""

    def __init__(self, sources: Sequence[da.Array], recipe: Recipe = _source, indexed: bool = False) -> None:
        self.sources, self._recipe, self._indexed = sources, recipe, indexed
        self.shape: tuple[Any, ...] = sources[0].shape
        self.chunks: tuple[tuple[Any, ...], ...] = sources[0].chunks
        self.metas = [da.utils.meta_from_array(source) for source in sources]

    def survey(self) -> Survey:
        return self._recipe((0,) * len(self.shape), *self.metas).survey()

    def beside(self, x: Any, name: str) -> Self:
        if not isinstance(x, da.Array | Chunks):
            raise TypeError(f"{name}: a Dask array goes only with other Dask arrays, not with one in memory")
        return x if isinstance(x, type(self)) else self.of_result(x)

    def on_stream(self, stream: Any) -> Self:
        raise TypeError("A Dask array takes no stream: each task has its own")

    def of_result(self, result: Any) -> Self:
        if isinstance(result, tuple):
            first, *rest = map(self.of_result, result)
            return first.zip(*rest)
        return type(self)([result])

    def wrapped(self, wrap: Callable[[Any], Any]) -> Self:
        return type(self)(self.sources, partial(_wrapped, self._recipe, wrap), self._indexed)

    def zip(self, *others: Self) -> Self:
        sequences = [self, *others]
        if any(str(x.shape) != str(self.shape) for x in others):  # As text, NaN equals NaN.
            sequences = [x.flat() for x in sequences]
        first, *rest = sequences
        sources = [*first.sources, *(first._aligned(source) for x in rest for source in x.sources)]
        recipe = partial(_zipped, [(x._recipe, len(x.sources)) for x in sequences])
        return type(self)(sources, recipe, any(x._indexed for x in sequences))

    def broadcast(self, *others: Self) -> list[Self]:
        """To a shape that is not known yet, only a single item can be spread."""
        sequences = [self, *others]
        model = next((x.sources[0] for x in sequences if math.isnan(sum(x.shape))), None)
        shape = np.broadcast_shapes(*(x.shape for x in sequences)) if model is None else model.shape

        def spread(source: da.Array) -> da.Array:
            if model is None:
                return da.broadcast_to(source, shape)
            if source.size != 1 or source.ndim > model.ndim:
                raise ValueError(
                    f"Shape {source.shape} cannot be broadcast with {shape}: call compute_chunk_sizes() first"
                )
            meta = da.utils.meta_from_array(source, ndim=model.ndim)
            return da.map_blocks(_shaped_as, model, source.reshape(()), meta=meta)

        def fitted(x: Self) -> Self:
            whole = x.of_result(x.collect(False, None)) if x._indexed else x
            return type(self)([spread(source) for source in whole.sources], whole._recipe)

        return [x if str(x.shape) == str(shape) else fitted(x) for x in sequences]

    def numbered(self, axes: Sequence[int] | None, start: Any) -> Self:
        if len(self.shape) > 1 and math.isnan(sum(self.shape)):
            if axes is not None:
                raise ValueError("Chunks of unknown sizes have no indices: call compute_chunk_sizes() first")
            return self.flat().numbered(None, start)
        strides = numbering(self.shape, range(len(self.shape)) if axes is None else axes)
        return type(self)(self.sources, partial(_numbered, self._recipe, strides, start), True)

    def without_holes(self) -> Self:
        return self.of_result(self.collect(True, None)) if self.survey().holes else self

    def collect(self, flat: bool, out: Any) -> Any:
        refuse_out(out)
        x = self.flat() if flat else self
        return x.as_arrays(x.each(operator.methodcaller("collect", flat, None)))

    def flat(self) -> Self:
        return type(self)([_flat(source) for source in self.sources], self._recipe, self._indexed)

    def with_whole(self, axes: Sequence[int]) -> Self:
        """The same items, with none of these axes cut."""
        if all(len(self.chunks[axis]) == 1 for axis in axes):
            return self
        sizes = {axis: -1 if axis in axes else "auto" for axis in range(len(self.shape))}
        chunks = self.sources[0].rechunk(sizes).chunks
        return type(self)([source.rechunk(chunks) for source in self.sources], self._recipe, self._indexed)

    def each(self, end: Callable[..., Any], *more: Stage) -> Stage:
        """end(pipeline, *more) for each chunk. A trial on no items gives the types, or an early error."""
        function = partial(_pipeline, self._recipe, end, len(self.sources))
        start = (0,) * len(self.shape)
        origins = self.origins() if self._indexed else Stage([start] * self.sources[0].npartitions, start)
        stages = (origins, *map(Stage.of, self.sources), *more)
        return each(function, *stages, meta=function(*(stage.meta for stage in stages)))

    def origins(self) -> Stage:
        if math.isnan(sum(self.shape)):
            return running(_after, (0,), each(len, Stage.of(self.sources[0])))
        starts = ([0, *itertools.accumulate(lengths[:-1])] for lengths in self.chunks)
        return Stage(list(itertools.product(*starts)), (0,) * len(self.shape))

    def as_arrays(self, stage: Stage) -> Any:
        """Of a result for each item."""
        return as_arrays(stage, unknown(stage) if self.survey().holes else self.chunks)

    def _aligned(self, other: da.Array) -> da.Array:
        """Lengths that are not known yet are compared by each task."""
        own, theirs = math.prod(self.shape), math.prod(other.shape)
        if own == theirs:
            return other.rechunk(self.chunks)
        if not math.isnan(own + theirs):
            raise ValueError(f"zip() needs sequences of one length, got {own} and {theirs}")
        if other.numblocks != self.sources[0].numblocks:
            raise ValueError(_NOT_LINED_UP)
        return other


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
