"""Kernels in cuTile's language, as its users write them. They run under Keel's cuda.tile and NVIDIA's."""

import math

import cuda.tile as ct

Int, ZERO = ct.Constant[int], ct.PaddingMode.ZERO
LOG2_E = math.log2(math.e)
BAND = 8  # Blocks that start together cover this many rows of tiles, so that they share operands in L2.


def add(out, x, y, size: Int):
    where = (ct.bid(0),)
    ct.store(out, where, ct.load(x, where, (size,)) + ct.load(y, where, (size,)))


def transpose(out, x, rows: Int, columns: Int):
    i, j = ct.bid(0), ct.bid(1)
    ct.store(out, (j, i), ct.transpose(ct.load(x, (i, j), (rows, columns))))


def softmax(out, x, width: Int):
    where = ct.bid(0), 0
    row = ct.load(x, where, (1, width), padding_mode=ct.PaddingMode.NEG_INF).astype(ct.float32)
    weights = ct.exp(row - ct.max(row, axis=1, keepdims=True))
    ct.store(out, where, (weights * (1 / ct.sum(weights, axis=1, keepdims=True))).astype(out.dtype))


def rms_norm(out, x, gain, step: Int):
    i, steps, squares = ct.bid(0), ct.num_tiles(x, 1, (1, step)), ct.zeros((1, step), ct.float32)
    for j in range(steps):
        part = ct.load(x, (i, j), (1, step), padding_mode=ZERO).astype(ct.float32)
        squares += part * part
    scale = ct.rsqrt(ct.sum(squares) / x.shape[1] + 1e-6)
    for j in range(steps):
        part = ct.load(x, (i, j), (1, step)).astype(ct.float32) * ct.load(gain, (j,), (step,))
        ct.store(out, (i, j), (part * scale).astype(out.dtype))


def embed(out, table, tokens, rows: Int, columns: Int):
    i, j = ct.bid(0), ct.bid(1)
    features = j * columns + ct.arange(columns, dtype=ct.int32)
    ct.store(out, (i, j), ct.gather(table, (ct.load(tokens, (i,), (rows,))[:, None], features[None, :])))


def matmul(out, a, b, rows: Int, columns: Int, depth: Int):
    down, across = ct.cdiv(out.shape[0], rows), ct.cdiv(out.shape[1], columns)
    top, place = ct.bid(0) // (BAND * across) * BAND, ct.bid(0) % (BAND * across)
    height = min(down - top, BAND)
    i, j, sums = top + place % height, place // height, ct.zeros((rows, columns), ct.float32)
    for k in range(ct.num_tiles(a, 1, (rows, depth))):
        left = ct.load(a, (i, k), (rows, depth), padding_mode=ZERO)
        sums = ct.mma(left, ct.load(b, (k, j), (depth, columns), padding_mode=ZERO), sums)
    ct.store(out, (i, j), sums.astype(out.dtype))


def attention(out, q, k, v, rows: Int, keys: Int, width: Int, causal: ct.Constant[bool]):
    """The arrays are (head, position, feature), with a whole number of tiles of keys."""
    i, head, scale = ct.bid(0), ct.bid(1), LOG2_E * ct.rsqrt(ct.float32(width))
    queries = ct.load(q, (head, i, 0), (1, rows, width)).reshape((rows, width))
    peak, total = ct.full((rows, 1), -math.inf, ct.float32), ct.zeros((rows, 1), ct.float32)
    sums = ct.zeros((rows, width), ct.float32)
    for j in range(ct.cdiv((i + 1) * rows if causal else k.shape[1], keys)):
        turned = ct.load(k, (head, 0, j), (1, width, keys), order=(0, 2, 1)).reshape((width, keys))
        scores = ct.mma(queries, turned, ct.zeros((rows, keys), ct.float32))
        if causal and (j + 1) * keys > i * rows:
            asking = i * rows + ct.arange(rows, dtype=ct.int32)[:, None]
            scores = ct.where(
                j * keys + ct.arange(keys, dtype=ct.int32)[None, :] <= asking, scores, -math.inf
            )
        higher = ct.maximum(peak, ct.max(scores, axis=1, keepdims=True) * scale)
        weights = ct.exp2(scores * scale - higher, flush_to_zero=True)
        fade = ct.exp2(peak - higher, flush_to_zero=True)
        peak, total = higher, total * fade + ct.sum(weights, axis=1, keepdims=True)
        values = ct.load(v, (head, j, 0), (1, keys, width)).reshape((keys, width))
        sums = ct.mma(weights.astype(v.dtype), values, sums * fade)
    ct.store(out, (head, i, 0), (sums * (1 / total)).astype(out.dtype).reshape((1, rows, width)))
