"""Addition, softmax and RMS norm as tile kernels. No extent here is a multiple of its tile's."""

import math

import numpy as np
from placement import PLACE, fetch, put

from cuda.jit import tile


@tile.kernel
def add(z, x, y):
    z.store(x.load_like(z) + y.load_like(z))


@tile.kernel
def softmax(out, x):
    assert x.shape[1] <= out.shape[1], "a piece must hold whole rows"
    rows = x.load_like(out, fill=-math.inf)  # What lies past the edge then weighs nothing.
    weights = np.exp(rows - rows.max(axis=1, keepdims=True))
    out.store(weights * (1 / weights.sum(axis=1, keepdims=True)))


@tile.kernel
def rms_norm(out, x, gain, epsilon):
    assert x.shape[1] <= out.shape[1], "a piece must hold whole rows"
    rows, gains = x.load_like(out).astype(np.float32), gain.load(out.shape[1], 0)
    scale = 1 / np.sqrt((rows * rows).sum(axis=1, keepdims=True) / x.shape[1] + epsilon)
    out.store((rows * scale * gains).astype(out.dtype))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x, y = random.standard_normal((2, 301, 1000), np.float32)
    out = put(np.empty_like(x))

    add(tile.partition(out, (8, 256)), put(x), put(y))
    np.testing.assert_array_equal(fetch(out), x + y)

    softmax(tile.partition(out, (2, 1024)), put(x))
    np.testing.assert_allclose(fetch(out), np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)

    rms_norm(tile.partition(out, (2, 1024)), put(x), put(y[0]), 1e-6)
    np.testing.assert_allclose(
        fetch(out), x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6) * y[0], rtol=1e-5
    )

    print(f"Addition, softmax and RMS norm of 301 rows on {PLACE} match NumPy")
