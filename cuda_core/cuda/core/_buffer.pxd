from cuda.core._allocation cimport Allocation, Place
from cuda.core._driver cimport CUstream


cdef class MemoryResource:
    cdef object __weakref__


cdef class Buffer:
    cdef readonly Allocation _allocation  # None once closed
    cdef object resource
    cdef object keeper
    cdef public object _descriptor
    cdef public bint _imported
    cdef object __weakref__

    cdef Place* place(self) except NULL


cpdef Allocation allocation_of(Buffer buffer)
cdef int note_allocation(Allocation allocation, CUstream stream) except -1
