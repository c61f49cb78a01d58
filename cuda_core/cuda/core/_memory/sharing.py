"""Pools and their buffers across processes.

`multiprocessing` sends a pool as a file descriptor and a UUID. The receiver imports each UUID once and
registers it. Plain pickle sends only the UUID, so it works once the pool has arrived.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections import Counter
from multiprocessing import reduction
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID, uuid4

from cuda.core._driver.bindings import call, destroyer, driver, read_opaque, write_opaque
from cuda.core._driver.handle import Handle
from cuda.core._memory.buffer import Buffer
from cuda.core._memory.driver_pools import POSIX_FD
from cuda.core._memory.ipc import IPCAllocationHandle, IPCBufferDescriptor

if TYPE_CHECKING:
    from cuda.core._memory.pool import ShareablePool
    from cuda.core._queues.stream import Stream
    from cuda.core.typing import IsStreamType

RANGE_SIZE = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_RANGE_SIZE
P = TypeVar("P", bound="ShareablePool")
_registry: weakref.WeakValueDictionary[UUID, Any] = weakref.WeakValueDictionary()


def share(pool: ShareablePool) -> None:
    """Gives a new pool its file descriptor and UUID."""
    kind = driver.CUmemAllocationHandleType(POSIX_FD)
    fd = int(call(driver.cuMemPoolExportToShareableHandle, int(pool._open()), kind, 0))
    pool._uuid = uuid4()
    pool._shared = IPCAllocationHandle(fd, pool._uuid)
    reduction.register(type(pool), _send)


def import_pool(kind: type[P], handle: IPCAllocationHandle | int) -> tuple[P, Handle]:
    """The resource for another process's pool, still to be bound to the Handle that comes with it."""
    uuid = getattr(handle, "uuid", None)
    own = IPCAllocationHandle(os.dup(int(handle)), uuid)
    raw = call(
        driver.cuMemPoolImportFromShareableHandle, int(own), driver.CUmemAllocationHandleType(POSIX_FD), 0
    )
    pool = kind.__new__(kind)
    pool._owned = pool._imported = True
    pool._shared, pool._uuid = own, uuid
    reduction.register(kind, _send)
    return pool, Handle(raw, destroyer(driver.cuMemPoolDestroy))


def _lookup(uuid: UUID) -> Any:
    pool = _registry.get(uuid)
    return None if pool is None or pool.is_closed else pool


def already_imported(kind: type[P], handle: IPCAllocationHandle | int) -> P | None:
    """The registered resource for this handle's pool, if there is one."""
    uuid = getattr(handle, "uuid", None)
    pool = None if uuid is None else _lookup(uuid)
    if pool is not None and not isinstance(pool, kind):
        raise TypeError(f"This handle is that of a {type(pool).__name__}, not of a {kind.__name__}")
    return pool


def registered(uuid: UUID) -> Any:
    if (pool := _lookup(uuid)) is None:
        raise RuntimeError(f"Memory resource {uuid} was not found: send the resource before its buffers")
    return pool


def register(pool: P, uuid: UUID) -> P:
    pool.allocation_handle  # noqa: B018 - raises if the pool cannot be shared
    if (earlier := _lookup(uuid)) is not None:
        return earlier
    if pool._uuid not in (None, uuid):
        raise ValueError(f"The memory resource has UUID {pool._uuid}, so it cannot be registered as {uuid}")
    pool._uuid, _registry[uuid] = uuid, pool
    return pool


def _send(pool: ShareablePool) -> tuple[Any, ...]:
    return _receive, (type(pool), pool._importer(), pool.allocation_handle, pool.uuid)


def _receive(kind: Any, arguments: tuple[Any, ...], handle: IPCAllocationHandle, uuid: UUID | None) -> Any:
    if uuid is None:
        return kind.from_allocation_handle(*arguments, handle)
    return _lookup(uuid) or kind.from_allocation_handle(*arguments, handle).register(uuid)


def export_buffer(buffer: Buffer) -> IPCBufferDescriptor:
    payload = read_opaque(call(driver.cuMemPoolExportPointer, buffer.handle))
    buffer._descriptor = IPCBufferDescriptor(payload, buffer.size)
    return buffer._descriptor


class _Imports:
    """Counts the imports of each allocation. The driver does not: it gives each the same address, which one
    free ends, and two threads cannot import at once.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # The collector may drop a buffer while this thread imports another.
        self._addresses: dict[tuple[int, bytes], int] = {}
        self._counts: Counter[int] = Counter()

    def add(self, pool: ShareablePool, payload: bytes, exported: Any) -> int:
        key = int(pool._open()), payload
        with self._lock:
            if (address := self._addresses.get(key)) is None:
                address = self._addresses[key] = int(call(driver.cuMemPoolImportPointer, key[0], exported))
            self._counts[address] += 1
        return address

    def deallocate(self, ptr: int, size: int, *, stream: Stream) -> None:
        with self._lock:
            self._counts[ptr] -= 1
            if self._counts[ptr]:
                stream._wait()  # Another import will free it, on a stream that knows nothing of this one.
            else:
                del self._counts[ptr]
                self._addresses = {key: other for key, other in self._addresses.items() if other != ptr}
                call(driver.cuMemFreeAsync, ptr, stream.handle)


_imports = _Imports()


def import_buffer(pool: ShareablePool, descriptor: IPCBufferDescriptor, stream: IsStreamType) -> Buffer:
    if not isinstance(descriptor, IPCBufferDescriptor):
        raise TypeError(f"Expected the ipc_descriptor of a pool's buffer, got {type(descriptor).__name__}")
    exported = write_opaque(driver.CUmemPoolPtrExportData, descriptor._payload)
    address = _imports.add(pool, descriptor._payload, exported)
    buffer = pool._adopt(address, descriptor.size, stream, _imports)
    actual = int(call(driver.cuPointerGetAttribute, RANGE_SIZE, address))
    if descriptor.size > actual:
        raise ValueError(f"The descriptor claims {descriptor.size} bytes, but the allocation has {actual}")
    buffer._descriptor = descriptor
    return buffer
