cimport cython

from cuda.core._allocation cimport Allocation, Place
from cuda.core._buffer cimport Buffer, MemoryResource
from cuda.core._handle cimport Handle


cdef class StreamOrderedResource(MemoryResource):
    cdef public Handle _handle  # the pool; None once closed
    cdef public bint _imported
    cdef Place place
    cdef type buffer_type
    cdef bint in_graphs

    cdef Buffer take(self, size_t size, Handle stream)
    @cython.final
    cdef Allocation prepare(self, size_t size, Handle stream)
    @cython.final
    cdef Buffer wrap(self, Allocation allocation)


cdef class DeviceBase:
    cdef readonly int _id
    cdef public Handle _chosen_context  # None means the primary context
    cdef public object _properties
    cdef object resource
    cdef bint direct  # whether the resource's allocate() is known to be take()

    cdef Buffer take(self, object size, object stream)


cpdef DeviceBase thread_device(int device_id)
