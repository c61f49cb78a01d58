"""A linear layer on the tensor cores, with its bias and any activation fused in."""

import math

import numpy as np
from placement import PLACE, fetch, put

from cuda.jit import tile

DEPTH = 64


@tile.kernel
def linear(out, x, weights, bias, activation):
    (rows, columns), (i, j) = out.shape, out.index
    assert x.shape[1] == weights.shape[1], (
        f"x has {x.shape[1]} features, but the weights take {weights.shape[1]}"
    )
    sums = tile.zeros(out.shape)
    for k in range(tile.count(x.shape[1], DEPTH)):  # These loads start several passes early.
        sums = tile.mma(x.load((rows, DEPTH), (i, k)), weights.load((columns, DEPTH), (j, k)).T, sums)
    out.store(tile.map(activation, sums + bias.load(columns, j)).astype(out.dtype))


def gelu(v):
    return 0.5 * v * (1 + math.erf(v / math.sqrt(2)))


random = np.random.default_rng(0)
x, weights, bias = (
    random.normal(0, 0.25, shape).astype(np.float16) for shape in ((300, 200), (136, 200), 136)
)
out = put(np.empty((300, 136), np.float16))

linear(tile.partition(out, (128, 128)), put(x), put(weights), put(bias), gelu)

expected = np.vectorize(gelu)(x.astype(float) @ weights.T.astype(float) + bias)
np.testing.assert_allclose(fetch(out), expected, rtol=1e-3, atol=1e-4)
print(
    linear.compile(
        tile.partition(expected.astype(np.float16), (128, 128)), x, weights, bias, gelu, arch="sm_90"
    )
)
print(f"A linear layer of 200 by 136 weights on {PLACE} matches NumPy")
