"""Prints the seconds from a first call to its result, in a process that has a context and its data.

The function is imported before the clock starts, on both sides: run.py times imports by themselves.
Arguments: keel or nvidia, and then reduce, scan, select or sort. The clock starts after a line of input.
"""

import sys
import time

import numpy as np
import torch
from stacks import import_compute
from workers import turn

ITEMS = 1 << 20
FUNCTIONS = {"reduce": "reduce_into", "scan": "inclusive_scan", "select": "select", "sort": "radix_sort"}


def main() -> None:
    side, algorithm = sys.argv[1:]
    x = torch.randint(0, 100, (ITEMS,), dtype=torch.int32, device="cuda")
    y, count, zero = (
        torch.zeros_like(x),
        torch.zeros(1, dtype=torch.int64, device="cuda"),
        np.zeros(1, np.int32),
    )
    compute = import_compute(side)
    getattr(compute, FUNCTIONS[algorithm])
    torch.cuda.synchronize()

    with turn():
        start = time.perf_counter()
        if algorithm == "reduce":
            compute.reduce_into(d_in=x, d_out=y, op=lambda a, b: a + b, h_init=zero, num_items=ITEMS)
        elif algorithm == "scan":
            compute.inclusive_scan(d_in=x, d_out=y, op=lambda a, b: a + b, init_value=zero, num_items=ITEMS)
        elif algorithm == "select":
            compute.select(d_in=x, d_out=y, d_num_selected_out=count, cond=lambda v: v < 50, num_items=ITEMS)
        else:
            compute.radix_sort(d_in_keys=x, d_out_keys=y, num_items=ITEMS, order=compute.SortOrder.ASCENDING)
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start

        data = x.cpu().numpy()
        expected = {
            "reduce": [data.sum()],
            "scan": data.cumsum(),
            "select": data[data < 50],
            "sort": np.sort(data),
        }[algorithm]
        assert np.array_equal(y.cpu().numpy()[: len(expected)], expected)
        print(seconds)


if __name__ == "__main__":
    main()
