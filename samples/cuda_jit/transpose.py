"""A matrix transpose through shared memory, so that both its reads and its writes are coalesced."""

import numpy as np
from placement import PLACE, fetch, put

from cuda.jit import Mutable, block, kernel, shared, thread

TILE, ROWS = 32, 8


@kernel
def transpose(x, out: Mutable):
    tile = shared.empty((TILE, TILE + 1), x.dtype)  # The extra column spreads a column over all the banks.
    top, left = block.y * TILE, block.x * TILE
    for k in range(0, TILE, block.dim.y):
        row, column = top + thread.y + k, left + thread.x
        if row < x.shape[0] and column < x.shape[1]:
            tile[thread.y + k, thread.x] = x[row, column]
    block.sync()
    for k in range(0, TILE, block.dim.y):
        row, column = left + thread.y + k, top + thread.x
        if row < out.shape[0] and column < out.shape[1]:
            out[row, column] = tile[thread.x, thread.y + k]


height, width = 1000, 750
x = np.random.default_rng(0).random((height, width), np.float32)
out = put(np.empty((width, height), np.float32))

transpose[(-(-width // TILE), -(-height // TILE)), (TILE, ROWS)](put(x), out)

np.testing.assert_array_equal(fetch(out), x.T)
print(transpose.compile(x, np.empty_like(x), arch="sm_90", block=(TILE, ROWS)))
print(f"The transpose of {height} by {width} items on {PLACE} matches NumPy")
