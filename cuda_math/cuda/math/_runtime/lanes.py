"""Runs independent library calls side by side, where one of them cannot fill the GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from cuda.math._runtime import handles
from cuda.math._runtime.plan import STREAM, Plan, is_capturing
from cuda.math._runtime.view import View

MOST_LANES = 8

_NON_BLOCKING, _DISABLE_TIMING = 1, 2


def count_for(jobs: int) -> int:
    return min(jobs, MOST_LANES)


def run_each(plan: Plan, library: Any, job: Callable[..., None], jobs: int, *views: View) -> None:
    """Plans `job(handle, lane, k, *addresses)` for each k below `jobs`. The jobs of one lane run in turn."""
    own = [handles.shared(plan, library.create, lane).handle for lane in range(count_for(jobs))]
    plan.lock = handles.shared(plan, library.create).lock

    def run(stream: int, *addresses: int) -> None:
        with _forked(stream, len(own)) as streams:
            for handle, each in zip(own, streams, strict=False):
                library.set_stream(handle, each)
            for k in range(jobs):
                lane = k % len(streams)
                job(own[lane], lane, k, *addresses)

    plan.invoke(run, STREAM, *views)


@contextmanager
def _forked(stream: int, count: int) -> Iterator[Sequence[int]]:
    """`stream` and others that start where it is, and that it waits for at the end.

    They are new each time, so that calls on different streams stay independent. A capture gets no others,
    since they would have to outlast it.
    """
    from cuda.bindings.v2 import driver

    if count == 1 or is_capturing(stream):
        yield [stream]
        return
    with ExitStack() as undo:
        event, priority = driver.event_create(_DISABLE_TIMING), driver.stream_get_priority(stream)
        undo.callback(driver.event_destroy, event)
        driver.event_record(event, stream)
        streams = [stream]
        for _ in range(count - 1):
            side = driver.stream_create_with_priority(_NON_BLOCKING, priority)
            undo.callback(driver.stream_destroy, side)
            undo.callback(driver.stream_wait_event, stream, event, 0)
            undo.callback(driver.event_record, event, side)
            driver.stream_wait_event(side, event, 0)
            streams.append(int(side))
        yield streams
