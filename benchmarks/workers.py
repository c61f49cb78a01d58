"""Runs benchmarks in many processes, which start together and then each have the machine to themselves."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from stacks import environment

Job = dict[str, Any]
_EXIT_SECONDS = 10  # A library may write its caches as it exits.


@contextlib.contextmanager
def turn() -> Iterator[None]:
    """In a worker: waits until all the others are idle. The last line that the body prints is its answer."""
    print("ready", flush=True)
    if not sys.stdin.readline():
        sys.exit("The process that started this worker has gone")
    yield
    print("done", flush=True)
    sys.stdin.read()  # Ending a process would take time from the next worker, so all are ended together.


def _line_before(signal: str, worker: subprocess.Popen[str]) -> str | None:
    """None if the worker ends first."""
    last = ""
    for line in worker.stdout or ():
        if line == f"{signal}\n":
            return last
        last = line
    return None


def in_turn(commands: Sequence[tuple[Sequence[str], dict[str, str]]]) -> list[Any]:
    """Starts Python with each list of arguments and environment. Returns the answers; None for a failure."""
    start = time.monotonic()
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(
                subprocess.Popen([sys.executable, *words], cwd=Path(__file__).parent, env=variables, **pipes)
            )
            for words, variables in commands
        ]
        for worker in workers:
            stack.callback(worker.kill)
        are_ready = [_line_before("ready", worker) is not None for worker in workers]
        answers, started = [], time.monotonic()
        for worker, is_ready in zip(workers, are_ready, strict=True):
            if is_ready:
                print("go", file=worker.stdin, flush=True)
            answers.append(json.loads(_line_before("done", worker) or "null"))
        spent = f"{started - start:.0f} s to start, and {time.monotonic() - started:.0f} s in turn"
        for worker in workers:
            worker.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            for worker in workers:
                worker.wait(_EXIT_SECONDS)
    print(f"({len(workers)} processes took {spent})", flush=True)
    return answers


def run_jobs(shares: list[tuple[str, list[Job]]]) -> list[Job]:
    """One process for each (side, jobs). Returns the jobs, with their side and what was measured."""
    with tempfile.TemporaryDirectory() as scratch:
        commands = []
        for number, share in enumerate(shares):
            (path := Path(scratch, f"{number}.json")).write_text(json.dumps(share))
            commands.append((["throughput_worker.py", str(path)], environment(share[0])))
        answers = in_turn(commands)
    return [
        job | result | {"side": side}
        for (side, jobs), results in zip(shares, answers, strict=True)
        for job, result in zip(jobs, results or [{"error": "the worker failed"}] * len(jobs), strict=True)
        if result
    ]


def deal(side: str, groups: list[list[Job]], processes: int) -> list[tuple[str, list[Job]]]:
    """Shares groups of jobs out. The jobs of a group compile the same code."""
    hands = [[job for group in groups[k::processes] for job in group] for k in range(processes)]
    return [(side, hand) for hand in hands if hand]
