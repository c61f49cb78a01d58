"""A process gives up the GPU and takes it back, with its memory intact."""

import os

import numpy as np

from cuda.core import Array, checkpoint

values = Array.from_numpy(np.arange(1000))

process = checkpoint.Process(os.getpid())
process.lock()
process.checkpoint()
print(f"The process is {process.state}")  # Another could now have the whole GPU, or CRIU could save this one.
process.restore()
process.unlock()

print(f"The process is {process.state}, and its values still sum to {values.to_numpy().sum()}")
