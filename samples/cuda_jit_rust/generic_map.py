"""One generic kernel, with two closures. What a closure captures is passed at each call."""

import numpy as np
from building import crate_of, gpu_for

from cuda.core import Array
from cuda.jit import rust

module = crate_of(__file__)
squash = module.kernel("map", T="f32", R="f32", f=rust.closure("|v| (v * gain).tanh()", gain="f32"))
look_up = module.kernel("map", T="u8", R="f32", f=rust.closure("|v| table[v as usize]", table="Slice<f32>"))
device = gpu_for(__file__, module)

random = np.random.default_rng(0)
codes, table = random.integers(0, 256, 150_000, np.uint8), random.standard_normal(256, np.float32)
x, out = (Array.from_numpy(np.empty(codes.size, np.float32)) for _ in range(2))

look_up(Array.from_numpy(table), Array.from_numpy(codes), x)
for gain in (0.5, 2.0):
    squash(gain, x, out)
    np.testing.assert_allclose(out.to_numpy(), np.tanh(table[codes] * gain), atol=1e-6)
print(f"Two closures mapped over {codes.size} items on {device.name} match NumPy")
