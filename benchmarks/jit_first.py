"""Prints the seconds from a simple kernel's definition to its first result. The argument is keel or numba.

The library is imported, and the context and the data are made, before the clock starts.
"""

import sys
import time

import numpy as np

ITEMS = 1 << 20


def with_keel(host: np.ndarray) -> tuple[float, np.ndarray]:
    from cuda.core import Array
    from cuda.jit import Disjoint, kernel, thread

    x, y = Array.from_numpy(host), Array.from_numpy(host)
    start = time.perf_counter()

    @kernel
    def saxpy(a, x, y: Disjoint):
        i = thread.index()
        if i in y:
            y[i] += a * x[i]

    saxpy[ITEMS // 256, 256](np.float32(2), x, y)
    y.stream.sync()
    return time.perf_counter() - start, y.to_numpy()


def with_numba(host: np.ndarray) -> tuple[float, np.ndarray]:
    np.row_stack = np.vstack  # numba-cuda needs this name, which NumPy removed.
    from numba import cuda

    x, y = cuda.to_device(host), cuda.to_device(host)
    cuda.synchronize()
    start = time.perf_counter()

    @cuda.jit
    def saxpy(a, x, y):
        i = cuda.grid(1)
        if i < len(y):
            y[i] += a * x[i]

    saxpy[ITEMS // 256, 256](np.float32(2), x, y)
    cuda.synchronize()
    return time.perf_counter() - start, y.copy_to_host()


if __name__ == "__main__":
    data = np.random.default_rng(0).random(ITEMS, np.float32)
    seconds, result = {"keel": with_keel, "numba": with_numba}[sys.argv[1]](data)
    assert np.array_equal(result, 3 * data)
    print(seconds)
