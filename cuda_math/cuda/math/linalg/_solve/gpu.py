"""LU factorizations and their solves on a GPU. All matrices are dense and column-major, but for `b`.

A few large matrices are taken one by one, on several streams, and many small ones all at once. A solve is a
gather of the rows of `b` into the result, and two triangular solves there.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cuda.bindings.math import cublas, cusolver
from cuda.bindings.math.cublas import DiagType, FillMode, Operation, SideMode
from cuda.core.dispatch import Term
from cuda.math._runtime import handles, kernels, lanes
from cuda.math._runtime.dtypes import FLOATS, code_of
from cuda.math._runtime.plan import STREAM, Plan
from cuda.math._runtime.view import ALIGNMENT, View

_PREFIXES = dict(zip(FLOATS, "sdcz", strict=True))
_TRIANGLES = ((FillMode.LOWER, DiagType.UNIT), (FillMode.UPPER, DiagType.NON_UNIT))


def factorize(plan: Plan, lu: View, origins: View, info: View) -> None:
    """Factors `lu` in place. `origins` gets the row of the operand that each of its rows came from."""
    count, n = info.size, lu.shape[-1]
    if not lu.size:
        return kernels.copy(plan, kernels.zeros(plan, info.shape, info.dtype), info)
    if count <= max(n // 128, 1) ** 2:  # cuSOLVER spreads a matrix over the GPU. cuBLAS gives it one block.
        pivots = plan.scratch(origins.shape, np.int64)
        _factorize_each(plan, lu, pivots, info)
    else:
        pivots, getrf = plan.scratch(origins.shape, np.int32), _function(lu, "getrf_batched")
        plan.invoke(getrf, _cublas(plan), n, kernels.pointers_to(plan, lu), n, pivots, info, count)
    body = f"trace_rows<i{8 * pivots.itemsize}>(origins, pivots, n, count)"
    extra: dict[str, int | Term] = {"origins": origins.address, "pivots": pivots.address, "n": n}
    return kernels.launch(plan, "pivots", body, kernels.blocks_for(origins.size), **extra, count=origins.size)


def _factorize_each(plan: Plan, lu: View, pivots: View, info: View) -> None:
    n, code, offsets = lu.shape[-1], code_of(lu.dtype), _offsets(lu)
    sizes = handles.shared(plan, cusolver.create_params).handle, n, n, code
    first = handles.shared(plan, cusolver.create).handle
    device_bytes, host_bytes = cusolver.xgetrf_buffer_size(first, *sizes, 0, n, code)
    work = plan.scratch((lanes.count_for(info.size), -(-device_bytes // ALIGNMENT) * ALIGNMENT))
    host_work, pitch = np.empty((work.shape[0], host_bytes), np.uint8), work.strides[0]

    def getrf(handle: int, lane: int, k: int, lu: int, pivots: int, info: int, work: int) -> None:
        spaces = work + lane * pitch, device_bytes, host_work[lane], host_bytes
        cusolver.xgetrf(handle, *sizes, lu + offsets[k], n, pivots + 8 * n * k, code, *spaces, info + 4 * k)

    lanes.run_each(plan, cusolver, getrf, info.size, lu, pivots, info, work)


def solve(plan: Plan, lu: View, origins: View, b: View, x: View) -> None:
    """`x` shares no memory with `b`."""
    count, (n, width) = math.prod(x.shape[:-2]), x.shape[-2:]
    _take_rows(plan, b, origins, x)
    one = x.dtype.type(1)
    passes = [(SideMode.LEFT, half, Operation.N, diagonal, n, width, one) for half, diagonal in _TRIANGLES]
    if count == 1 or (count <= 8 and n >= 64):
        trsm, factors, sides = _function(x, "trsm"), _offsets(lu), _offsets(x)

        def solve_one(handle: int, lane: int, k: int, lu: int, x: int) -> None:
            for each in passes:
                trsm(handle, *each, lu + factors[k], n, x + sides[k], n)

        lanes.run_each(plan, cublas, solve_one, count, lu, x)
    else:
        matrices = kernels.pointers_to(plan, lu), n, kernels.pointers_to(plan, x), n, count
        handle = _cublas(plan)
        for each in passes:
            plan.invoke(_function(x, "trsm_batched"), handle, *each, *matrices)


def _take_rows(plan: Plan, b: View, origins: View, x: View) -> None:
    batch_axes = range(b.ndim - 2)
    if not (b.is_aligned and b.merged(batch_axes)):
        b = kernels.copied(plan, b)
    extra: dict[str, int | Term] = {"to": x.address, "source": b.address, "origins": origins.address}
    extra |= {"matrix": (b.merged(batch_axes) or (0, 0))[1], "row": b.strides[-2], "column": b.strides[-1]}
    extra |= {"n": x.shape[-2], "width": x.shape[-1], "count": x.size}
    template = f"take_rows<{x.itemsize}, {kernels.index_type(x.size)}>"
    body = f"{template}(to, source, Strides{{matrix, row, column}}, origins, n, width, count)"
    kernels.launch(plan, "pivots", body, kernels.blocks_for(x.size), **extra)


def _offsets(matrices: View) -> list[int]:
    return [each.offset - matrices.offset for each in matrices.samples(matrices.ndim - 2)]


def _function(view: View, name: str) -> Any:
    return getattr(cublas, _PREFIXES[view.dtype.name] + name)


def _cublas(plan: Plan) -> int:
    """Its handle, set to the call's stream."""
    handle, plan.lock = handles.shared(plan, cublas.create)
    plan.invoke(cublas.set_stream, handle, STREAM)
    return handle
