"""Matrix products on the tensor cores: a plain one with its tuning, and a linear layer with its bias and any
activation fused in. Either operand may be a transposed view."""

import math

import numpy as np
from placement import PLACE, fetch, put

from cuda import jit
from cuda.jit import tile


def product(out, a, b, fast=None):
    """The piece of a @ b that `out` stands for."""
    (rows, columns), (i, j) = out.shape, out.index
    assert a.shape[1] == b.shape[0], f"a has {a.shape[1]} columns, but b has {b.shape[0]} rows"
    depth = (128 if rows * columns > 8192 else 256) // a.itemsize  # A small piece has room for longer steps.
    sums = tile.zeros(out.shape, np.int32 if a.dtype == np.int8 else np.float32)
    for k in range(tile.count(a.shape[1], depth)):  # These loads start several iterations early.
        sums = tile.mma(a.load((rows, depth), (i, k)), b.load((depth, columns), (k, j)), sums, fast=fast)
    return sums


@tile.kernel
def matmul(c, a, b):
    c.store(product(c, a, b).astype(c.dtype))


@tile.kernel(fastmath=True)
def linear(out, x, weights, bias, activation):
    sums = product(out, x, weights.T) + bias.load(out.shape[1], out.index[1])
    out.store(tile.map(activation, sums).astype(out.dtype))


def gelu(v):
    return np.float32(0.5) * v * (1 + math.erf(v * np.float32(math.sqrt(0.5))))


def gelu_by_tanh(v):
    return 0.5 * v * (1 + np.tanh(v * (0.7978845608 + 0.0356774081 * v * v)))


# Large pieces read the least. Small ones give a thin product enough blocks to fill the GPU.
PIECES = [(128, 256), (256, 128), (128, 128), (128, 64), (64, 128), (64, 64), (16, 64)]


@tile.autotune(PIECES)
def multiply(piece, c, a, b):
    matmul(tile.partition(c, piece), a, b)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, weights, bias = (
        random.normal(0, 0.25, shape).astype(jit.bfloat16) for shape in ((300, 200), (136, 200), 136)
    )
    out = put(np.empty((300, 136), np.float32))

    linear(tile.partition(out, (128, 128)), put(x), put(weights), put(bias), gelu)

    expected = np.vectorize(gelu)(x.astype(float) @ weights.T.astype(float) + bias.astype(float))
    np.testing.assert_allclose(fetch(out), expected, rtol=1e-4, atol=1e-5)
    print(
        linear.compile(tile.partition(fetch(out), (128, 128)), x, weights, bias, gelu, arch="sm_90").explain()
    )
    print(f"A linear layer of 200 by 136 weights on {PLACE} matches NumPy")
