"""Python kernels beside the same kernels in CUDA C++. Prints {kernel: {"c++", "checked", "unchecked": ms}}.

The C++ has 32-bit indices and restricted pointers, and is compiled by the same NVRTC with its defaults.
"""

import functools
import json
import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch
from cuda.jit import Disjoint, Mutable, block, kernel, shared, thread

SIDE, TILE, ROWS, ROUNDS, CALLS = 16384, 32, 8, 15, 5
SHAPES = {"": (SIDE, SIDE), " of 10,007 x 15,013": (10_007, 15_013), " of 3,001 x 4,999": (3001, 4999)}
SOURCE = """
extern "C" __global__ void saxpy(float a, const float* __restrict__ x, float* __restrict__ y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

extern "C" __global__ void stencil(const float* __restrict__ x, float* __restrict__ out,
        int height, int width) {
    int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (0 < i && i < height - 1 && 0 < j && j < width - 1)
        out[i * width + j] = 0.25f * (x[(i - 1) * width + j] + x[(i + 1) * width + j] +
                                      x[i * width + j - 1] + x[i * width + j + 1]);
}

extern "C" __global__ void transpose(const float* __restrict__ x, float* __restrict__ out,
        int height, int width) {
    __shared__ float tile[32][33];
    int top = blockIdx.y * 32, left = blockIdx.x * 32;
    for (int k = 0; k < 32; k += 8) {
        int row = top + threadIdx.y + k, column = left + threadIdx.x;
        if (row < height && column < width) tile[threadIdx.y + k][threadIdx.x] = x[row * width + column];
    }
    __syncthreads();
    for (int k = 0; k < 32; k += 8) {
        int row = left + threadIdx.y + k, column = top + threadIdx.x;
        if (row < width && column < height) out[row * height + column] = tile[threadIdx.x][threadIdx.y + k];
    }
}
"""


def saxpy(a, x, y: Disjoint):
    i = thread.index()
    if i in y:
        y[i] += a * x[i]


def stencil(x, out: Disjoint):
    i, j = thread.index()
    if 0 < i < x.shape[0] - 1 and 0 < j < x.shape[1] - 1:
        out[i, j] = 0.25 * (x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1])


def transpose(x, out: Mutable):
    tile = shared.empty((TILE, TILE + 1), x.dtype)
    height, width = x.shape
    top, left = block.y * TILE, block.x * TILE
    for k in range(0, TILE, block.dim.y):
        row, column = top + thread.y + k, left + thread.x
        if row < height and column < width:
            tile[thread.y + k, thread.x] = x[row, column]
    block.sync()
    for k in range(0, TILE, block.dim.y):
        row, column = left + thread.y + k, top + thread.x
        if row < width and column < height:
            out[row, column] = tile[thread.x, thread.y + k]


Runs = dict[str, Callable[[], None]]


class Contest:
    """Times kernels that read `x` and write `out`."""

    def __init__(self) -> None:
        import torch

        self.device = Device()
        self.device.set_current()
        self.x, self.start = torch.rand(2, SIDE, SIDE, device="cuda")
        self.out = torch.empty_like(self.x)

    def compare(self, runs: Runs, is_right: Callable[[], bool]) -> dict[str, float]:
        stream = self.device.default_stream
        for name, run in runs.items():
            self.out.copy_(self.start)
            run()
            assert is_right(), f"{name} of {list(runs)} is wrong"
        times: dict[str, list[float]] = {name: [] for name in runs}
        for name, run in [*runs.items()] * ROUNDS:
            run()  # The GPU is busy while the timed calls are queued.
            before = stream.record(options={"timing_enabled": True})
            for _ in range(CALLS):
                run()
            (after := stream.record(options={"timing_enabled": True})).sync()
            times[name].append((after - before) / CALLS)
        return {name: round(statistics.median(samples), 5) for name, samples in times.items()}

    def beside_cpp(self, kernel_of: Callable[[str, bool], Any]) -> dict[str, dict[str, float]]:
        """`kernel_of(name, checked)` gives the kernel to set beside the C++ of that name."""
        code = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{self.device.arch}")).compile("cubin")
        results = {}
        for suffix, shape in SHAPES.items():
            for name, (grid, threads, arguments, sizes, expected) in self._cases(*shape).items():
                config = LaunchConfig(grid=grid, block=threads)
                peer = (self.device.default_stream, config, code.get_kernel(name))
                runs: Runs = {
                    "c++": functools.partial(launch, *peer, *arguments, *sizes),
                    "checked": functools.partial(kernel_of(name, True)[grid, threads], *arguments),
                    "unchecked": functools.partial(kernel_of(name, False)[grid, threads], *arguments),
                }
                results[name + suffix] = self.compare(runs, functools.partial(arguments[-1].equal, expected))
        return results

    def _cases(self, height: int, width: int) -> dict[str, tuple[Any, ...]]:
        """Each kernel's grid, block and arguments, the sizes that C++ also takes, and the right output."""
        shape, count = (height, width), height * width
        x, start, out = (each.view(-1)[:count].view(shape) for each in (self.x, self.start, self.out))
        relaxed, flat = start.clone(), (np.float32(2), x.view(-1), out.view(-1))
        relaxed[1:-1, 1:-1] = 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])
        across, threads = math.ceil(width / TILE), (TILE, ROWS)
        return {
            "saxpy": (math.ceil(count / 256), 256, flat, (count,), (start + 2 * x).view(-1)),
            "stencil": ((across, math.ceil(height / ROWS)), threads, (x, out), shape, relaxed),
            "transpose": ((across, math.ceil(height / TILE)), threads, (x, out.view(x.T.shape)), shape, x.T),
        }


if __name__ == "__main__":
    functions = {function.__name__: function for function in (saxpy, stencil, transpose)}
    print(json.dumps(Contest().beside_cpp(lambda name, checked: kernel(checked=checked)(functions[name]))))
