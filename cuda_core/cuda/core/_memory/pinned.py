"""Page-locked host memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self, SupportsInt

from cuda.core._driver.api import error_for, load_driver
from cuda.core._driver.bindings import call, driver
from cuda.core._driver.handle import within
from cuda.core._driver.options import coerce
from cuda.core._memory import driver_pools, sharing
from cuda.core._memory.buffer import Buffer, MemoryResource
from cuda.core._memory.ipc import IPCAllocationHandle
from cuda.core._memory.pool import ShareablePool
from cuda.core._memory.stream_ordered import checked_size
from cuda.core._queues.device import Device
from cuda.core._queues.stream import as_stream
from cuda.core.typing import IsStreamType


@dataclass
class PinnedMemoryResourceOptions:
    """A new pool, capped unless `max_size` is 0. A shareable one needs a NUMA node, and by default gets the
    current device's nearest."""

    ipc_enabled: bool = False
    max_size: int = 0
    numa_id: int | None = None


class PinnedMemoryResource(ShareablePool):
    """Stream-ordered pinned memory that the current device can use: the driver's pool, or a new one if
    `options` are given."""

    _numa_id = -1

    def __init__(self, options: PinnedMemoryResourceOptions | None = None) -> None:
        self._owned = options is not None
        options = coerce(PinnedMemoryResourceOptions, options)
        facts = Device().properties
        if options.numa_id is not None:
            if options.numa_id < 0:
                raise ValueError(f"numa_id must be at least 0, not {options.numa_id}")
            self._numa_id = options.numa_id
        elif options.ipc_enabled:
            self._numa_id = max(facts.host_numa_id, 0)  # -1 means a machine with one node

        on_node = self._numa_id >= 0
        if not (facts.host_numa_memory_pools_supported if on_node else facts.host_memory_pools_supported):
            raise RuntimeError(f"{Device()} has no pools of host memory: use LegacyPinnedMemoryResource")
        place = ("host_numa", self._numa_id) if on_node else ("host", 0)
        if self._owned:
            pool = driver_pools.create_pool(
                *place, driver_pools.PINNED, max_size=options.max_size, shareable=options.ipc_enabled
            )
        else:
            pool = driver_pools.current_pool(*place, driver_pools.PINNED)
        self._bind(pool, -1, on_host=True)
        driver_pools.set_access(pool, Device().device_id, driver_pools.READ_WRITE)
        if options.ipc_enabled:
            sharing.share(self)

    @classmethod
    def from_allocation_handle(cls, alloc_handle: IPCAllocationHandle | int) -> Self:
        """Maps another process's pool, unless it has arrived before. The caller owns `alloc_handle`."""
        if (earlier := sharing.already_imported(cls, alloc_handle)) is not None:
            return earlier
        self, pool = sharing.import_pool(cls, alloc_handle)
        self._bind(pool, -1, on_host=True)
        driver_pools.set_access(pool, Device().device_id, driver_pools.READ_WRITE)
        return self

    @property
    def numa_id(self) -> int:
        """The pool's NUMA node, or -1 if the operating system chooses."""
        return self._numa_id

    @property
    def device_id(self) -> int:
        return -1

    @property
    def is_host_accessible(self) -> bool:
        return True


class LegacyPinnedMemoryResource(MemoryResource):
    """Pinned memory from cuMemAllocHost. It is usable at once, and freeing it waits for its streams."""

    def allocate(self, size: int, *, stream: IsStreamType | None = None) -> Buffer:
        queue = None if stream is None else as_stream(stream)
        load_driver()
        with within(None):
            status, address = driver.cuMemAllocHost(size) if checked_size(size) else (0, 0)
        if int(status):
            raise error_for(int(status), f"pinning {size} bytes of host memory")
        return Buffer.from_handle(address, size, self, stream=queue)

    def deallocate(self, ptr: SupportsInt, size: int, *, stream: IsStreamType | None = None) -> None:
        if size:
            if stream is not None:
                as_stream(stream)._wait()
            call(driver.cuMemFreeHost, int(ptr))

    @property
    def device_id(self) -> int:
        return -1

    @property
    def is_device_accessible(self) -> bool:
        return True

    @property
    def is_host_accessible(self) -> bool:
        return True
