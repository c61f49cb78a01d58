"""`await stream` and `await event`.

A thread sleeps in the driver on a blocking event, and wakes the loop. Unlike a host function this does not
stall the stream, and a fault in the awaited work arrives as an exception instead of as a wait without end.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
from typing import TYPE_CHECKING

from cuda import core
from cuda.core._driver.handle import within

if TYPE_CHECKING:
    from cuda.core._queues.stream import Event, Stream


async def wait_for_stream(stream: Stream) -> None:
    await _sleep_on(stream.record(options={"blocking_sync": True}))


async def wait_for_event(event: Event, device_id: int) -> None:
    if event.is_done:
        return
    if event.is_blocking_sync:
        return await _sleep_on(event)
    relay = (event.context or core.Device(device_id)).create_stream()
    relay.wait(event)
    return await wait_for_stream(relay)


async def _sleep_on(event: Event) -> None:
    loop = asyncio.get_running_loop()
    done: asyncio.Future[Exception | None] = loop.create_future()

    def finish(error: Exception | None) -> None:
        if not done.cancelled():
            done.set_result(error)

    def sleep() -> None:
        failure = None
        try:
            with within(event._handle):
                event.sync()
        except Exception as error:
            failure = error
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            loop.call_soon_threadsafe(finish, failure)

    # Not the loop's executor: its few threads would make one wait queue up behind others.
    threading.Thread(target=sleep, name="cuda.core await", daemon=True).start()
    if failure := await done:
        raise failure
