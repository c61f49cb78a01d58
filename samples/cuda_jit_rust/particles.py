"""Structs as a kernel's parameter and as an array's items. Their dtypes come from the Rust."""

import numpy as np
from building import crate_of, gpu_for

from cuda.core import Array

module = crate_of(__file__)
fall = module.kernel("fall")
device = gpu_for(__file__, module)

world = np.array((0.01, 0.8, 100), fall.dtypes["world"])[()]
start = np.zeros(10_000, fall.dtypes["particles"])
start["height"] = np.random.default_rng(0).uniform(1, 10, start.size)
particles, bounces = Array.from_numpy(start), Array.from_numpy(np.zeros(1, np.uint32))

fall(world, particles, bounces)

height, speed, count = start["height"], start["speed"], 0
for _ in range(world["steps"]):
    speed = speed - world["gravity"]
    height = height + speed
    hit = height < 0
    height, speed = np.where(hit, 0, height), np.where(hit, -speed * world["restitution"], speed)
    count += hit.sum()
np.testing.assert_array_equal(particles.to_numpy()["height"], height)
assert bounces.to_numpy()[0] == count
print(f"{count} bounces on {device.name} match NumPy")
