"""The native part of Device: each thread's objects, and the way to their memory."""

from _thread import _local

from cuda.core._driver.api cimport load_driver

from cuda import core


cdef class Allocator:
    """The base of MemoryResource. A resource whose allocate() is native lets a Device skip the Python call."""

    cdef bint allocates_natively(self) except -1:
        return False

    cdef object allocate_natively(self, object size, object stream):
        return self.allocate(size, stream=stream)


cdef class DeviceBase:
    @property
    def memory_resource(self):
        """Where allocate() gets memory. By default this is the device's stream-ordered pool."""
        if self.resource is None:
            self.memory_resource = self._default_resource()
            self.has_own_pool = True
        return self.resource

    @memory_resource.setter
    def memory_resource(self, resource):
        if not isinstance(resource, Allocator):
            raise TypeError(f"Expected a MemoryResource, got {type(resource).__name__}")
        self.resource, self.has_own_pool = resource, False
        self.direct = self.resource.allocates_natively()

    def allocate(self, size, *, stream):
        """A Buffer of `size` bytes from `memory_resource`, ready for work queued on `stream` from now on."""
        return self.take(size, stream)

    cdef object take(self, object size, object stream):
        if self.direct:
            return self.resource.allocate_natively(size, stream)
        return self.memory_resource.allocate(size, stream=stream)


cdef object this_thread = _local()


cpdef DeviceBase thread_device(int device_id):
    """This thread's Device object for an ordinal."""
    cdef list devices = getattr(this_thread, "devices", None)
    cdef DeviceBase device
    cdef int count = load_driver()
    if devices is None:
        devices = this_thread.devices = [DeviceBase.__new__(core.Device) for _ in range(count)]
        for ordinal, device in enumerate(devices):
            device._id = ordinal
    if not 0 <= device_id < count:
        raise ValueError(f"device_id must be within [0, {count}), got {device_id}")
    return <DeviceBase>devices[device_id]
