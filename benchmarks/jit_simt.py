"""Python kernels beside the same kernels in CUDA C++. Prints {kernel: {"c++", "checked", "unchecked": ms}}.

The C++ has 32-bit indices and restricted pointers, and is compiled by the same NVRTC with its defaults.
"""

import json
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch
from cuda.jit import Disjoint, Mutable, block, kernel, shared, thread

SIDE, TILE, ROWS, ROUNDS, CALLS = 16384, 32, 8, 15, 5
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


def main() -> None:
    import torch

    device = Device()
    device.set_current()
    stream = device.default_stream
    code = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin")
    x, start = torch.rand(2, SIDE, SIDE, device="cuda")
    out = torch.empty_like(x)
    relaxed = start.clone()
    relaxed[1:-1, 1:-1] = 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])
    flat, square, tiles = (np.float32(2), x.view(-1), out.view(-1)), (x, out), SIDE // TILE
    cases = {
        saxpy: (SIDE**2 // 256, 256, flat, (SIDE**2,), start + 2 * x),
        stencil: ((tiles, SIDE // ROWS), (TILE, ROWS), square, (SIDE, SIDE), relaxed),
        transpose: ((tiles, tiles), (TILE, ROWS), square, (SIDE, SIDE), x.T),
    }

    def measure(
        function: Any, grid: Any, threads: Any, arguments: Any, sizes: Any, expected: Any
    ) -> dict[str, float]:
        config, peer = LaunchConfig(grid=grid, block=threads), code.get_kernel(function.__name__)
        runs: dict[str, Callable[..., None]] = {
            "c++": lambda *given: launch(stream, config, peer, *given, *sizes),
            "checked": kernel(function)[grid, threads],
            "unchecked": kernel(checked=False)(function)[grid, threads],
        }
        times: dict[str, list[float]] = {name: [] for name in runs}
        for name, run in runs.items():
            out.copy_(start)
            run(*arguments)
            assert torch.equal(out, expected), f"{function.__name__}, {name}, is wrong"
        for name, run in [*runs.items()] * ROUNDS:
            run(*arguments)  # The GPU is busy while the timed calls are queued.
            before = stream.record(options={"timing_enabled": True})
            for _ in range(CALLS):
                run(*arguments)
            after = stream.record(options={"timing_enabled": True})
            after.sync()
            times[name].append((after - before) / CALLS)
        return {name: round(statistics.median(samples), 4) for name, samples in times.items()}

    print(json.dumps({function.__name__: measure(function, *case) for function, case in cases.items()}))


if __name__ == "__main__":
    main()
