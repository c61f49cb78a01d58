"""Checks and times the candidates of each row, and prints {row: {side: ms}}.

Every candidate's result is checked against PyTorch in float32. Its time is the median over replays of a graph
of several calls, taken in turn with the others'. A side's time is that of its best candidate, and all of them
go to standard error, for tuning. Other processes compile first, side by side.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

Runs = dict[tuple[str, str], Callable[[], torch.Tensor]]  # By side and setting.
ROUNDS, MOST_CALLS, ROUND_MS = 5, 20, 1.5


class Problem(NamedTuple):
    runs: Runs
    expected: torch.Tensor
    tolerance: float = 6e-3  # Of the error's norm, relative to the result's.


def random(*shape: int, dtype: Any = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype)


def into(
    like: torch.Tensor, run: Callable[[torch.Tensor], Any], dtype: Any = torch.bfloat16
) -> Callable[[], torch.Tensor]:
    def allocating() -> torch.Tensor:
        run(out := torch.empty_like(like, dtype=dtype))
        return out

    return allocating


def check(name: str, problem: Problem, key: tuple[str, str]) -> None:
    actual = problem.runs[key]().float()
    error = ((actual - problem.expected).norm() / problem.expected.norm()).item()
    assert error <= problem.tolerance, f"{name}, {key}, has a relative error of {error}"
    actual.fill_(math.nan)  # The next candidate may be given this memory.


def first_call(runs: Runs, expected: torch.Tensor) -> float:
    """The seconds until the first candidate's first result, which is then checked."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = next(iter(runs.values()))()
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    torch.testing.assert_close(result.float(), expected.float(), rtol=2e-2, atol=1e-2)
    return seconds


def timer(run: Callable[[], Any]) -> Callable[[], float]:
    def of(calls: int) -> Callable[[], float]:
        graph, (before, after) = torch.cuda.CUDAGraph(), (torch.cuda.Event(enable_timing=True) for _ in "ab")
        graph.capture_begin()
        for _ in range(calls):
            run()
        graph.capture_end()

        def milliseconds() -> float:
            graph.replay()  # The GPU is busy while the timed one is queued.
            before.record()
            graph.replay()
            after.record()
            after.synchronize()
            return before.elapsed_time(after) / calls

        return milliseconds

    single = of(1)
    calls = min(int(ROUND_MS / single()), MOST_CALLS)
    return of(calls) if calls > 1 else single


def measure(name: str, problem: Problem) -> dict[str, float]:
    for key in problem.runs:
        check(name, problem, key)
    timers, best = [timer(run) for run in problem.runs.values()], dict[str, float]()
    rounds = [[each() for each in timers] for _ in range(ROUNDS)]
    for (side, setting), times in zip(problem.runs, zip(*rounds, strict=True), strict=True):
        time = round(statistics.median(times), 5)
        print(f"  {name}, {side} {setting}: {time} ms", file=sys.stderr)
        best[side] = min(time, best.get(side, math.inf))
    return best


def main(rows: Mapping[str, Callable[[], Problem]]) -> None:
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the rows whose names match")
    parser.add_argument("--processes", type=int, default=min(os.cpu_count() or 1, 12), help="that compile")
    parser.add_argument("--share", type=int, help="only compile, as this one of the processes")
    options = parser.parse_args()
    names = [name for name in rows if re.search(options.pattern, name)]
    torch.set_default_device("cuda")
    torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    torch.manual_seed(0)
    if options.share is not None:
        for name in names[options.share :: options.processes]:
            for run in rows[name]().runs.values():
                run()
        return
    command = [sys.executable, *sys.argv, "--share"]
    for each in [subprocess.Popen([*command, str(k)]) for k in range(min(options.processes, len(names)))]:
        each.wait()
    results = {}
    for name in names:
        try:
            results[name] = measure(name, rows[name]())
        except Exception:  # One failure must not lose the other rows.
            traceback.print_exc()
            results[name] = {"keel": math.nan, "none": math.nan}
    print(json.dumps(results))
