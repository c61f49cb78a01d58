"""cuda.compute on NumPy arrays, beside NumPy, on two cores. Prints {row: [our milliseconds, NumPy's]}."""

import json
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from cuda import compute

ITEMS = 1 << 24


def median_ms(run: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 0.3 and len(times) < 15):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    x = np.random.default_rng(0).random(ITEMS, np.float32)
    y, counts = np.empty_like(x), (x * 100).astype(np.int64)

    def transform() -> Any:
        compute.unary_transform(d_in=x, d_out=y, op=lambda v: v * 3, num_items=ITEMS)
        return y

    def small_squares() -> Any:
        squares = x * x
        return (squares * (squares < 0.25)).sum()

    fused = compute.lazy(x).map(lambda v: v * v).filter(lambda v: v < 0.25)
    rows: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
        "reduce": (lambda: compute.sum(x), x.sum),
        "scan": (lambda: compute.scan(counts), counts.cumsum),
        "transform": (transform, lambda: np.multiply(x, 3, out=y)),
        "select": (lambda: compute.filter(x, lambda v: v < 0.5), lambda: np.compress(x < 0.5, x)),
        "histogram": (lambda: compute.histogram(x, 256, 0, 1), lambda: np.histogram(x, 256, (0, 1))[0]),
        "map-filter-sum": (fused.sum, small_squares),
        "sort": (lambda: compute.sort(x), lambda: np.sort(x, kind="stable")),
    }
    for ours, theirs in rows.values():
        np.testing.assert_allclose(np.array(ours()), theirs(), rtol=1e-5)
    print(json.dumps({name: [median_ms(run) for run in pair] for name, pair in rows.items()}))


if __name__ == "__main__":
    main()
