"""A histogram with too many bins for one block's shared memory, spread over the blocks of a cluster.

On a GPU it needs sm_90 or later.
"""

import numpy as np
from placement import PLACE, fetch, put

from cuda.jit import Mutable, ReadOnly, atomic, block, cluster, kernel, shared, thread

BINS, BLOCKS = 65536, 4


@kernel(cluster=BLOCKS)
def histogram(samples: ReadOnly[np.uint16], counts: Mutable[np.uint32]):
    own = shared.empty(BINS // cluster.size, np.uint32)
    for k in range(thread.x, len(own), block.size):
        own[k] = 0
    cluster.sync()

    for i in thread.indices(len(samples)):
        owner, k = divmod(samples[i], len(own))
        atomic.add(cluster.map(own, owner), k, 1, scope="cluster")
    cluster.sync()

    for k in range(thread.x, len(own), block.size):
        if own[k]:
            atomic.add(counts, cluster.block_rank * len(own) + k, own[k])


samples = np.random.default_rng(0).normal(BINS / 2, BINS / 8, 1 << 20).clip(0, BINS - 1).astype(np.uint16)
counts = put(np.zeros(BINS, np.uint32))

histogram[16, 512](put(samples), counts)  # The grid counts clusters.

np.testing.assert_array_equal(fetch(counts), np.bincount(samples, minlength=BINS))
print(f"{len(samples)} samples in {BINS} bins on {PLACE} match NumPy")
