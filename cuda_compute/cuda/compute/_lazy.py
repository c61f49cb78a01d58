"""Pipelines whose steps fuse into the algorithm that ends them."""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

from cuda.compute import algorithms
from cuda.compute._engine.items import BOOL, INT64, UNBOUNDED, summed_in
from cuda.compute._engine.survey import Survey, dtype_of, survey
from cuda.compute._results import Results, as_output, first, single
from cuda.compute.iterators import (
    ConstantIterator,
    CountingIterator,
    TransformIterator,
    TransformOutputIterator,
    ZipIterator,
    _Filtered,
    _ZeroForHoles,
)
from cuda.compute.op import OpKind
from cuda.jit import embed
from cuda.jit.embed import Scalar, Type

_UINT64 = embed.type_of("uint64")


def _one(_: Any) -> int:
    return 1


def _flagged(total: Any) -> Any:
    return total, True


def _index(pair: Any) -> Any:
    return pair[1]


def _first_least(a: Any, b: Any) -> Any:
    return b if b[0] < a[0] or (b[0] != b[0] and a[0] == a[0]) else a


def _first_greatest(a: Any, b: Any) -> Any:
    return b if b[0] > a[0] or (b[0] != b[0] and a[0] == a[0]) else a


def _sum_types(item: Type) -> tuple[Type, Type]:
    """Of the running total and of the result. Integers widen as in NumPy."""
    if not isinstance(item, Scalar):
        raise TypeError(f"Only numbers can be summed, not {item!r}: give an operator to reduce() or scan()")
    if item.kind in "biu":
        return (_UINT64, _UINT64) if item.kind == "u" else (INT64, INT64)
    return summed_in(item), item


class Lazy:
    """A sequence that is not yet computed. `lazy` makes one.

    `map`, `filter`, `zip` and `enumerate` run nothing. Every other method runs the whole pipeline, in one
    pass over the input. Functions read their captures then. A result whose length depends on a filter makes
    the host wait for that length; others do not.
    """

    _is_dask = False

    def __init__(self, items: Any, count: int, stream: Any) -> None:
        self._items, self._count, self._stream = items, count, stream

    def map(self, function: Any) -> Lazy:
        """function(item) for each item."""
        return Lazy(TransformIterator(self._items, function), self._count, self._stream)

    def filter(self, test: Any) -> Lazy:
        """The items for which `test` is true."""
        return Lazy(_Filtered(self._items, test), self._count, self._stream)

    def zip(self, *others: Any) -> Lazy:
        """Tuples of an item from each sequence, all of one length. A filtered one is collected first."""
        if any(map(is_dask, others)):
            raise TypeError("An array in memory cannot be zipped with a Dask array: make it one too")
        sequences = [
            self,
            *(x if isinstance(x, Lazy) else Lazy(x, survey(x, "zip()").size, self._stream) for x in others),
        ]
        sequences = [x._without_holes() for x in sequences]
        lengths = {x._count for x in sequences} - {UNBOUNDED}
        if len(lengths) > 1:
            raise ValueError(
                f"zip() needs sequences of one length, got {' and '.join(map(str, sorted(lengths)))}"
            )
        return Lazy(ZipIterator([x._items for x in sequences]), lengths.pop(), self._stream)

    def enumerate(self, start: int = 0) -> Lazy:
        """(index, item) pairs. A filtered sequence is collected first: to fuse, enumerate before a filter."""
        whole = self._without_holes()
        return Lazy(
            ZipIterator(CountingIterator(operator.index(start)), whole._items), whole._count, self._stream
        )

    def collect(self) -> Any:
        """The items as an array. Tuples give a tuple of arrays."""
        found = self._survey()
        result = self._empty(found.type, self._count)
        given = {
            "d_in": self._items,
            "d_out": as_output(result),
            "num_items": self._count,
            "stream": self._stream,
        }
        if not found.holes:
            algorithms.unary_transform(op=OpKind.IDENTITY, **given)
            return result
        kept = self._empty(INT64, ())
        algorithms.select(d_num_selected_out=kept, cond=None, **given)
        return first(result, kept)

    def sum(self) -> Any:
        """Integers add up in 64 bits, as in NumPy."""
        found = self._survey()
        total, result = _sum_types(found.type)
        whole = Lazy(_ZeroForHoles(self._items), self._count, self._stream) if found.holes else self
        return whole._reduce(OpKind.PLUS, np.zeros((), dtype_of(total))[()], result)

    def count(self) -> Any:
        """The number of items."""
        return self.map(_one).sum()

    def min(self) -> Any:
        """NaN if any item is, as in NumPy."""
        return self.reduce(np.minimum if isinstance(self._ordered_type(), Scalar) else min)

    def max(self) -> Any:
        """NaN if any item is, as in NumPy."""
        return self.reduce(np.maximum if isinstance(self._ordered_type(), Scalar) else max)

    def argmin(self) -> Any:
        """The index of the first smallest item, or of the first NaN."""
        return self._position(_first_least)

    def argmax(self) -> Any:
        """The index of the first largest item, or of the first NaN."""
        return self._position(_first_greatest)

    def reduce(self, op: Any, init: Any = None) -> Any:
        """Combine the items in order with an associative operator.

        The result has the type of `init` if that is a NumPy value, and otherwise that of the items.
        """
        if init is not None:
            return self._reduce(op, *self._initial(init, self._survey().type))
        result, exists = self._total_if_any(op, ())
        self._require_items(exists)
        return single(result)

    def scan(self, op: Any = OpKind.PLUS, init: Any = None, *, exclusive: bool = False) -> Any:
        """The running totals. A sum has the type that `sum` gives, and an exclusive sum starts at 0."""
        found = self._survey()
        items, init, type_ = self._scan_types(op, init, exclusive, found.type)
        if found.holes and init is not None:
            return self._without_holes().scan(op, init, exclusive=exclusive)
        result = self._empty(type_, self._count)
        if found.holes:
            from cuda.compute.algorithms._keyed import FilteredScan

            kept = self._empty(INT64, ())
            FilteredScan._shared()._run((items, as_output(result), kept, op), (self._count,), self._stream)
            return first(result, kept)
        run = algorithms.exclusive_scan if exclusive else algorithms.inclusive_scan
        run(
            d_in=items,
            d_out=as_output(result),
            op=op,
            init_value=init,
            num_items=self._count,
            stream=self._stream,
        )
        return result

    def histogram(self, bins: int, lower: Any, upper: Any) -> Any:
        """The counts in `bins` equal bins, from `lower` up to but not including `upper`."""
        if operator.index(bins) < 1:
            raise ValueError(f"bins must be at least 1, got {bins}")
        result = self._empty(INT64, bins)
        algorithms.histogram_even(
            d_samples=self._items,
            d_histogram=result,
            num_output_levels=bins + 1,
            lower_level=lower,
            upper_level=upper,
            num_samples=self._count,
            stream=self._stream,
        )
        return result

    def histogram_range(self, levels: Any) -> Any:
        """For each k, the count of items with levels[k] <= item < levels[k + 1]. The levels are sorted."""
        count = survey(levels, "levels").size
        if not 2 <= count < UNBOUNDED:
            raise ValueError("levels must be an array of at least two values")
        result = self._empty(INT64, count - 1)
        algorithms.histogram_range_into(
            d_samples=self._items,
            d_histogram=result,
            num_output_levels=count,
            d_levels=levels,
            num_samples=self._count,
            stream=self._stream,
        )
        return result

    def top_k(self, k: int, *, largest: bool = True) -> tuple[Any, Any]:
        """The k largest or smallest items, best first, and their indices. Equal items keep their order.

        NaN is larger than any number. After a filter there may be fewer than k, and the indices are still
        those of the unfiltered input.
        """
        found = self._survey()
        if not 0 <= operator.index(k) <= (UNBOUNDED if found.holes else self._count):
            raise ValueError(f"k must be from 0 to the number of items, {self._count}; got {k}")
        k = min(k, self._count)
        values, indices = self._empty(found.type, k), self._empty(INT64, k)
        kept = self._empty(INT64, ()) if found.holes else None
        algorithms.top_k_into(
            d_in=self._items,
            d_out=values,
            d_out_indices=indices,
            k=k,
            num_items=self._count,
            largest=largest,
            d_num_selected_out=kept,
            stream=self._stream,
        )
        return first((values, indices), kept) if found.holes else (values, indices)

    def _survey(self) -> Survey:
        return survey(self._items, "the input")

    def _ordered_type(self) -> Type:
        type_ = self._survey().type
        if isinstance(type_, Scalar) and type_.kind == "c":
            raise TypeError(
                f"The input holds {type_!r}, which has no extremes: map it to real numbers, as with abs"
            )
        return type_

    def _empty(self, type_: Type, shape: int | tuple[int, ...]) -> Any:
        return Results(self._items, self._stream).empty(type_, shape)

    def _without_holes(self) -> Lazy:
        return lazy(as_output(self.collect()), stream=self._stream) if self._survey().holes else self

    def _initial(self, init: Any, item: Type) -> tuple[Any, Type]:
        """A Python number joins the items' type as it would in NumPy."""
        if (
            isinstance(init, bool | int | float | complex)
            and not isinstance(init, np.generic)
            and isinstance(item, Scalar)
        ):
            init = np.array(init, np.result_type(item.dtype, init))[()]
        if isinstance(init, tuple):
            return init, item
        return init, survey(init if _is_array(init) else ConstantIterator(init), "init").type

    def _scan_types(self, op: Any, init: Any, exclusive: bool, item: Type) -> tuple[Any, Any, Type]:
        """The input, the initial value, and the type of the result."""
        if op is not OpKind.PLUS or hasattr(init, "dtype"):
            return (self._items, None, item) if init is None else (self._items, *self._initial(init, item))
        total, result = _sum_types(item)
        if init is None and not exclusive:
            return TransformIterator(self._items, OpKind.IDENTITY, dtype_of(total)), None, result
        init, promoted = self._initial(init or 0, total)
        return self._items, init, result if promoted == total else promoted

    def _reduce_into(self, output: Any, op: Any, init: Any) -> None:
        algorithms.reduce_into(
            d_in=self._items, d_out=output, num_items=self._count, op=op, h_init=init, stream=self._stream
        )

    def _reduce(self, op: Any, init: Any, type_: Type) -> Any:
        result = self._empty(type_, ())
        self._reduce_into(as_output(result), op, init)
        return single(result)

    def _total_if_any(self, op: Any, shape: tuple[int, ...]) -> tuple[Any, bool]:
        """Room for the total, and whether there were any items to fill it."""
        found = self._survey()
        result = self._empty(found.type, shape)
        if not found.holes:
            self._reduce_into(as_output(result), op, None)
            return result, self._count > 0
        flag, false = self._empty(BOOL, ()), ConstantIterator(False)
        algorithms.unary_transform(
            d_in=false, d_out=flag, op=OpKind.IDENTITY, num_items=1, stream=self._stream
        )
        self._reduce_into(TransformOutputIterator(as_output((result, flag)), _flagged), op, None)
        return result, bool(flag)

    def _position(self, op: Any) -> Any:
        self._ordered_type()
        pairs = self.zip(CountingIterator(0))
        self._require_items(pairs._count)
        result = pairs._empty(INT64, ())
        pairs._reduce_into(TransformOutputIterator(result, _index), op, None)
        return single(result)

    @staticmethod
    def _require_items(count: int) -> None:
        if not count:
            raise ValueError("The sequence is empty, and the reduction has no initial value")

    def __repr__(self) -> str:
        found = self._survey()
        return f"<lazy sequence of {'up to ' * found.holes}{self._count} {found.type!r}>"


def _is_array(value: Any) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def is_dask(x: Any) -> bool:
    """Whether this is a Dask array or a pipeline over one. Dask is imported only if its user has done so."""
    if isinstance(x, Lazy):
        return x._is_dask
    return isinstance(x, getattr(sys.modules.get("dask.array"), "Array", ()))


def lazy(x: Any, num_items: int | None = None, *, stream: Any = None) -> Lazy:
    """Start a pipeline over an array, in row-major order, or over the first `num_items` of an iterator.

    Over a Dask array, every result is a Dask array too, and nothing runs until that is computed.
    """
    if is_dask(x):
        from cuda.compute._dask.pipeline import of

        return of(x, num_items, stream)
    if isinstance(x, Lazy):
        if num_items is not None:
            raise TypeError("num_items cannot be given with a pipeline, which has its own length")
        return x if stream is None else Lazy(x._items, x._count, stream)
    size = survey(x, "the input").size
    if num_items is None and size == UNBOUNDED:
        raise TypeError(
            "The input is an iterator with no end: give its length, as in lazy(iterator, num_items)"
        )
    if num_items is not None and not 0 <= operator.index(num_items) <= size:
        raise ValueError(f"num_items is {num_items}, but the input has {size} items")
    return Lazy(x, size if num_items is None else operator.index(num_items), stream)
