"""Attention for decoding: one new position for each sequence, whose keys and values lie in pages of a shared
cache, (page, head, position, feature). A table gives each sequence's pages. Long sequences are cut into
parts, so that there are enough blocks, and a second kernel merges those.
"""

import math

import numpy as np
import torch
from placement import PLACE, TORCH_DEVICE

from cuda import jit
from cuda.jit import tile


@tile.kernel(fastmath=True, stages=2)
def attend_to_part(parts, logs, q, k, v, table, lengths, page, keys):
    """A block takes all the heads of queries that share one head of keys, as the rows of its products."""
    (rows, width), (sequence, head, part, _, _) = parts.shape, parts.index
    length, scale = lengths[sequence], np.float32(math.log2(math.e) / math.sqrt(q.shape[3]))
    steps = tile.count(length, keys)
    share = (steps + logs.array_shape[2] - 1) // logs.array_shape[2]
    queries = q.load((rows, width), (sequence, head, 0, 0))
    peak, total, sums = tile.full((rows, 1), -math.inf), tile.zeros((rows, 1)), tile.zeros(parts.shape)
    for j in range(part * share, min((part + 1) * share, steps)):
        at = j * keys + tile.arange(keys)[:, None]
        where = table.gather((sequence, at // page)), head, at % page, tile.arange(width)
        scores = queries @ k.gather(where, at < length).T
        scores = np.where(j * keys + tile.arange(keys) < length, scores * scale, -math.inf)
        higher = np.maximum(peak, scores.max(axis=1, keepdims=True))
        weights, fade = np.exp2(scores - higher), np.exp2(peak - higher)
        peak, total = higher, total * fade + weights.sum(axis=1, keepdims=True)
        sums = tile.mma(weights.astype(v.dtype), v.gather(where, at < length), sums * fade)
    parts.store(sums * np.where(total > 0, 1 / total, 0))
    logs.store((peak + np.log2(total)).reshape(logs.shape))


@tile.kernel(fastmath=True)
def merge_parts(out, parts, logs, most):
    (_, width), (sequence, head, row, _) = out.shape, out.index
    log = logs.load((most, 1), (sequence, head, 0, row), fill=-math.inf)
    weights = np.exp2(log - log.max())
    values = parts.load((most, 1, width), (sequence, head, 0, row, 0)).reshape(most, width)
    out.store(((weights * values).sum(axis=0) / weights.sum()).astype(out.dtype))


def paged_attention(q, k, v, table, lengths, count=4, keys=64):
    """`q` and the result are (sequence, head, feature). `count` is the number of parts, a power of two."""
    grouped = q.unflatten(1, (k.shape[1], -1))
    *outer, group, width = grouped.shape
    out, rows = torch.empty_like(grouped), max(16, 1 << (group - 1).bit_length())
    parts = q.new_empty(*outer, count, group, width, dtype=torch.float32)
    logs = q.new_empty(parts.shape[:-1], dtype=torch.float32)
    outputs = tile.partition(parts, (rows, width)), tile.partition(logs, rows)
    attend_to_part(*outputs, grouped, k, v, table, lengths, jit.constant(k.shape[2]), jit.constant(keys))
    merge_parts(tile.partition(out, (1, width)), parts, logs, jit.constant(count))
    return out.flatten(1, 2)


def reference(q, k, v, table, lengths):
    keys, values = (each[table].transpose(1, 2).flatten(2, 3).float() for each in (k, v))
    seen = torch.arange(keys.shape[2], device=q.device) < lengths[:, None, None, None]
    grouped = q.unflatten(1, (k.shape[1], -1)).float()
    return torch.nn.functional.scaled_dot_product_attention(grouped, keys, values, seen).flatten(1, 2)


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.device(TORCH_DEVICE):
        q, (k, v) = torch.randn(3, 8, 64).half(), torch.randn(2, 60, 2, 16, 64).half()
        table, lengths = torch.randperm(60).int().view(3, 20), torch.tensor([1, 317, 100]).int()
    out = paged_attention(q, k, v, table, lengths)
    torch.testing.assert_close(out.float(), reference(q, k, v, table, lengths), rtol=1e-2, atol=2e-3)
    print(f"Paged attention for 3 sequences on {PLACE} matches PyTorch")
