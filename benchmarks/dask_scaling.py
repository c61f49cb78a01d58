"""cuda.compute on a local Dask cluster of host workers, each held to one core.

Prints each job's median time with one worker and with two, and how a worker's peak memory follows the data.
"""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from cuda import compute

CHUNK = 1 << 22


def data(chunks: int, chunk: int = CHUNK) -> Any:
    """Every multiple of an odd number, modulo a power of two: a permutation, made where it is used."""
    count = chunks * chunk
    return compute.lazy(da.arange(count, chunks=chunk)).map(lambda i: i * 2654435761 % count)


def is_in_place(pair: Any) -> bool:
    return pair[0] == pair[1]


# From the data and its length: a lazy result, and its right value.
JOBS: dict[str, Callable[[Any, int], tuple[Any, int]]] = {
    "map-filter-sum": lambda x, n: (x.filter(lambda v: v % 2 == 1).sum(), (n // 2) ** 2),
    "scan": lambda x, n: (compute.max(x.scan()), n * (n - 1) // 2),
    "top 1,024": lambda x, n: (x.top_k(1024)[0][-1], n - 1024),
    "sort": lambda x, n: (compute.lazy(compute.sort(x)).enumerate().filter(is_in_place).count(), n),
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


def seconds(name: str, chunks: int, chunk: int = CHUNK) -> float:
    result, expected = JOBS[name](data(chunks, chunk), chunks * chunk)
    begun = time.perf_counter()
    np.testing.assert_equal(result.compute(), expected)
    return time.perf_counter() - begun


def peak_mib() -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    return int(line.split()[1]) // 1024


def main() -> None:
    for workers in (1, 2):
        with start(workers) as client, client.cluster:
            for name in JOBS:
                times = [seconds(name, 16) for _ in range(4)][1:]  # The first compiles.
                print(
                    f"{workers} workers, {name} of 2^26 int64: {statistics.median(times):.2f} s", flush=True
                )
    for chunks, chunk in ((16, CHUNK), (256, CHUNK), (64, 4 * CHUNK)):
        for name in ("map-filter-sum", "scan", "top 1,024"):
            with start(2) as client, client.cluster:
                seconds(name, chunks, chunk)
                peak = max(client.run(peak_mib).values())
            print(f"{name}, {chunks} chunks of {chunk * 8 >> 20} MiB: a worker's peak is {peak} MiB")


if __name__ == "__main__":
    main()
