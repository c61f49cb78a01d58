"""Wall time of one-line calls, queued back to back, under Keel, PyTorch or CuPy. Prints {case: microseconds}.

With `first sum` or `first axis`, the seconds that Keel's first such call takes.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from compute_cases import CASES, Case
from stacks import import_compute

_ROUND_SECONDS, _ROUNDS, _MOST_CALLS = 0.004, 7, 200


def data(case: Case) -> torch.Tensor:
    torch.manual_seed(0)
    x = torch.rand(case.shape, device="cuda")
    return case.view((x * (x.numel() // 10)).int() if case.name.startswith("unique") else x)


def check(case: Case, result: Any, x: torch.Tensor) -> None:
    """Against PyTorch in float64."""
    actual, expected = torch.from_dlpack(result), case.torch(torch, x.double())
    tolerance = 1e-4 if case.name.startswith(("sum", "scan", "var")) else 0
    assert actual.numel() == expected.numel(), case.name
    assert torch.allclose(actual.double().ravel(), expected.double().ravel(), tolerance, tolerance / 1e3), (
        case.name
    )


def wall_microseconds(call: Callable[[], Any]) -> float:
    def seconds(calls: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    seconds(1)
    once = seconds(1)
    calls = min(max(int(_ROUND_SECONDS / once), 1), _MOST_CALLS)
    return 1e6 * statistics.median(seconds(calls) for _ in range(_ROUNDS if once < 0.01 else 3))


def measure(side: str, case: Case) -> float:
    x = data(case)
    if side == "keel":
        call = partial(case.keel, import_compute(side), x)
        for _ in range(3):  # A repeated call takes another path than the first.
            check(case, call(), x)
        return wall_microseconds(call)
    if side == "torch":
        return wall_microseconds(partial(case.torch, torch, x))
    import cupy

    return wall_microseconds(partial(case.cupy, cupy, cupy.from_dlpack(x)))


def first_call(axis: int | None) -> float:
    total, x = import_compute("keel").sum, torch.rand(1000, 1000, device="cuda")
    expected = x.sum(axis)
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = torch.from_dlpack(total(x, axis=axis))
    torch.cuda.synchronize()
    spent = time.perf_counter() - start
    assert torch.allclose(result, expected)
    return spent


def main() -> None:
    side, *names = sys.argv[1:]
    if side == "first":
        print(first_call(0 if names == ["axis"] else None))
        return
    times = {}
    for name in names or CASES:
        print(name, flush=True)
        times[name] = measure(side, CASES[name])
    print(json.dumps(times))


if __name__ == "__main__":
    main()
