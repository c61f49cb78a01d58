"""An iterator in a shape: the steps of a pipeline, and room for its results."""

from __future__ import annotations

import math
import operator
from collections import abc
from typing import Any, Self

import numpy as np

from cuda.compute import algorithms
from cuda.compute._backend import foreign_backend
from cuda.compute._engine.items import INT64, UNBOUNDED
from cuda.compute._engine.loop import Extents, Loop, Operand, broadcast, numbering
from cuda.compute._engine.survey import Survey, dtype_of, layout_of, survey
from cuda.compute._results import Results, as_output, first
from cuda.compute.iterators import CountingIterator, TransformOutputIterator, ZipIterator
from cuda.compute.op import OpKind
from cuda.jit.embed import Tuple, Type


class Sequence:
    def __init__(self, items: Any, shape: Extents, stream: Any) -> None:
        self.items, self.shape, self.stream, self.count = items, shape, stream, math.prod(shape)
        self._survey: Survey | None = None

    @classmethod
    def of(cls, x: Any, name: str, stream: Any = None, count: int | None = None) -> Self:
        """An array has its own shape. An iterator with no end has UNBOUNDED items."""
        found = survey(x, name)
        size = found.size
        if count is not None and not 0 <= operator.index(count) <= size:
            raise ValueError(f"num_items is {count}, but {name} has {size} items")
        layout = layout_of(x) if count is None else None
        items = cls(
            x, layout.shape if layout else (size if count is None else operator.index(count),), stream
        )
        items._survey = found if layout else None
        return items

    @classmethod
    def of_arrays(cls, arrays: Any, stream: Any) -> Self:
        """Of an array, or of nested tuples of arrays of one shape."""
        return cls(as_output(arrays), _shapes(arrays)[0], stream)

    def __keel_expand__(self) -> tuple[Any, ...]:
        """All that a call on these items depends on. One on a stream of their own cannot be replayed."""
        return ("sequence",), self.items, self.shape, None if self.stream is None else object()

    def survey(self) -> Survey:
        """That of an array is kept. A function's captures may have changed."""
        return self._survey or survey(self.items, "the input")

    def beside(self, x: Any, name: str) -> Self:
        if isinstance(x, type(self)):
            return x
        if hasattr(x, "without_holes") or foreign_backend(x):
            raise TypeError(f"{name} mixes an array in memory with a Dask array: make both the same kind")
        return self.of(x, name, self.stream)

    def on_stream(self, stream: Any) -> Self:
        return type(self)(self.items, self.shape, stream)

    def of_result(self, result: Any) -> Self:
        return self.of_arrays(result, self.stream)

    def wrapped(self, wrap: abc.Callable[[Any], Any]) -> Self:
        return type(self)(wrap(self.items), self.shape, self.stream)

    def zip(self, *others: Self) -> Self:
        bounded = [x for x in (self, *others) if x.count != UNBOUNDED]
        if len(lengths := {x.count for x in bounded}) > 1:
            raise ValueError(
                f"zip() needs sequences of one length, got {' and '.join(map(str, sorted(lengths)))}"
            )
        if len({x.shape for x in bounded}) > 1:
            return type(self)(ZipIterator([x.flat() for x in (self, *others)]), (*lengths,), self.stream)
        return type(self)(ZipIterator([x.items for x in (self, *others)]), bounded[0].shape, self.stream)

    def broadcast(self, *others: Self) -> list[Self]:
        sequences = [self, *others]
        if len(shapes := {x.shape for x in sequences if x.count != UNBOUNDED}) <= 1:
            return sequences
        shape = np.broadcast_shapes(*shapes)
        return [
            x if x.count == UNBOUNDED else type(self)(broadcast(x.items, x.shape, shape), shape, x.stream)
            for x in sequences
        ]

    def numbered(self, axes: abc.Sequence[int] | None, start: Any) -> Self:
        return self.numbered_by(
            numbering(self.shape, range(len(self.shape)) if axes is None else axes), start
        )

    def numbered_by(self, strides: Extents, start: Any) -> Self:
        return self.wrapped(lambda items: ZipIterator(items, Operand(CountingIterator(start), strides)))

    def without_holes(self) -> Self:
        return self.of_result(self.collect(True, None)) if self.survey().holes else self

    def flat(self) -> Any:
        """The items in row-major order, as any algorithm takes them."""
        return Loop.in_order(self.shape).flat(self.items)

    def collect(self, flat: bool, out: Any) -> Any:
        from cuda.compute.algorithms._transform import copy_items

        found = self.survey()
        if not found.holes:
            result, target = self.room(
                found.type, (self.count,) if flat else self.shape, out, or_shape=self.shape
            )
            copy_items(self.items, target, self.shape, self.stream)
            return result
        (result, target), kept = self.open_room(found.type, out), self.empty(INT64, ())
        algorithms.select(
            d_in=self.flat(),
            d_out=target,
            d_num_selected_out=kept,
            cond=None,
            num_items=self.count,
            stream=self.stream,
        )
        return shortened(result, kept, out)

    def empty(self, type_: Type, shape: int | Extents) -> Any:
        return Results(self.items, self.stream).empty(type_, shape)

    def room(self, type_: Type, shape: Extents, out: Any, or_shape: Extents | None = None) -> tuple[Any, Any]:
        """The result, which is `out` if that is given, and an iterator that writes items of `type_` to it."""
        if out is None:
            result = self.empty(type_, shape)
            return result, as_output(result)
        for given in _shapes(out):
            if given not in (shape, or_shape):
                raise ValueError(f"out has shape {given}, but the result has shape {shape}")
        return out, _converting(out, type_)

    def open_room(self, type_: Type, out: Any, most: int | None = None) -> tuple[Any, Any]:
        """The same, for a result whose length depends on the data."""
        if out is None:
            return self.room(type_, (self.count if most is None else most,), None)
        for given in _shapes(out):
            if len(given) != 1:
                raise ValueError(f"out has shape {given}, but the result has one axis")
        return out, _converting(out, type_)


def _shapes(out: Any) -> list[Extents]:
    if isinstance(out, tuple):
        return [shape for part in out for shape in _shapes(part)]
    if (layout := layout_of(out)) is None:
        raise TypeError(
            f"out must be an array, or a tuple of them for a result that is one; got {type(out).__name__}"
        )
    return [layout.shape]


def _converting(out: Any, type_: Type) -> Any:
    """Items are rounded to the result's own type first, so that `out` never changes their values' source."""
    if isinstance(out, tuple):
        if not (isinstance(type_, Tuple) and len(type_.items) == len(out)):
            raise TypeError(f"out is a tuple of {len(out)} arrays, but the result holds {type_!r}")
        return ZipIterator([_converting(part, item) for part, item in zip(out, type_.items, strict=True)])
    if survey(out, "out").type == type_:
        return out
    return TransformOutputIterator(out, OpKind.IDENTITY, dtype_of(type_))


def pair(out: Any) -> tuple[Any, Any]:
    """For a call with two results."""
    if out is not None and not (isinstance(out, tuple) and len(out) == 2):
        raise TypeError(f"out must be a pair of arrays, since the result is; got {type(out).__name__}")
    return out or (None, None)


def shortened(result: Any, count: Any, out: Any) -> Any:
    """The part of a result that was filled. This waits for the count."""
    if out is not None and (count := int(count)) > (room := min(shape[0] for shape in _shapes(out))):
        raise ValueError(f"out has room for {room} items, but the result has {count}")
    return first(result, count)
