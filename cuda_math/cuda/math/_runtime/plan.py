"""Writes the routine for one layout of an operation's arguments.

Planning is ordinary Python, and happens once: it checks the operands, asks a library for its plan, and lists
the steps. `cuda.core.dispatch` then repeats those natively, under the stream rules of every other call.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np

from cuda.core import Stream
from cuda.core.dispatch import (
    ArrayArgument,
    Call,
    Given,
    Invoke,
    Routine,
    ScalarArgument,
    StreamHandle,
    Term,
    describe,
    first_overlap,
    footprint,
)
from cuda.jit.embed import Target
from cuda.math._runtime import results
from cuda.math._runtime.dtypes import DType
from cuda.math._runtime.options import Options
from cuda.math._runtime.view import ALIGNMENT, SCRATCH, Ints, View, dense_strides

STREAM = StreamHandle()
HOST_TARGET = Target()  # Tests put a GPU's target here, to run its kernels as fibers.

_HOST_ALIGNMENT = 16
_LEGACY_STREAM = 1


def is_capturing(stream: int) -> bool:
    if not stream:  # The legacy stream cannot be captured, and the host has none.
        return False
    from cuda.bindings.v2 import driver

    return bool(driver.stream_is_capturing(stream))


class Plan:
    """The arguments of a call, by name, and the steps that have been planned for them.

    `resources` is closed when the routine is dropped, or at once if planning fails. `lock` guards the
    library handle that the steps share with other routines.
    """

    def __init__(self, call: Call, values: Mapping[str, Any], alignment: int) -> None:
        self.call, self.values = call, values
        self.arguments = dict(zip(values, describe(call), strict=True))
        self.device_id = -1 if call.device_id is None else call.device_id
        self.target = HOST_TARGET if self.device_id < 0 else Target.of_device(self.device_id)
        self.steps: list[Term] = []
        self.resources = ExitStack()
        self.lock: AbstractContextManager[Any] | None = None
        self.notes: Any = None
        self._alignment, self._scratch_bytes = alignment, 0
        self._results: dict[int, tuple[Term, Term]] = {}
        self._first_result = sum(map(_count_arrays, self.arguments.values()))
        self._written: list[str] = []

    @property
    def is_for_host(self) -> bool:
        """Whether NumPy and SciPy do the work."""
        return not self.target.capability

    # Arguments

    def given(self, name: str) -> Term:
        return Given(list(self.values).index(name))

    def has(self, name: str) -> bool:
        return self.values[name] is not None

    def operand(self, name: str, dtypes: Collection[str] = (), *, writes: bool = False) -> View:
        """An argument that must be an array, and if `dtypes` names any, of one of those."""
        array = self.arguments[name]
        if not isinstance(array, ArrayArgument):
            raise TypeError(f"{name} must be an array, not {type(self.values[name]).__name__}")
        if not array.dtype.isnative:
            raise TypeError(f"{name} has dtype {array.dtype}, whose bytes are not in this machine's order")
        if dtypes and array.dtype.name not in dtypes:
            raise TypeError(f"{name} has dtype {array.dtype}; expected {' or '.join(dtypes)}")
        if writes:
            if array.is_readonly:
                raise ValueError(f"{name} is read-only, but the result is to be written to it")
            self._written.append(name)
        layout = self.call.shape(array.number), self.call.strides(array.number)
        alignment = math.gcd(self.call.address(array.number), self._alignment)
        return View(array.number, 0, *layout, array.dtype, alignment)

    def number(self, name: str, dtype: DType, default: float | None = None) -> Any:
        """An argument that must be a number, as a NumPy scalar. A library takes that for a pointer to it."""
        if default is not None and not self.has(name):
            return dtype.type(default)
        scalar = self.arguments[name]
        if not isinstance(scalar, ScalarArgument) or scalar.dtype.names:
            raise TypeError(f"{name} must be a number, not {type(self.values[name]).__name__}")
        if scalar.dtype.kind == "c" and dtype.kind != "c":
            raise TypeError(f"{name} is complex, but the operands are real")
        return Invoke(dtype.type, self.given(name))

    # Memory

    def scratch(self, shape: Ints, dtype: Any = np.uint8, order: Sequence[int] | None = None) -> View:
        """Memory for the length of a call. `order` is C's unless it is given."""
        view = dense(SCRATCH, self._scratch_bytes, shape, dtype, order)
        self._scratch_bytes += math.ceil(max(view.size * view.itemsize, 1) / ALIGNMENT) * ALIGNMENT
        return view

    def result(self, like: str | None, shape: Ints, dtype: Any, order: Sequence[int] | None = None) -> View:
        """A new array of the library of the argument `like`, or with None of Keel's or NumPy's."""
        library = "" if like is None else results.library_of(self.values[like])
        order = tuple(range(len(shape)) if order is None else order)
        alignment = _HOST_ALIGNMENT if self.device_id < 0 else ALIGNMENT
        view = dense(self._first_result + len(self._results), 0, shape, dtype, order, alignment)
        self._results[view.region] = results.allocation(library, self.device_id >= 0, view, order)
        return view

    def returned(self, view: View) -> Term:
        """What the caller gets for a result."""
        return self._results[view.region][1]

    # Steps

    def invoke(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Calls a library, which gets the address of each View."""
        self.steps.append(Invoke(function, *(a.address if isinstance(a, View) else a for a in arguments)))

    def compute(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Calls a function on the host, which gets a NumPy array for each View."""
        self.steps.append(Invoke(function, *(a.ndarray if isinstance(a, View) else a for a in arguments)))

    def conclude(self, options: Options) -> None:
        """Follows the options that all operations have."""
        if options.logger is not None:
            place = "the host" if self.device_id < 0 else f"device {self.device_id}"
            message = "Planned %d steps on %s, with %d bytes of scratch memory"
            options.logger.info(message, len(self.steps), place, self._scratch_bytes)
        if options.blocking is True and self.device_id >= 0:
            self.invoke(lambda stream: Stream.from_handle(stream or _LEGACY_STREAM).sync(), STREAM)

    def routine(self, returns: object) -> Routine:
        arrays = {name: a for name, a in self.arguments.items() if isinstance(a, ArrayArgument)}
        written = self._written

        def check_overlap(call: Call) -> None:
            for name in written:
                others = {other: footprint(call, array) for other, array in arrays.items() if other != name}
                if (found := first_overlap(footprint(call, arrays[name]), others.values())) is not None:
                    shared = "itself" if found < 0 else list(others)[found]
                    raise ValueError(f"{name} is written, so it must not overlap {shared}")

        return Routine(
            [new for new, _ in self._results.values()],
            self.steps,
            returns,
            scratch_bytes=self._scratch_bytes,
            written=[arrays[name].number for name in written],
            check_overlap=check_overlap,
            lock=self.lock,
            close=self.resources.pop_all().close,
            notes=self.notes,
        )


def dense(
    region: int, offset: int, shape: Ints, dtype: Any, order: Sequence[int] | None, alignment: int = ALIGNMENT
) -> View:
    dtype = np.dtype(dtype)
    strides = dense_strides(shape, dtype.itemsize, range(len(shape)) if order is None else order)
    return View(region, offset, shape, strides, dtype, alignment)


def _count_arrays(argument: Any) -> int:
    return isinstance(argument, ArrayArgument) + sum(map(_count_arrays, getattr(argument, "members", ())))
