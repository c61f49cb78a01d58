"""cuda.compute on a local Dask cluster, with each worker held to one of two cores.

`speed` prints {job: seconds} with one worker and with two, and for a sort in one process.
`cupy` prints {job: [Keel's seconds, its peer's]} for one worker with CuPy chunks.
`memory` prints the higher peak of two workers, in MiB, for three inputs.
"""

import functools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from cuda import compute

CHUNK, ODD = 1 << 22, 2654435761


def data(chunks: int, chunk: int, on_gpu: bool) -> Any:
    """Every multiple of an odd number, modulo a power of two: a permutation, made where it is used."""
    count = chunks * chunk
    return compute.lazy(indices(count, chunk, on_gpu)).map(lambda i: i * ODD % count)


def indices(count: int, chunk: int, on_gpu: bool) -> Any:
    return da.arange(count, chunks=chunk, like=import_module("cupy").empty(0) if on_gpu else None)


def is_in_place(pair: Any) -> bool:
    return pair[0] == pair[1]


# From the data and its length: a lazy result, and its right value.
JOBS: dict[str, Callable[[Any, int], tuple[Any, int]]] = {
    "map-filter-sum": lambda x, n: (x.filter(lambda v: v % 2 == 1).sum(), (n // 2) ** 2),
    "scan": lambda x, n: (compute.max(x.scan()), n * (n - 1) // 2),
    "top 1,024": lambda x, n: (x.top_k(1024)[0][-1], n - 1024),
    "sort": lambda x, n: (compute.lazy(compute.sort(x)).enumerate().filter(is_in_place).count(), n),
}
BY_DASK: dict[str, Callable[[Any], Any]] = {
    "map-filter-sum": lambda x: x[x % 2 == 1].sum(),
    "scan": lambda x: x.cumsum(0).max(),
    "top 1,024": lambda x: x.topk(1024)[-1],
}


def start(workers: int) -> Client:
    cluster = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    client = Client(cluster)
    for core, worker in zip(
        sorted(os.sched_getaffinity(0)), client.scheduler_info()["workers"], strict=False
    ):
        client.run(pin, core, workers=[worker])
    return client


def pin(core: int) -> None:
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def seconds(name: str, chunks: int, chunk: int = CHUNK, on_gpu: bool = False, by_dask: bool = False) -> float:
    count = chunks * chunk
    result, expected = JOBS[name](data(chunks, chunk, on_gpu), count)
    if by_dask:
        result = BY_DASK[name](indices(count, chunk, on_gpu) * ODD % count)
    begun = time.perf_counter()
    np.testing.assert_equal(int(result.compute()), expected)
    return time.perf_counter() - begun


def peak_mib() -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    return int(line.split()[1]) // 1024


def median_seconds(name: str, chunk: int = CHUNK, **options: bool) -> float:
    seconds(name, 3, 2**16, **options)  # Compiles.
    runs = 3 if name == "sort" or options else 7
    return statistics.median(seconds(name, 16, chunk, **options) for _ in range(runs))


def sort_in_one_process(count: int, xp: Any = np) -> float:
    x, times = xp.arange(count) * ODD % count, []
    compute.sort(x[:99])
    for _ in range(3):
        begun = time.perf_counter()
        result = xp.asarray(compute.sort(x))
        last = int(result[-1])  # This waits for a GPU.
        times.append(time.perf_counter() - begun)
        assert last == count - 1 and (result == xp.arange(count)).all()
    return statistics.median(times)


def speed() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    times = {"sort, one process": sort_in_one_process(16 * CHUNK)}
    for workers in (1, 2):
        with start(workers) as client, client.cluster:
            times |= {
                f"{name}, {workers}": median_seconds(name) for name in JOBS if workers > 1 or name != "sort"
            }
    print(json.dumps(times))


def cupy() -> None:
    timed = functools.partial(median_seconds, chunk=4 * CHUNK, on_gpu=True)
    with start(1) as client, client.cluster:
        times = {name: [timed(name), timed(name, by_dask=True)] for name in BY_DASK}
        times["sort"] = [timed("sort"), sort_in_one_process(64 * CHUNK, import_module("cupy"))]
    print(json.dumps(times))


def memory() -> None:
    def peak(name: str, chunks: int, chunk: int) -> int:
        with start(2) as client, client.cluster:
            seconds(name, chunks, chunk)
            return max(client.run(peak_mib).values())

    inputs = ((16, CHUNK), (256, CHUNK), (64, 4 * CHUNK))
    print(json.dumps({name: [peak(name, *one) for one in inputs] for name in JOBS if name != "sort"}))


if __name__ == "__main__":
    {"speed": speed, "cupy": cupy, "memory": memory}[sys.argv[1]]()
