"""y = a * x + y: compile a kernel, launch it on arrays, and read the result."""

import numpy as np

from cuda.core import Array, Device, LaunchConfig, Program, launch

SOURCE = """
template <class T>
__global__ void saxpy(T a, const T* x, T* y, size_t n) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""

device = Device()
device.set_current()
stream = device.create_stream()
code = Program(SOURCE, "c++").compile("cubin", name_expressions=["saxpy<float>"])

n, block = 1_000_000, 256
host_x, host_y = np.random.default_rng(0).random((2, n), np.float32)
x, y = Array.from_numpy(host_x, stream=stream), Array.from_numpy(host_y, stream=stream)

# The numbers take the sizes of the kernel's parameters: a float and a size_t.
launch(stream, LaunchConfig(grid=-(-n // block), block=block), code.get_kernel("saxpy<float>"), 2.0, x, y, n)

np.testing.assert_allclose(y.to_numpy(), 2 * host_x + host_y, rtol=1e-6)
print(f"saxpy of {n} items on {device.name} matches NumPy")
