"""Transforms on a GPU.

A cuFFT plan takes up to three axes that are nested in memory, and one more for the batch. An array that can
be described so is used where it lies. Any other goes through a dense copy, unless a callback reads or writes
it.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from cuda.bindings.math import cufft
from cuda.bindings.math.cufft import XtCallbackType
from cuda.core.dispatch import Term, Update
from cuda.math._runtime import kernels
from cuda.math._runtime.dtypes import code_of
from cuda.math._runtime.plan import STREAM, Plan, dense, is_capturing
from cuda.math._runtime.view import SCRATCH, Ints, View
from cuda.math.fft._callbacks import Callback, Foreign
from cuda.math.fft._transform import Transform

_MOST_AXES = 3
_LARGEST_RADIX = 127
_CALLBACK_TYPES = {
    "complex64": (XtCallbackType.LD_COMPLEX, XtCallbackType.ST_COMPLEX),
    "complex128": (XtCallbackType.LD_COMPLEX_DOUBLE, XtCallbackType.ST_COMPLEX_DOUBLE),
    "float32": (XtCallbackType.LD_REAL, XtCallbackType.ST_REAL),
    "float64": (XtCallbackType.LD_REAL_DOUBLE, XtCallbackType.ST_REAL_DOUBLE),
}

Hook = Callback | Foreign | None


class _Embedding(NamedTuple):
    """cuFFT's advanced data layout, in items."""

    extents: list[int]
    stride: int
    distance: int


def can_link(transform: Transform, side: str) -> bool:
    """Whether cuFFT can run a callback on this side. For a real signal of a length that needs Bluestein's
    algorithm, some of its versions refuse, and some are wrong.
    """
    lengths = [transform.shape[axis] for axis in transform.axes]
    is_real = transform.kind == ("R2C" if side == "prolog" else "C2R")
    return not (is_real and _needs_bluestein(lengths[-1])) and min(lengths) > 1


def _needs_bluestein(length: int) -> bool:
    for factor in range(2, _LARGEST_RADIX + 1):
        while length % factor == 0:
            length //= factor
    return length > 1


def plan_transform(
    plan: Plan, transform: Transform, operand: View, result: View, prolog: Hook, epilog: Hook, direction: Term
) -> tuple[View, View]:
    """Returns the arrays whose offsets the callbacks see."""
    awkward = [transform.shape[axis] for axis in transform.axes if _needs_bluestein(transform.shape[axis])]
    if awkward and (stream := plan.call.stream) and is_capturing(int(stream.handle)):
        raise RuntimeError(
            f"Planning a length of {awkward[0]}, which has a prime factor above {_LARGEST_RADIX}, would "
            "spoil the graph that is being captured. Make the same call once before the capture"
        )
    block = None
    if isinstance(prolog, Callback) or isinstance(epilog, Callback):
        block = kernels.put(plan, operand.address, result.address, words=plan.call.word_count)
    passes = [_Pass(plan, part, block) for part in _parts(transform, operand.order)]
    source = operand
    for each in passes:
        is_first, is_last = each is passes[0], each is passes[-1]
        each.read(source, prolog if is_first else None)
        source = each.write(result if is_last else None, epilog if is_last else None, direction)
    return passes[0].input_seen, passes[-1].output_seen


def _parts(transform: Transform, order: Ints) -> list[Transform]:
    """Transforms that together make up this one. The real one comes first, or going back, last."""
    axes = transform.split(order)[1]
    axes = tuple(axis for axis in axes[:-1] if transform.shape[axis] > 1) + axes[-1:]
    parts = [transform._replace(axes=axes[-_MOST_AXES:])]
    while axes := axes[:-_MOST_AXES]:
        parts.append(Transform("C2C", axes[-_MOST_AXES:], transform.spectrum_shape, transform.complex))
    return parts[::-1] if transform.kind == "C2R" else parts


class _Pass:
    """One cuFFT plan. `block` holds the words of the call, for the callbacks that are Python functions."""

    def __init__(self, plan: Plan, transform: Transform, block: View | None) -> None:
        self._plan, self._transform, self._block = plan, transform, block
        self._handle = cufft.create()
        plan.resources.callback(cufft.destroy, self._handle)
        cufft.set_auto_allocation(self._handle, False)

    def read(self, source: View, prolog: Hook) -> None:
        plan, transform = self._plan, self._transform
        self._batch, self._axes = transform.split(source.order)
        is_destroyed = transform.kind == "C2R"  # cuFFT uses the input of a real inverse as scratch memory.
        if isinstance(prolog, Callback):
            assert self._block is not None
            shape, dtype = transform.input_shape, transform.input_dtype
            order = self._order_near(source)
            if is_destroyed:
                self._input = plan.scratch(shape, dtype, order)
            else:
                self._input = dense(SCRATCH, self._block.offset, shape, dtype, order)
            self._link(prolog.link(source, self._input, self._block), 0, self._input, 0)
        else:
            if not self._embedding(source) or (is_destroyed and source.region != SCRATCH):
                source = kernels.copied(plan, source, self._order_near(source))
            self._input = source
            if prolog is not None:
                self._link(prolog.ltoir, prolog.data, source, 0)
        self.input_seen = source

    def write(self, result: View | None, epilog: Hook, direction: Term) -> View:
        """Runs the transform, into `result` if there is one. Returns where its output is."""
        plan, transform = self._plan, self._transform
        if result is None or isinstance(epilog, Callback) or not self._embedding(result):
            order = self._order_near(self._input if result is None else result)
            output = plan.scratch(transform.output_shape, transform.output_dtype, order)
        else:
            output = result
        self.output_seen = output
        if isinstance(epilog, Callback):
            assert self._block is not None and result is not None
            self._link(epilog.link(result, output, self._block), 0, output, 1)
            self.output_seen = result
        elif epilog is not None:
            self._link(epilog.ltoir, epilog.data, output, 1)

        sides: Any = [(*(self._embedding(view) or ()), code_of(view.dtype)) for view in (self._input, output)]
        lengths = [transform.shape[axis] for axis in self._axes]
        count = math.prod(transform.shape[axis] for axis in self._batch)
        arguments = (len(lengths), lengths, *sides[0], *sides[1], count, code_of(transform.complex))
        if work_bytes := cufft.xt_make_plan_many(self._handle, *arguments):
            plan.steps.append(Update(cufft.set_work_area, self._handle, plan.scratch((work_bytes,)).address))
        plan.steps.append(Update(cufft.set_stream, self._handle, STREAM))
        plan.invoke(cufft.xt_exec, self._handle, self._input, output, direction)
        if result is not None and self.output_seen is not result:
            kernels.copy(plan, output, result)
        return output

    def _order_near(self, view: View) -> Ints:
        """An order that cuFFT can take: if possible the view's own, so that a copy transposes nothing."""
        own = dense(SCRATCH, 0, view.shape, self._transform.complex, view.order)
        return view.order if self._embedding(own) else (*self._batch, *self._axes)

    def _embedding(self, view: View) -> _Embedding | None:
        batch = view.merged(self._batch)
        if batch is None or not view.is_aligned or view.alignment < self._transform.complex.itemsize:
            return None  # Even a real array must start where a complex number could.
        extents = [view.shape[axis] for axis in self._axes]
        steps = [view.steps[axis] if view.shape[axis] > 1 else 1 for axis in self._axes]
        distance = batch[1] // view.itemsize if batch[0] > 1 else extents[0] * steps[0]
        if min(*steps, distance) < 1:
            return None
        for k, (outer, inner) in enumerate(itertools.pairwise(steps), 1):
            if outer % inner or outer // inner < extents[k]:
                return None
            extents[k] = outer // inner
        return _Embedding(extents, steps[-1], distance)

    def _link(self, ltoir: bytes, data: int, items: View, is_store: int) -> None:
        _load_linker()
        kind, info = _CALLBACK_TYPES[items.dtype.name][is_store], np.array([data], np.uintp)
        cufft.xt_set_jit_callback(self._handle, 0, ltoir, len(ltoir), kind, info)
        self._plan.resources.callback(lambda *kept: None, ltoir, info)


@functools.cache
def _load_linker() -> None:
    """cuFFT opens nvJitLink by its bare name, and so gets the one that goes with our NVRTC."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    load_nvidia_dynamic_lib("nvJitLink")
