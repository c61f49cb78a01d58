"""Heat spreads through a plate with one hot edge: a five-point stencil, from one array into another."""

import numpy as np
from placement import PLACE, fetch, put

from cuda.jit import Disjoint, kernel, thread

STEPS = 100


@kernel
def relax(heat, out: Disjoint):
    i, j = thread.index()
    if 0 < i < out.shape[0] - 1 and 0 < j < out.shape[1] - 1:
        out[i, j] = 0.25 * (heat[i - 1, j] + heat[i + 1, j] + heat[i, j - 1] + heat[i, j + 1])


plate = np.zeros((200, 300), np.float32)
plate[0] = 100
now, later = put(plate), put(plate)
for _ in range(STEPS):
    relax(now, later)  # relax(now, now) would race, and is refused.
    now, later = later, now
    plate[1:-1, 1:-1] = 0.25 * (plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:])

np.testing.assert_array_equal(fetch(now), plate)
print(f"{STEPS} steps on {PLACE} match NumPy bit for bit")
