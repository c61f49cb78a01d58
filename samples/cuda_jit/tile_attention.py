"""Fused attention. A block keeps its queries, walks over the keys, and rescales its sums as the softmax's
peak rises, so the scores never reach memory. Arrays are (batch, head, position, feature), with any strides.
Several heads of queries may share one of keys and values."""

import math

import numpy as np
from placement import PLACE, fetch, put

from cuda import jit
from cuda.jit import tile


def attend(out, q, k, v, keys, causal):
    """A piece of the result, and the base-2 logarithm of each row's sum of weights."""
    (rows, width), (batch, head, i, _) = out.shape, out.index
    assert q.shape[3] <= width, "a piece must hold all the features"
    shared = head // (q.shape[1] // k.shape[1])
    length = min((i + 1) * rows, k.shape[2]) if causal else k.shape[2]
    unmasked = min(i * rows, length) if causal else length
    scale = np.float32(math.log2(math.e) / math.sqrt(q.shape[3]))
    queries = q.load_like(out)
    peak, total, sums = tile.full((rows, 1), -math.inf), tile.zeros((rows, 1)), tile.zeros(out.shape)
    for j in range(tile.count(length, keys)):
        scores = queries @ k.load((keys, width), (batch, shared, j, 0)).T
        if (j + 1) * keys > unmasked:
            last = np.minimum(i * rows + tile.arange(rows)[:, None], length - 1) if causal else length - 1
            scores = np.where(tile.arange(keys) <= last - j * keys, scores, -math.inf)
        higher = np.maximum(peak, scores.max(axis=1, keepdims=True) * scale)
        weights, fade = np.exp2(scores * scale - higher), np.exp2(peak - higher)
        peak, total = higher, total * fade + weights.sum(axis=1, keepdims=True)
        sums = tile.mma(weights.astype(v.dtype), v.load((keys, width), (batch, shared, j, 0)), sums * fade)
    return (sums * (1 / total)).astype(out.dtype), peak + np.log2(total)


@tile.kernel(fastmath=True)
def attention(out, q, k, v, keys, causal):
    out.store(attend(out, q, k, v, keys, causal)[0])


if __name__ == "__main__":
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((2, heads, 300, 64)).astype(np.float16) for heads in (2, 1, 1))
    out = put(np.empty_like(q))

    for causal in (False, True):
        attention(
            tile.partition(out, (128, 64)), put(q), put(k), put(v), jit.constant(64), jit.constant(causal)
        )

        weights = np.exp(q.astype(float) @ k.swapaxes(2, 3) / 8)
        weights = np.tril(weights) if causal else weights
        np.testing.assert_allclose(fetch(out), weights / weights.sum(axis=3, keepdims=True) @ v, atol=3e-3)

    print(f"Full and causal attention over 300 positions on {PLACE} match NumPy")
