"""Events across processes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cuda.core._driver.bindings import call, destroyer, driver, read_opaque, write_opaque
from cuda.core._driver.handle import Handle, ensure_context, within

if TYPE_CHECKING:
    from cuda.core._queues.stream import Event


@dataclass(frozen=True)
class IPCEventDescriptor:
    """A picklable description of an event, for Event.from_ipc_descriptor()."""

    _payload: bytes = field(repr=False)
    is_blocking_sync: bool


def export_event(event: Event, handle: Handle) -> IPCEventDescriptor:
    if not event.is_ipc_enabled:
        raise RuntimeError("Event is not IPC-enabled: create it with ipc_enabled=True")
    with within(handle):  # A multiprocessing.Queue pickles on a thread of its own, which has no context.
        exported = call(driver.cuIpcGetEventHandle, int(handle))
    return IPCEventDescriptor(read_opaque(exported), event.is_blocking_sync)


def import_event(descriptor: IPCEventDescriptor) -> Handle:
    if not isinstance(descriptor, IPCEventDescriptor):
        raise TypeError(f"Expected an event's ipc_descriptor, got {type(descriptor).__name__}")
    context = ensure_context()
    raw = call(driver.cuIpcOpenEventHandle, write_opaque(driver.CUipcEventHandle, descriptor._payload))
    return Handle(raw, destroyer(driver.cuEventDestroy), context)
