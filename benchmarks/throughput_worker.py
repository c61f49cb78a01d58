"""Times throughput jobs for one library. workers.py starts it, and says when it has the GPU to itself.

Times are the GPU's own, between two events. A kernel that spins keeps the GPU busy while the host queues
the call, so the host's cost is not counted: compute_calls.py measures that.
"""

from __future__ import annotations

import ctypes
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cases
import torch
from rows import ROWS
from stacks import import_compute
from workers import turn

_SPIN_CYCLES = 500_000
_BUDGET_MS = 25
_WARM_UP_ITEMS = 2**24  # Every worker has this many at once.
_SETTLE_SECONDS = 0.4  # The driver wipes the last worker's memory, which takes bandwidth.


class _CubCall(ctypes.Structure):
    _fields_ = (
        *(("storage", ctypes.c_void_p), ("bytes", ctypes.c_size_t), ("n", ctypes.c_int), ("m", ctypes.c_int)),
        ("arrays", ctypes.c_void_p * 6),
    )


def prepare_cub(case: cases.Case) -> cases.Prepared:
    function = ctypes.CDLL(os.path.join(os.environ["KEEL_CUB"], f"{case.cub}.so"))[f"run_{case.dtype}"]
    call = _CubCall(None, 0, case.n, case.m, (*(array.data_ptr() for array in case.arrays),))

    def run() -> None:
        if status := function(ctypes.byref(call)):
            raise RuntimeError(f"CUB failed with status {status}")

    run()
    run.storage = torch.empty(call.bytes + 1, dtype=torch.uint8, device="cuda")  # type: ignore[attr-defined]
    call.storage = run.storage.data_ptr()  # type: ignore[attr-defined]
    return run, call.bytes


def prepare(side: str, case: cases.Case, tuning: dict[str, Any]) -> cases.Prepared | None:
    if side == "cub":
        return prepare_cub(case)
    if side == "torch":
        return case.with_torch and (case.with_torch, 0)
    compute = import_compute(side)
    if tuning:
        from cuda.compute._engine.tuning import SETTINGS, Setting

        SETTINGS.clear()
        SETTINGS.update({name: Setting(*setting) for name, setting in tuning.items()})
        compute.clear_all_caches()
    return case.prepare(compute)


def median_ms(run: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < 3 or (sum(times) < _BUDGET_MS and len(times) < 25):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(_SPIN_CYCLES)
        start.record()
        run()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times)


def attempt(side: str, job: dict[str, Any], timed: bool) -> dict[str, Any]:
    row = ROWS[job["row"]]
    settings = row.settings | job.get("settings", {})
    case = cases.make(row.kind, job["items"], job["dtype"], job["skew"], **settings)
    if not (prepared := prepare(side, case, job.get("tuning", {}))):
        return {}
    run, storage = prepared
    for output in case.outputs:
        output.fill_(1)
    run()
    if not timed:
        return {}
    return {"ms": median_ms(run), "storage": storage} if case.is_right() else {"error": "wrong result"}


def guarded(side: str, job: dict[str, Any], timed: bool) -> dict[str, Any]:
    try:
        return attempt(side, job, timed)
    except Exception as error:  # One failure must not lose the other rows.
        return {"error": f"{type(error).__name__}: {error}"[:300]}


def main() -> None:
    side, jobs = json.loads(Path(sys.argv[1]).read_text())
    # Compiles, while the other workers do too. The size can choose the kernel.
    small = (job | {"items": min(job["items"], _WARM_UP_ITEMS), "skew": "random"} for job in jobs)
    for job in {json.dumps(job): job for job in small}.values():
        guarded(side, job, timed=False)
    torch.cuda.empty_cache()
    with turn():
        time.sleep(_SETTLE_SECONDS)
        results = [guarded(side, job, timed=True) for job in jobs]
        torch.cuda.empty_cache()
        print(json.dumps(results))


if __name__ == "__main__":
    main()
