"""The kernels that a scientist ports first, with bounds checks on. Prints {row: {"keel", "peer": ms}}.

The peer is the same kernel in CUDA C++, compiled by the same NVRTC with its defaults, and for the stencil
Keel's own run on C-ordered arrays.
"""

import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from jit_simt import Contest, stencil

from cuda.core import LaunchConfig, Program, ProgramOptions, launch
from cuda.jit import Disjoint, Mutable, block, kernel, local, random, rsqrt, shared, thread
from cuda.pathfinder import find_nvidia_header_directory

SIDE, BODIES, PATHS, DRAWS, THREADS = 4096, 1 << 17, 1 << 20, 256, 256
SOURCE = """
#include <curand_kernel.h>

extern "C" __global__ __launch_bounds__(256) void product(const float* __restrict__ a,
        const float* __restrict__ b, float* __restrict__ c, int n) {
    __shared__ float left[8][128], right[8][128];
    float total[8][8] = {}, column[8], row[8];
    int t = threadIdx.x, top = 128 * blockIdx.y, side = 128 * blockIdx.x;
    for (int start = 0; start < n; start += 8) {
        for (int q = 0; q < 4; q++) {
            left[t % 8][t / 8 + 32 * q] = a[(top + t / 8 + 32 * q) * n + start + t % 8];
            right[t / 128 + 2 * q][t % 128] = b[(start + t / 128 + 2 * q) * n + side + t % 128];
        }
        __syncthreads();
        for (int k = 0; k < 8; k++) {
            for (int i = 0; i < 8; i++)
                column[i] = left[k][t / 16 * 8 + i], row[i] = right[k][t % 16 * 8 + i];
            for (int i = 0; i < 8; i++) for (int j = 0; j < 8; j++) total[i][j] += column[i] * row[j];
        }
        __syncthreads();
    }
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) c[(top + t / 16 * 8 + i) * n + side + t % 16 * 8 + j] = total[i][j];
}

extern "C" __global__ void nbody(const float4* __restrict__ bodies, float* __restrict__ out, int n) {
    __shared__ float4 near[256];
    int i = blockIdx.x * 256 + threadIdx.x;
    float4 own = bodies[i];
    float ax = 0, ay = 0, az = 0;
    for (int start = 0; start < n; start += 256) {
        near[threadIdx.x] = bodies[start + threadIdx.x];
        __syncthreads();
        for (int k = 0; k < 256; k++) {
            float dx = near[k].x - own.x, dy = near[k].y - own.y, dz = near[k].z - own.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            float force = near[k].w * inverse * inverse * inverse;
            ax += force * dx, ay += force * dy, az += force * dz;
        }
        __syncthreads();
    }
    out[3 * i] = ax, out[3 * i + 1] = ay, out[3 * i + 2] = az;
}

extern "C" __global__ void uniforms(unsigned long long seed, float* __restrict__ out, int draws) {
    int i = blockIdx.x * 256 + threadIdx.x;
    curandStatePhilox4_32_10_t state;
    curand_init(seed, i, 0, &state);
    float total = 0;
    for (int step = 0; step < draws; step++) {
        float4 u = curand_uniform4(&state);
        total += u.x * u.y + u.z * u.w;
    }
    out[i] = total;
}

extern "C" __global__ void normals(unsigned long long seed, float* __restrict__ out, int draws) {
    int i = blockIdx.x * 256 + threadIdx.x;
    curandStatePhilox4_32_10_t state;
    curand_init(seed, i, 0, &state);
    float total = 0;
    for (int step = 0; step < draws; step++) {
        float4 z = curand_normal4(&state);
        total += z.x * z.x + z.y * z.y + z.z * z.z + z.w * z.w;
    }
    out[i] = total;
}
"""


@kernel(fma=True)
def product(a, b, c: Mutable):
    left, right = shared.empty((8, 128), np.float32), shared.empty((8, 128), np.float32)
    total, column, row = (
        local.zeros((8, 8), np.float32),
        local.zeros(8, np.float32),
        local.zeros(8, np.float32),
    )
    t, top, side = thread.x, 128 * block.y, 128 * block.x
    for start in range(0, a.shape[1], 8):
        for q in range(4):
            left[t % 8, t // 8 + 32 * q] = a[top + t // 8 + 32 * q, start + t % 8]
            right[t // 128 + 2 * q, t % 128] = b[start + t // 128 + 2 * q, side + t % 128]
        block.sync()
        for k in range(8):
            for i in range(8):
                column[i], row[i] = left[k, t // 16 * 8 + i], right[k, t % 16 * 8 + i]
            for i in range(8):
                for j in range(8):
                    total[i, j] += column[i] * row[j]
        block.sync()
    for i in range(8):
        for j in range(8):
            c[top + t // 16 * 8 + i, side + t % 16 * 8 + j] = total[i, j]


@kernel(fma=True)
def nbody(bodies, out: Disjoint):
    near, i = shared.empty((THREADS, 4), np.float32), thread.index(1)
    x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
    ax = ay = az = np.float32(0)
    for start in range(0, len(bodies), THREADS):
        for part in range(4):
            near[thread.x, part] = bodies[start + thread.x, part]
        block.sync()
        for k in range(THREADS):
            dx, dy, dz = near[k, 0] - x, near[k, 1] - y, near[k, 2] - z
            inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01)
            force = near[k, 3] * inverse * inverse * inverse
            ax, ay, az = ax + force * dx, ay + force * dy, az + force * dz
        block.sync()
    out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


@kernel(fma=True)
def uniforms(seed, out: Disjoint, draws):
    i, total = thread.index(), np.float32(0)
    for step in range(draws):
        a, b, c, d = random.uniform(seed, i, step, count=4)
        total += a * b + c * d
    out[i] = total


@kernel(fma=True)
def normals(seed, out: Disjoint, draws):
    i, total = thread.index(), np.float32(0)
    for step in range(draws):
        a, b, c, d = random.normal(seed, i, step, count=4)
        total += a * a + b * b + c * c + d * d
    out[i] = total


def main() -> None:
    contest = Contest()
    device, x, out = contest.device, contest.x, contest.out
    folders = [find_nvidia_header_directory(name) for name in ("curand", "cudart", "cccl", "nvcc")]
    options = ProgramOptions(arch=f"sm_{device.arch}", include_path=[each for each in folders if each])
    code, results = Program(SOURCE, "c++", options).compile("cubin"), {}

    def beside(
        ours: Any, grid: Any, arguments: tuple[Any, ...], sizes: tuple[int, ...], is_right: Callable[[], Any]
    ) -> Any:
        peer = device.default_stream, LaunchConfig(grid=grid, block=THREADS), code.get_kernel(ours.__name__)
        runs = {
            "keel": functools.partial(ours, *arguments),
            "peer": functools.partial(launch, *peer, *arguments, *sizes),
        }
        if ours is product:
            runs["keel"] = functools.partial(ours[grid, THREADS], *arguments)
        return contest.compare(runs, is_right)  # type: ignore[arg-type]

    for name, n in (("product in registers", SIDE), ("product in registers, of 3,200³", 3200)):
        a, b, c = (each.view(-1)[: 3 * n * n].view(3, n, n)[k] for k, each in enumerate((x, x, out)))
        is_right = functools.partial(torch.allclose, c, (a.double() @ b.double()).float(), 1e-4)
        results[name] = beside(product, (n // 128, n // 128), (a, b, c), (n,), is_right)

    bodies, pulls = x.view(-1, 4)[:BODIES], out.view(-1)[: 3 * BODIES].view(-1, 3)
    apart = bodies[None, :, :3].double() - bodies[:8, None, :3]
    first = (bodies[None, :, 3:] * apart / ((apart**2).sum(2, keepdim=True) + 0.01) ** 1.5).sum(1).float()
    results["N-body"] = beside(
        nbody,
        BODIES // THREADS,
        (bodies, pulls),
        (BODIES,),
        lambda: torch.allclose(pulls[:8], first, 1e-2, 50),
    )

    sums = out.view(-1)[:PATHS]
    for ours, mean in ((uniforms, 0.5), (normals, 4)):
        is_right = functools.partial(lambda mean: abs(sums.mean() / DRAWS / mean - 1) < 1e-3, mean)
        results[f"Monte Carlo, {ours.__name__}"] = beside(
            ours, PATHS // THREADS, (7, sums, DRAWS), (), is_right
        )

    relax, inside = kernel(stencil), (slice(1, -1), slice(1, -1))
    relaxed = 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])
    runs = {"keel": functools.partial(relax, x.T, out.T), "peer": functools.partial(relax, x, out)}
    results["stencil in Fortran order"] = contest.compare(runs, lambda: torch.allclose(out[inside], relaxed))  # type: ignore[arg-type]
    print(json.dumps(results))


if __name__ == "__main__":
    main()
