from cuda.core._driver.handle cimport Handle


cdef class Allocator:
    cdef bint allocates_natively(self) except -1
    cdef object allocate_natively(self, object size, object stream)


cdef class DeviceBase:
    cdef readonly int _id
    cdef public Handle _chosen_context  # None means the primary context
    cdef public object _properties
    cdef Allocator resource
    cdef bint direct  # the resource allocates natively
    cdef bint has_own_pool  # nobody has set the resource

    cdef object take(self, object size, object stream)


cpdef DeviceBase thread_device(int device_id)
