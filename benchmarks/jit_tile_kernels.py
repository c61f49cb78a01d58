"""The tile kernels that jit_tile.py measures, with several settings each. The samples explain them."""

import math

import numpy as np

from cuda.jit import tile


def add(z, x, y):
    z.store(x.load_like(z) + y.load_like(z))


def softmax(out, x):
    rows = x.load_like(out, fill=-math.inf)  # What lies past the edge then weighs nothing.
    weights = np.exp(rows - rows.max(axis=1, keepdims=True))
    out.store(weights * (1 / weights.sum(axis=1, keepdims=True)))


def rms_norm(out, x, gain, epsilon):
    rows, gains = x.load_like(out).astype(np.float32), gain.load(out.shape[1], 0)
    scale = 1 / np.sqrt((rows * rows).sum(axis=1, keepdims=True) / x.shape[1] + epsilon)
    out.store((rows * scale * gains).astype(out.dtype))


def matmul(c, a, b, depth):
    (rows, columns), (i, j) = c.shape, c.index
    sums = tile.zeros(c.shape)
    for k in range(tile.count(a.shape[1], depth)):
        sums = tile.mma(a.load((rows, depth), (i, k)), b.load((depth, columns), (k, j)), sums)
    c.store(sums.astype(c.dtype))


def attention(out, q, k, v, keys, causal):
    (rows, width), (batch, head, i, _) = out.shape, out.index
    length = min((i + 1) * rows, k.shape[2]) if causal else k.shape[2]
    unmasked = min(i * rows, length) if causal else length
    scale = np.float32(math.log2(math.e) / math.sqrt(q.shape[3]))
    queries = q.load_like(out)
    peak, total, sums = tile.full((rows, 1), -math.inf), tile.zeros((rows, 1)), tile.zeros(out.shape)
    for j in range(tile.count(length, keys)):
        scores = tile.mma(queries, k.load((keys, width), (batch, head, j, 0)).T)
        if (j + 1) * keys > unmasked:
            last = np.minimum(i * rows + tile.arange(rows)[:, None], length - 1) if causal else length - 1
            scores = np.where(tile.arange(keys) <= last - j * keys, scores, -math.inf)
        higher = np.maximum(peak, scores.max(axis=1, keepdims=True) * scale)
        weights, fade = np.exp2(scores * scale - higher), np.exp2(peak - higher)
        peak, total = higher, total * fade + weights.sum(axis=1, keepdims=True)
        sums = tile.mma(weights.astype(v.dtype), v.load((keys, width), (batch, head, j, 0)), sums * fade)
    out.store((sums * (1 / total)).astype(out.dtype))
