"""A histogram in the shared memory of a cluster of blocks. Needs sm_90."""

import numpy as np
from building import crate_of, gpu_for

from cuda.core import Array

module = crate_of(__file__)
histogram = module.kernel("histogram")
device = gpu_for(__file__, module)

samples = np.random.default_rng(0).integers(0, 2**16, 2**20, np.uint16)
counts = Array.from_numpy(np.zeros(2**16, np.uint32))

histogram[4, 512](Array.from_numpy(samples), counts)  # Four clusters.

np.testing.assert_array_equal(counts.to_numpy(), np.bincount(samples, minlength=2**16))
print(f"{samples.size} samples in 65536 bins on {device.name} match NumPy")
