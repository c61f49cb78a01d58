"""What a pipeline needs of the place where its items live: in this process's memory, or in Dask's chunks.

`Lazy` and the one-line calls decide types and check options. A back end only carries the work out.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol, Self

from cuda.compute._engine.survey import Survey
from cuda.compute.op import OpKind
from cuda.jit.embed import Type

# The module and class of a library's arrays, and the module whose `of` makes a back end of one.
_LIBRARIES = {("dask.array", "Array"): "cuda.compute._dask"}


class Reduction(NamedTuple):
    """Items are combined by `op`, after `init` if there is one. `finish` turns a total into a `result`."""

    op: Any
    result: Type
    init: Any = None
    finish: Any = None


class Scan(NamedTuple):
    op: Any
    result: Type
    init: Any = None
    exclusive: bool = False


class Order(NamedTuple):
    """With no `less`, the natural order."""

    descending: bool = False
    less: Any = None

    def comparison(self) -> Any:
        if self.less is not None:
            return self.less
        return OpKind.GREATER if self.descending else OpKind.LESS


class Backend(Protocol):
    """Items in a shape. An axis of None stands for all of them, in row-major order. `out` may be None."""

    @property
    def shape(self) -> tuple[Any, ...]:
        """An extent that is not yet known is NaN."""

    def survey(self) -> Survey: ...

    def beside(self, x: Any, name: str) -> Self:
        """The back end of an array, an iterator or a back end that is used together with this one."""

    def on_stream(self, stream: Any) -> Self: ...

    # Steps, which run nothing.

    def wrapped(self, wrap: Callable[[Any], Any]) -> Self:
        """`wrap` puts an iterator that works item by item around another."""

    def zip(self, *others: Self) -> Self:
        """They have no holes, and as many items. Where their shapes differ, the result has one axis."""

    def broadcast(self, *others: Self) -> list[Self]:
        """This sequence and the others, in one shape, by NumPy's rule."""

    def numbered(self, axes: Sequence[int] | None, start: Any) -> Self:
        """(item, index) pairs, where the index runs through `axes` in the type of `start`."""

    def without_holes(self) -> Self:
        """Collects the items if they have been filtered."""

    # Ends, which give arrays.

    def collect(self, flat: bool, out: Any) -> Any: ...

    def reduce(self, reduction: Reduction, axes: Sequence[int] | None, keepdims: bool, out: Any) -> Any: ...

    def scan(self, scan: Scan, axis: int | None, out: Any) -> Any: ...

    def histogram(self, bins: int, lower: Any, upper: Any, out: Any) -> Any: ...

    def histogram_range(self, levels: Any, out: Any) -> Any: ...

    def top_k(self, k: int, largest: bool, axis: int | None, out: Any) -> Any: ...

    def sort(self, values: Self | None, order: Order, axis: int | None, out: Any) -> Any: ...

    def argsort(self, order: Order, axis: int | None, out: Any) -> Any: ...

    def merge(self, other: Self, less: Any, out: Any) -> Any: ...

    def run_starts(self, equal: Any, out: Any) -> Any:
        """The first item of each run of equal ones."""

    def reduce_runs(self, values: Self, op: Any, total: Type, equal: Any, out: Any) -> Any: ...

    def scan_segments(self, scan: Scan, offsets: Any, out: Any) -> Any: ...

    def of_result(self, result: Any) -> Self:
        """The items of what an end gave."""


def foreign_backend(x: Any) -> Backend | None:
    """That of another library's array. No library is imported unless its user has done so."""
    for (module, name), home in _LIBRARIES.items():
        if isinstance(x, getattr(sys.modules.get(module), name, ())):
            return import_module(home).of(x)
    return None
