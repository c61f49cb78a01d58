"""How the host target's time and memory grow when an algorithm gets ten times the items.

Prints {job: {"ns" and "bytes": [for an item of the smaller input, of the larger]}}.
"""

import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from cuda import compute

COUNT = 5_000_000  # Even the smaller input is too large for malloc to keep, so a call's memory shows.
JOBS: dict[str, Callable[[Any], object]] = {
    "map": lambda x: compute.map(x, lambda v: v * 2),
    "sum": compute.sum,
    "scan": compute.scan,
    "filter": lambda x: compute.filter(x, lambda v: v % 2 == 0),
    "histogram": lambda x: compute.histogram(x, 256, 0, 1 << 40),
    "top 1,024": lambda x: compute.top_k(x, 1024),
    "run lengths": compute.run_length_encode,
    "radix sort": compute.sort,
    "merge sort": lambda x: compute.sort(x, less=lambda a, b: a < b),
}


def status_bytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024


def measure(job: Callable[[Any], object], x: Any) -> tuple[float, float]:
    """Nanoseconds and peak bytes for each item. The bytes include the result, but not the input."""
    job(x[:10_000])  # Compiles.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, times = status_bytes("VmRSS"), []
    for _ in range(3):
        begun = time.perf_counter_ns()
        job(x)
        times.append(time.perf_counter_ns() - begun)
    return statistics.median(times) / len(x), max(status_bytes("VmHWM") - before, 0) / len(x)


def main() -> None:
    x = np.random.default_rng(0).integers(0, 1 << 40, 10 * COUNT)
    results = {}
    for name, job in JOBS.items():
        times, peaks = zip(measure(job, x[:COUNT]), measure(job, x), strict=True)
        results[name] = {"ns": times, "bytes": peaks}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
