"""Stages in Rust, CUDA C++ and Python call each other's functions, on one buffer, in one graph."""

import math

import numpy as np
from building import crate_of, gpu_for

from cuda import compute
from cuda.compute.op import RawOp
from cuda.core import Array, LaunchConfig, Program, ProgramOptions, launch
from cuda.jit import Disjoint, kernel, rust, thread

LENGTH, PITCH = 1 << 16, 40.0
OSCILLATOR = 'extern "C" __device__ float oscillator(float turns) { return sinpif(2 * turns); }'
DISTORT = """
extern "C" __global__ void distort(float* signal) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    signal[i] = rust_saturate(signal[i], 3.0f);
}
"""


def envelope(time):
    return math.exp(-4 * time) * min(50 * time, 1)


module = crate_of(__file__, link=[OSCILLATOR, rust.export(envelope, "envelope", np.float32, [np.float32])])
synthesise, saturate = module.kernel("synthesise"), module.function("saturate")
louder, soften = RawOp(**module.function("louder").operator()), saturate.extern()


@kernel
def normalise(peak, signal: Disjoint):
    i = thread.index()
    if i in signal:
        signal[i] = soften(signal[i] / peak[0], 0.5)


def compile_distort(arch):
    return Program(saturate.cpp + DISTORT, "c++", ProgramOptions(arch=arch)).compile("cubin")


compile_distort("sm_90")  # None of the three compilers needs a GPU.
normalise.compile(np.ones(1, np.float32), np.ones(1, np.float32), arch="sm_90")
device = gpu_for(__file__, module)
distort, stream = compile_distort(f"sm_{device.arch}").get_kernel("distort"), device.create_stream()
signal, peak = (Array.from_numpy(np.zeros(count, np.float32), stream=stream) for count in (LENGTH, 1))

builder, silence = device.create_graph_builder().begin_building(), np.zeros(1, np.float32)
synthesise[None, None, builder](PITCH, signal)
launch(builder, LaunchConfig(grid=LENGTH // 256, block=256), distort, signal)
compute.reduce_into(d_in=signal, d_out=peak, op=louder, num_items=LENGTH, h_init=silence, stream=builder)
normalise[None, None, builder](peak, signal)
builder.end_building().complete().launch(stream)
stream.sync()

time = np.arange(LENGTH) / LENGTH
distorted = np.tanh(3 * np.exp(-4 * time) * np.minimum(50 * time, 1) * np.sin(2 * np.pi * PITCH * time)) / 3
np.testing.assert_allclose(signal.to_numpy(), 2 * np.tanh(distorted / abs(distorted).max() / 2), atol=1e-4)
print(f"Four stages in three languages, in one graph on {device.name}, match NumPy")
