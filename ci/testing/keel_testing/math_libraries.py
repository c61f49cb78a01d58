"""Stand-ins for the math libraries, so that the plans which are written for a GPU run with none.

They work on host memory through bare addresses, and Keel's own kernels run as fibers. Each asserts what its
library's documentation requires, and destroys what that says it may.
"""

import ctypes
import functools
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import scipy.linalg
import scipy.sparse

from cuda.bindings.math import cublas, cublaslt, cufft, cusolver, cusparse
from cuda.bindings.math.cublaslt import MatmulDescAttribute as Desc
from cuda.bindings.v2 import driver
from cuda.jit.embed import Target
from cuda.math._runtime import handles, plan
from keel_testing.math import wide

_NAMES = {0: "f4", 1: "f8", 2: "f2", 4: "c8", 5: "c16", 14: ml_dtypes.bfloat16}
DTYPES = {code: np.dtype(name) for code, name in _NAMES.items()}
DTYPES |= {28: np.dtype(ml_dtypes.float8_e4m3fn), 29: np.dtype(ml_dtypes.float8_e5m2)}
WORKSPACE = 1000


def at(address, dtype, shape=(), steps=None):
    """The array at an address. `steps` are in items."""
    dtype = np.dtype(dtype)
    assert address and address % dtype.itemsize == 0
    strides = None if steps is None else tuple(step * dtype.itemsize for step in steps)
    interface = {
        "data": (address, False),
        "shape": tuple(shape),
        "strides": strides,
        "typestr": f"|V{dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)


def number(pointer, dtype):
    return (at(pointer, dtype) if isinstance(pointer, int) else np.frombuffer(pointer, dtype)).item()


def use_workspace(address):
    assert address % 256 == 0
    ctypes.memset(address, 0xFF, WORKSPACE)


def new(*_):
    return SimpleNamespace()


def nothing(*_):
    pass


class Cufft:
    create, destroy, set_auto_allocation, set_stream = new, nothing, nothing, nothing

    def set_work_area(plan, address):
        plan.work = address

    def xt_make_plan_many(plan, rank, lengths, *rest):
        assert 1 <= rank == len(lengths) <= 3
        plan.lengths, plan.sides, plan.count = lengths, (rest[:4], rest[4:8]), rest[8]
        return WORKSPACE

    def xt_exec(plan, source, target, direction):
        is_real = [DTYPES[side[3]].kind == "f" for side in plan.sides]
        arrays = []
        for address, (embed, stride, distance, code), real in zip(
            (source, target), plan.sides, is_real, strict=True
        ):
            shape = (
                [*plan.lengths[:-1], plan.lengths[-1] // 2 + 1] if any(is_real) and not real else plan.lengths
            )
            assert address % (DTYPES[code].itemsize << real) == 0 and min(stride, distance) > 0
            assert all(room >= n for room, n in zip(embed, shape, strict=True))
            steps = [stride * int(np.prod(embed[k + 1 :])) for k in range(len(shape))]
            arrays.append(at(address, DTYPES[code], (plan.count, *shape), (distance, *steps)))
        use_workspace(plan.work)
        forward, inverse = (np.fft.rfftn, np.fft.irfftn) if any(is_real) else (np.fft.fftn, np.fft.ifftn)
        function, norm = (forward, "backward") if direction < 0 else (inverse, "forward")
        arrays[1][...] = function(wide(arrays[0]), plan.lengths, range(1, len(plan.lengths) + 1), norm)
        if is_real[1]:
            arrays[0][...] = np.nan


def _gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


class Cublaslt:
    create = matmul_preference_create = new
    matmul_desc_destroy = matrix_layout_destroy = matmul_preference_destroy = nothing
    matmul_preference_set_attribute = matmul_algo_config_get_attribute = nothing

    def matmul_desc_create(compute, scale):
        return {"scale": DTYPES[scale]}

    def matrix_layout_create(code, rows, columns, leading):
        assert leading >= rows > 0 and columns > 0
        return {"dtype": DTYPES[code], "shape": (rows, columns), "leading": leading}

    def matmul_desc_set_attribute(desc, attribute, value, size):
        assert value.nbytes == size
        desc[int(attribute)] = value.item()

    matrix_layout_set_attribute = matmul_desc_set_attribute

    def matmul_algo_get_heuristic(*arguments):
        count = min(arguments[-2], 3)
        at(arguments[-1], "u8", (count, 12))[:, [0, 8]] = [(k + 1, WORKSPACE) for k in range(count)]
        return count

    def matmul_algo_check(*arguments):
        at(arguments[-1], "u8", (12,))[8] = WORKSPACE

    def matmul(
        _,
        desc,
        alpha,
        a,
        a_layout,
        b,
        b_layout,
        beta,
        c,
        c_layout,
        d,
        d_layout,
        algorithm,
        work,
        size,
        stream,
    ):
        count, (m, n), is_fp8 = d_layout[5], d_layout["shape"], a_layout["dtype"].itemsize == 1

        def matrices(address, layout, operation=0):
            dtype, leading = layout["dtype"], layout["leading"]
            assert layout[5] == count and not (is_fp8 and (address % 16 or leading * dtype.itemsize % 16))
            array = at(address, dtype, (count, *layout["shape"]), (layout[6], 1, leading))
            return array if not operation else array.mT if operation == 1 else array.mT.conj()

        def scale(attribute):
            return number(desc[attribute], "f4") if attribute in desc else 1

        def write(target, values, scale_attribute, amax_attribute):
            if amax_attribute in desc:
                at(desc[amax_attribute], "f4")[...] = abs(values).max()
            values = values * scale(scale_attribute)
            target[...] = values.clip(-448, 448) if target.itemsize == 1 else values

        def vector(length):
            dtype = DTYPES.get(desc.get(Desc.BIAS_DATA_TYPE), d_layout["dtype"])
            return at(
                desc[Desc.BIAS_POINTER], dtype, (count, length, 1), (desc[Desc.BIAS_BATCH_STRIDE], 1, 0)
            )

        def aux(dtype, per_item):
            address, leading, stride = (desc[k] for k in (11, 12, 13))
            assert address % 16 == leading % (128 if per_item > 1 else 8) == 0 and leading >= m
            return at(
                address, dtype, (count, -(-m // per_item), n), (stride // per_item, 1, leading // per_item)
            )

        name = cublaslt.Epilogue(desc[Desc.EPILOGUE]).name
        first, second = desc.get(Desc.TRANSA, 0), desc.get(Desc.TRANSB, 0)
        assert not is_fp8 or (first, second) == (1, 0)
        assert (name, first) != ("BGRADA", 1) and (name, second) != ("BGRADB", 0)
        use_workspace(work)
        a, b = wide(matrices(a, a_layout, first)), wide(matrices(b, b_layout, second))
        x = number(alpha, desc["scale"]) * scale(Desc.A_SCALE_POINTER) * scale(Desc.B_SCALE_POINTER) * a @ b
        if beta := number(beta, desc["scale"]):
            x += beta * wide(matrices(c, c_layout))
        if "BIAS" in name:
            x += wide(vector(m))
        gelu_dtype = DTYPES.get(desc.get(Desc.EPILOGUE_AUX_DATA_TYPE), d_layout["dtype"])
        if name.startswith("RELU_AUX"):
            aux("u1", 8)[...] = np.packbits(x > 0, axis=1, bitorder="little")
        elif name.startswith("GELU_AUX"):
            write(aux(gelu_dtype, 1), x, Desc.EPILOGUE_AUX_SCALE_POINTER, Desc.EPILOGUE_AUX_AMAX_POINTER)
        elif name.startswith("DRELU"):
            x *= np.unpackbits(aux("u1", 8), axis=1, count=m, bitorder="little")
        elif name.startswith("DGELU"):
            x *= _gelu(aux(gelu_dtype, 1) + np.complex128(1e-9j)).imag * 1e9
        x = np.maximum(x, 0) if name.startswith("RELU") else _gelu(x) if name.startswith("GELU") else x
        if "BGRAD" in name:
            sums = {"BGRADA": a, "BGRADB": b.mT}.get(name, x).sum(2, keepdims=True)
            vector(sums.shape[1])[...] = sums
        write(matrices(d, d_layout), x, Desc.D_SCALE_POINTER, Desc.AMAX_D_POINTER)


def _factor(dtype, n, a, leading, pivots, info):
    matrix = at(a, dtype, (n, n), (1, leading))
    matrix[...], from_zero, info[...] = scipy.linalg.get_lapack_funcs("getrf", dtype=dtype)(matrix)
    pivots[...] = from_zero + 1


class Cusolver:
    create, create_params, set_stream = lambda: 1, lambda: 2, nothing

    def xgetrf_buffer_size(*_):
        return WORKSPACE, 0

    def xgetrf(handle, params, m, n, code, a, leading, pivots, compute, work, size, host, host_size, info):
        use_workspace(work)
        _factor(DTYPES[code], n, a, leading, at(pivots, "i8", (n,)), at(info, "i4"))


def _getrf_batched(dtype, handle, n, table, leading, pivots, info, count):
    for k, a in enumerate(at(table, "u8", (count,)).tolist()):
        _factor(dtype, n, a, leading, at(pivots, "i4", (count, n))[k], at(info + 4 * k, "i4"))


def _trsm(dtype, handle, side, triangle, operation, diagonal, m, n, alpha, a, a_leading, b, b_leading):
    assert (side, operation) == (cublas.SideMode.LEFT, cublas.Operation.N)
    matrix, sides = at(a, dtype, (m, m), (1, a_leading)), at(b, dtype, (m, n), (1, b_leading))
    flags = {"lower": triangle == cublas.FillMode.LOWER, "diag": diagonal == cublas.DiagType.UNIT}
    sides[...] = scipy.linalg.get_blas_funcs("trsm", dtype=dtype)(
        number(alpha, dtype), matrix, sides, **flags
    )


def _trsm_batched(*arguments):
    *common, matrices, a_leading, sides, b_leading, count = arguments
    for k in range(count):
        _trsm(*common, number(matrices + 8 * k, "u8"), a_leading, number(sides + 8 * k, "u8"), b_leading)


CUBLAS = {"create": lambda: 3, "set_stream": nothing} | {
    prefix + function.__name__[1:]: functools.partial(function, np.dtype(dtype))
    for prefix, dtype in zip("sdcz", "fdFD", strict=True)
    for function in (_getrf_batched, _trsm, _trsm_batched)
}


class Cusparse:
    """A descriptor is a function that gives its matrix."""

    create = new
    set_stream = destroy_dn_vec = destroy_dn_mat = destroy_sp_mat = nothing

    def create_csr(rows, columns, count, offsets, indices, values, index, _, base, code):
        index = "i4" if index == cusparse.IndexType.INDEX_32I else "i8"
        return lambda: scipy.sparse.csr_array(
            (
                wide(at(values, DTYPES[code], (count,))),
                at(indices, index, (count,)),
                at(offsets, index, (rows + 1,)),
            ),
            (rows, columns),
        )

    def create_coo(rows, columns, count, first, second, values, index, base, code):
        def matrix():
            where = [
                at(each, "i4" if index == cusparse.IndexType.INDEX_32I else "i8", (count,))
                for each in (first, second)
            ]
            assert (np.diff(where[0]) >= 0).all()
            return scipy.sparse.coo_array((wide(at(values, DTYPES[code], (count,))), where), (rows, columns))

        return matrix

    def create_dn_vec(size, address, code):
        return lambda: at(address, DTYPES[code], (size, 1))

    def create_dn_mat(rows, columns, leading, address, code, order):
        by_rows = order == cusparse.Order.ROW
        assert leading >= (columns if by_rows else rows)
        return lambda: at(address, DTYPES[code], (rows, columns), (leading, 1) if by_rows else (1, leading))

    def spmv_buffer_size(*_):
        return WORKSPACE

    spmm_buffer_size = spmv_buffer_size

    def spmv(handle, operation, alpha, a, b, beta, c, compute, algorithm, work):
        use_workspace(work)
        product = number(alpha, DTYPES[compute]) * ((a().T if operation else a()) @ wide(b()))
        beta = number(beta, DTYPES[compute])
        c()[...] = product + beta * wide(c()) if beta else product

    def spmm(handle, operation, b_operation, *rest):
        Cusparse.spmv(handle, operation, *rest)


class Driver:
    """For calls that run side by side. Every stand-in finishes before it returns, so nothing has to wait."""

    event_create = new
    event_destroy = event_record = stream_destroy = stream_wait_event = nothing
    stream_get_priority, stream_create_with_priority = lambda _: 0, lambda *_: 4


def install(monkeypatch):
    monkeypatch.setattr(plan, "HOST_TARGET", Target(90, 2, on_fibers=True))
    monkeypatch.setattr(handles, "_made", {})
    modules = {
        cufft: vars(Cufft),
        cublaslt: vars(Cublaslt),
        cusolver: vars(Cusolver),
        cusparse: vars(Cusparse),
        driver: vars(Driver),
    }
    for module, functions in (modules | {cublas: CUBLAS}).items():
        for name in (name for name in functions if name[0] != "_"):
            monkeypatch.setattr(module, name, functions[name])
