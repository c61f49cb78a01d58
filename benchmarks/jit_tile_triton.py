"""The Triton kernels that jit_tile.py measures."""

import triton
import triton.language as tl


@triton.jit
def add(z, x, y, count, SIZE: tl.constexpr):
    at = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    tl.store(z + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


@triton.jit
def softmax(out, x, width, SIZE: tl.constexpr):
    start, columns = tl.program_id(0) * width, tl.arange(0, SIZE)
    row = tl.load(x + start + columns, columns < width, -float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + start + columns, weights * (1 / tl.sum(weights, 0)), columns < width)


@triton.jit
def rms_norm(out, x, gain, epsilon, width, SIZE: tl.constexpr):
    start, columns = tl.program_id(0) * width, tl.arange(0, SIZE)
    row = tl.load(x + start + columns, columns < width, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row, 0) / width + epsilon)
    tl.store(out + start + columns, row * scale * tl.load(gain + columns, columns < width), columns < width)
