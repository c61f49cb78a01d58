"""What device, pinned and managed pools share: attributes, trimming, and sharing between processes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from cuda.core._driver.handle import Handle, within
from cuda.core._memory.allocation import release_unused
from cuda.core._memory.buffer import Buffer
from cuda.core._memory.stream_ordered import StreamOrderedResource

if TYPE_CHECKING:
    from uuid import UUID

    from cuda.core._memory.driver_pools import PoolAttributes
    from cuda.core._memory.ipc import IPCAllocationHandle, IPCBufferDescriptor
    from cuda.core.typing import IsStreamType


class Pool(StreamOrderedResource):
    """A stream-ordered pool. Its buffers keep it alive, so it may be closed before them."""

    _owned = False
    _shared: IPCAllocationHandle | None = None
    _uuid: UUID | None = None

    def _open(self) -> Handle:
        if self._handle is None:
            raise RuntimeError(f"The {type(self).__name__} has been closed")
        return self._handle

    def close(self) -> None:
        """Lets go of a pool that this resource made or imported. The driver's own pools are unaffected."""
        if self._owned:
            self._handle = self._shared = None

    def trim(self, min_bytes_to_keep: int = 0) -> None:
        """Gives unused memory back to the system, down to `min_bytes_to_keep`."""
        from cuda.core._driver.bindings import call, driver

        with within(None):
            release_unused(True)
            call(driver.cuMemPoolTrimTo, int(self._open()), min_bytes_to_keep)

    @property
    def attributes(self) -> PoolAttributes:
        """Usage figures and reuse policy."""
        from cuda.core._memory.driver_pools import PoolAttributes

        return PoolAttributes(self._open())

    @property
    def handle(self) -> Any:
        """The `CUmemoryPool`."""
        from cuda.core._driver.bindings import driver

        return driver.CUmemoryPool(int(self._handle or 0))

    @property
    def is_closed(self) -> bool:
        """Whether `close` has been called."""
        return self._handle is None

    @property
    def is_handle_owned(self) -> bool:
        """Whether the resource has a pool of its own, and not the driver's current one."""
        return self._owned

    @property
    def is_device_accessible(self) -> bool:
        return True

    @property
    def is_ipc_enabled(self) -> bool:
        """Whether the pool's buffers can be sent to other processes."""
        return self._shared is not None

    @property
    def is_mapped(self) -> bool:
        """Whether the pool belongs to another process. Such a resource imports buffers and allocates none."""
        return self._imported

    @property
    def uuid(self) -> UUID | None:
        """What identifies a shared pool in every process."""
        return self._uuid

    def __repr__(self) -> str:
        where = f" device={self.device_id}" if self.device_id >= 0 else ""
        states = {"closed": self.is_closed, "mapped": self.is_mapped, "ipc": self.is_ipc_enabled}
        return f"<{type(self).__name__}{where}{''.join(f' {name}' for name, on in states.items() if on)}>"


class ShareablePool(Pool):
    """A pool that `multiprocessing` can send to another process, as it can the pool's buffers."""

    @property
    def allocation_handle(self) -> IPCAllocationHandle:
        """The file descriptor from which another process imports the pool."""
        self._open()
        if self._shared is None:
            raise RuntimeError("Memory resource is not IPC-enabled: create it with ipc_enabled=True")
        return self._shared

    @staticmethod
    def from_registry(uuid: UUID) -> Any:
        """The resource that was registered under `uuid` in this process."""
        from cuda.core._memory.sharing import registered

        return registered(uuid)

    def register(self, uuid: UUID) -> Self:
        """Lets pickled buffers find this resource. Returns the one registered before, if there is one."""
        from cuda.core._memory.sharing import register

        return register(self, uuid)

    def _export_buffer(self, buffer: Buffer) -> IPCBufferDescriptor:
        from cuda.core._memory.sharing import export_buffer

        return export_buffer(buffer)

    def _import_buffer(self, descriptor: IPCBufferDescriptor, stream: IsStreamType) -> Buffer:
        from cuda.core._memory.sharing import import_buffer

        return import_buffer(self, descriptor, stream)

    def _importer(self) -> tuple[Any, ...]:
        """The arguments of from_allocation_handle() that come before the handle."""
        return ()

    def __reduce__(self) -> tuple[object, ...]:
        from cuda.core._memory.sharing import registered

        self.allocation_handle  # noqa: B018 - raises if the pool cannot be shared
        return registered, (self._uuid,)
