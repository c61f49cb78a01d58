"""The host cost of cuda.core's calls, beside the same driver calls from C. Prints {row: median microseconds}.

It runs under Keel's cuda.core or NVIDIA's. Each round times 200 calls after a synchronise, and the rows take
turns, so that they all see the same clocks and the same noise.
"""

import ctypes
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy

import cuda.core
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

CALLS, ROUNDS, ITEMS = 200, 300, 256
KERNEL = """
extern "C" __global__ void add(const float* x, const float* y, float* z) {
    z[threadIdx.x] = x[threadIdx.x] + y[threadIdx.x];
}
"""
FLOORS = """
#include <stddef.h>
int cuLaunchKernel(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void*, void**, void**);
int cuMemAllocFromPoolAsync(void**, size_t, void*, void*);
int cuMemFreeAsync(void*, void*);

int launches(int calls, int threads, void* kernel, void* stream, void* x, void* y, void* z) {
    void* args[] = {&x, &y, &z};
    int status = 0;
    while (calls--) status |= cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, stream, args, NULL);
    return status;
}

int allocations(int calls, int size, void* pool, void* stream) {
    void* address;
    int status = 0;
    while (calls--)
        status |= cuMemAllocFromPoolAsync(&address, size, pool, stream) || cuMemFreeAsync(address, stream);
    return status;
}
"""


def compile_floors() -> ctypes.CDLL:
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "floors.so"
        command = [os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", "-xc", "-", "-o", str(library)]
        subprocess.run(command, input=FLOORS, text=True, check=True)
        return ctypes.CDLL(str(library))


def launches(stream: Any, kernel: Any, x: Any, y: Any, z: Any) -> Callable[[], None]:
    config = LaunchConfig(grid=1, block=ITEMS)

    def run() -> None:
        for _ in range(CALLS):
            launch(stream, config, kernel, x, y, z)

    return run


def allocations(device: Any, stream: Any) -> Callable[[], None]:
    def run() -> None:
        for _ in range(CALLS):
            device.allocate(4 * ITEMS, stream=stream).close()

    return run


def checked(run: Callable[[], object], stream: Any, x: Any, y: Any, z: Any) -> Callable[[], object]:
    """`run`, once it has been seen to add the tensors."""
    z.zero_().cpu()
    assert not run()
    stream.sync()
    assert numpy.array_equal(z.cpu().numpy(), x.cpu().numpy() + y.cpu().numpy())
    return run


def median_microseconds(
    rows: dict[str, Callable[[], object]], sync: Callable[[], object]
) -> dict[str, float]:
    """Each row makes CALLS calls, and returns a status if it has one."""
    times: dict[str, list[float]] = {name: [] for name in rows}
    for _ in range(ROUNDS):
        for name, run in rows.items():
            sync()
            start = time.perf_counter()
            failed = run()
            times[name].append((time.perf_counter() - start) / CALLS * 1e6)
            assert not failed, f"{name} failed with status {failed}"
    return {name: round(statistics.median(samples), 4) for name, samples in times.items()}


def main() -> None:
    import torch

    device = Device()
    device.set_current()
    stream = device.create_stream()
    kernel = (
        Program(KERNEL, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin").get_kernel("add")
    )
    tensors = [torch.from_numpy(numpy.random.default_rng(i).random(ITEMS, "f4")).cuda() for i in range(3)]
    pointers = [tensor.data_ptr() for tensor in tensors]
    floors = compile_floors()
    raw_kernel, raw_stream, raw_pool, *raw_pointers = (
        ctypes.c_void_p(int(raw))
        for raw in (kernel.handle, stream.handle, device.memory_resource.handle, *pointers)
    )
    _resident = device.allocate(1, stream=stream)  # Keeps the pool from shrinking at each synchronise.

    rows: dict[str, Callable[[], object]] = {
        "c_launch": lambda: floors.launches(CALLS, ITEMS, raw_kernel, raw_stream, *raw_pointers),
        "launch_pointers": launches(stream, kernel, *pointers),
    }
    if cuda.core.__version__.endswith("+keel"):
        rows["launch_tensors"] = launches(stream, kernel, *tensors)
    rows = {name: checked(run, stream, *tensors) for name, run in rows.items()}
    rows["c_allocate"] = lambda: floors.allocations(CALLS, 4 * ITEMS, raw_pool, raw_stream)
    rows["allocate_close"] = allocations(device, stream)

    print(json.dumps(median_microseconds(rows, stream.sync)))


if __name__ == "__main__":
    main()
