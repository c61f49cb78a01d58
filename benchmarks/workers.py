"""Runs throughput jobs in many processes, which compile together and then take turns on the GPU."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from stacks import environment

Job = dict[str, Any]


def run_jobs(shares: list[tuple[str, list[Job]]]) -> list[Job]:
    """One process for each (side, jobs). Returns the jobs, with their side and what was measured."""
    command = [sys.executable, str(Path(__file__).with_name("throughput_worker.py"))]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    workers = [subprocess.Popen(command, env=environment(side), **pipes) for side, _ in shares]
    for worker, share in zip(workers, shares, strict=True):
        print(json.dumps(share), file=worker.stdin, flush=True)
    for worker in workers:
        next((line for line in worker.stdout or () if line == "ready\n"), None)
    done, seconds = [], dict.fromkeys((side for side, _ in shares), 0.0)
    for worker, (side, jobs) in zip(workers, shares, strict=True):
        start, output = time.monotonic(), worker.communicate("go\n")[0]
        seconds[side] += time.monotonic() - start
        failure = [{"error": f"the worker ended with status {worker.returncode}"}] * len(jobs)
        results = failure if worker.returncode else json.loads(output.splitlines()[-1])
        done += [job | result | {"side": side} for job, result in zip(jobs, results, strict=True) if result]
    print(f"(GPU seconds: {', '.join(f'{side} {spent:.0f}' for side, spent in seconds.items())})", flush=True)
    return done


def deal(side: str, groups: list[list[Job]], processes: int) -> list[tuple[str, list[Job]]]:
    """Shares groups of jobs out. The jobs of a group compile the same code."""
    hands = [[job for group in groups[k::processes] for job in group] for k in range(processes)]
    return [(side, hand) for hand in hands if hand]
