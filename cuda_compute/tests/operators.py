"""Prints what some operators give on a GPU. test_peer.py runs it under Keel and under NVIDIA's package."""

import json
import math

import cupy
import numpy as np

np.row_stack = np.vstack  # numba-cuda needs this name, which NumPy removed.

from cuda import compute  # noqa: E402


def collatz(v):
    steps, n = 0, abs(v) + 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def division(v):
    return v // 7 * 1000 + v % -5


def bits(v):
    return (v << 20 ^ v >> 2) & ~5 | 64


def square(v):
    return v * v


def ratio(v):
    return v / 3 if 0 < v < 100 or v == -8 else -v


def smooth(v):
    return math.sqrt(abs(v)) + math.floor(v) * min(v, 2.0) + math.exp(-v * v)


def rounding(v):
    return int(v) + v // 2 + v % 3


CASES = [
    *((collatz, "int32"), (division, "int16"), (bits, "int64"), (square, "uint8"), (square, "int32")),
    *((ratio, "int32"), (smooth, "float64"), (rounding, "float32")),
]


def main():
    results = {"is_keel": hasattr(compute, "lazy")}
    for op, dtype in CASES:
        values = np.array([0, 1, -1, -8, 27, 200, -321, 30_000, 70_000]) * (1.25 if "float" in dtype else 1)
        x, y = cupy.asarray(values.astype(dtype)), cupy.zeros(len(values))
        compute.unary_transform(d_in=x, d_out=y, op=op, num_items=len(values))
        results[f"{op.__name__} {dtype}"] = y.tolist()
    print(json.dumps(results))


if __name__ == "__main__":
    main()
