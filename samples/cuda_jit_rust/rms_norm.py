"""A tile kernel: each block has exclusive access to one row of the output."""

import numpy as np
from building import crate_of, gpu_for

from cuda.core import Array

module = crate_of(__file__)
rms_norm = module.kernel("rms_norm", T=np.float32, ITEMS=8)  # Rows of up to 128 * 8 items.
device = gpu_for(__file__, module)

random = np.random.default_rng(0)
x, gains = random.standard_normal((300, 1000), np.float32), random.random(1000, np.float32)
z = Array.from_numpy(np.empty_like(x))

rms_norm(z, Array.from_numpy(x), Array.from_numpy(gains))

expected = x * gains / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6)
np.testing.assert_allclose(z.to_numpy(), expected, rtol=1e-5)
print(f"{len(x)} normalised rows on {device.name} match NumPy")
