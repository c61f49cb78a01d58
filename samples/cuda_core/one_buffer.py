"""One buffer, on one stream, goes through Numba, cuda.compute, nvmath-python and PyTorch with no copy.

Needs numba-cuda, nvmath-python and PyTorch.
"""

import numpy as np

np.row_stack = np.vstack  # numba-cuda 0.30 predates NumPy 2.5.

import nvmath  # noqa: E402
import torch  # noqa: E402
from numba import cuda as numba_cuda  # noqa: E402

from cuda import compute  # noqa: E402
from cuda.core import Array, Device  # noqa: E402

N = 1 << 16


@numba_cuda.jit
def sawtooth(values):
    i = numba_cuda.grid(1)
    values[i] = i % 8


def centred(value):
    return value - 3.5


device = Device()
device.set_current()
stream = device.create_stream()
signal = Array(device.allocate(8 * N, stream=stream), N, np.complex64)
parts = signal.view(np.float32)  # real and imaginary, in turn

sawtooth[2 * N // 256, 256, stream](parts)
compute.unary_transform(d_in=parts, d_out=parts, op=centred, num_items=2 * N, stream=stream)
with torch.cuda.stream(torch.cuda.ExternalStream(int(stream.handle))):
    tensor = torch.from_dlpack(signal)
    spectrum = nvmath.fft.fft(tensor, options={"inplace": True}, stream=int(stream.handle))
    spectrum /= N

assert spectrum.data_ptr() == signal.buffer.handle
expected = np.fft.fft((np.arange(2 * N) % 8 - 3.5).view(np.complex128)) / N
np.testing.assert_allclose(signal.to_numpy(), expected, atol=1e-4)
print("Four libraries worked on one buffer, and the spectrum matches NumPy's")
