"""The host cost of cuda.compute's calls, under Keel's or NVIDIA's. Prints {row: median microseconds}."""

import json
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from stacks import import_compute

CALLS, ROUNDS, ITEMS = 200, 100, 1024


def median_cost(calls: Callable[[], None]) -> float:
    times = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        calls()
        times.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(times)


def main() -> None:
    compute = import_compute(sys.argv[1])
    x, y = torch.rand(ITEMS, device="cuda"), torch.zeros(1, device="cuda")
    op, zero = compute.OpKind.PLUS, np.zeros(1, np.float32)
    reducer = compute.make_reduce_into(d_in=x, d_out=y, op=op, h_init=zero)
    size = reducer(temp_storage=None, d_in=x, d_out=y, op=op, h_init=zero, num_items=ITEMS)
    storage = torch.empty(size, dtype=torch.uint8, device="cuda")

    def one_shot() -> None:
        for _ in range(CALLS):
            compute.reduce_into(d_in=x, d_out=y, op=op, h_init=zero, num_items=ITEMS)

    def prepared() -> None:
        for _ in range(CALLS):
            reducer(temp_storage=storage, d_in=x, d_out=y, op=op, h_init=zero, num_items=ITEMS)

    for calls in (one_shot, prepared):
        y.zero_()
        calls()
        assert torch.allclose(y, x.sum())
    print(json.dumps({"one_shot": median_cost(one_shot), "prepared": median_cost(prepared)}))


if __name__ == "__main__":
    main()
