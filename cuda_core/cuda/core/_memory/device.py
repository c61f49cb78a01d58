"""Device memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self, SupportsInt

from cuda.core._driver.handle import primary_context, within
from cuda.core._memory.buffer import Buffer, MemoryResource
from cuda.core._memory.pool import ShareablePool
from cuda.core._memory.stream_ordered import allocation_error, checked_size, device_pool
from cuda.core._queues.device import Device
from cuda.core._queues.stream import as_stream, default_stream

if TYPE_CHECKING:
    from collections.abc import Iterable

    from cuda.core._driver.options import DeviceMemoryResourceOptions
    from cuda.core._memory.driver_pools import PeerAccess
    from cuda.core._memory.ipc import IPCAllocationHandle
    from cuda.core.typing import IsStreamType


class DeviceMemoryResource(ShareablePool):
    """Stream-ordered device memory: the device's current pool, or a new one if `options` are given."""

    def __init__(self, device_id: Device | int, options: DeviceMemoryResourceOptions | None = None) -> None:
        self._device_id = Device(device_id).device_id
        if options is None:
            self._bind(device_pool(self._device_id), self._device_id)
            return

        from cuda.core._driver.options import DeviceMemoryResourceOptions, coerce
        from cuda.core._memory import driver_pools, sharing

        options = coerce(DeviceMemoryResourceOptions, options)
        pool = driver_pools.create_pool(
            "device",
            self._device_id,
            driver_pools.PINNED,
            max_size=options.max_size,
            shareable=options.ipc_enabled,
        )
        self._bind(pool, self._device_id)
        self._owned = True
        if options.ipc_enabled:
            sharing.share(self)

    @classmethod
    def _default_for(cls, device: Device) -> MemoryResource:
        pooled = device.properties.memory_pools_supported
        return (cls if pooled else SynchronousMemoryResource)(device.device_id)

    @classmethod
    def from_allocation_handle(cls, device_id: Device | int, alloc_handle: IPCAllocationHandle | int) -> Self:
        """Maps another process's pool, unless it has arrived before. The caller owns `alloc_handle`."""
        from cuda.core._memory import driver_pools, sharing

        ordinal = Device(device_id).device_id
        earlier = sharing.already_imported(cls, alloc_handle)
        if earlier is not None and earlier.device_id == ordinal:
            return earlier
        self, pool = sharing.import_pool(cls, alloc_handle)
        self._device_id = ordinal
        self._bind(pool, ordinal)
        driver_pools.set_access(pool, ordinal, driver_pools.READ_WRITE)
        return self

    def _importer(self) -> tuple[Any, ...]:
        return (Device(self._device_id),)

    @property
    def device_id(self) -> int:
        return self._device_id

    @property
    def is_host_accessible(self) -> bool:
        return False

    @property
    def peer_accessible_by(self) -> PeerAccess:
        """The other devices that may use this pool's memory, as a set that can be changed or assigned."""
        from cuda.core._memory.driver_pools import PeerAccess

        return PeerAccess(self._open(), self._device_id)

    @peer_accessible_by.setter
    def peer_accessible_by(self, devices: Iterable[Device | int]) -> None:
        self.peer_accessible_by._assign(map(Device, devices))


class SynchronousMemoryResource(MemoryResource):
    """cuMemAlloc and cuMemFree, for a device that has no pools."""

    def __init__(self, device_id: int) -> None:
        self._context = primary_context(device_id)

    def allocate(self, size: int, *, stream: IsStreamType | None = None) -> Buffer:
        from cuda.core._driver.bindings import driver

        with within(self._context):
            status, address = driver.cuMemAlloc(size) if checked_size(size) else (0, 0)
            if int(status):
                raise allocation_error(int(status), size, self.device_id, self._context)
            return Buffer.from_handle(address, size, self, stream=stream or default_stream())

    def deallocate(self, ptr: SupportsInt, size: int, *, stream: IsStreamType | None = None) -> None:
        from cuda.core._driver.bindings import call, driver

        if int(ptr):
            with within(self._context):
                as_stream(stream or default_stream())._wait()
                call(driver.cuMemFree, int(ptr))

    @property
    def is_device_accessible(self) -> bool:
        return True

    @property
    def is_host_accessible(self) -> bool:
        return False

    @property
    def device_id(self) -> int:
        return self._context.device_id
