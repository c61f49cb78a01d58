cimport cython
from libc.stdint cimport uint64_t

from cuda.core._driver.api cimport CUcontext, CUdeviceptr, CUstream
from cuda.core._driver.handle cimport Handle
from cuda.core._memory.usage cimport Usage
from cuda.core._queues.queue cimport Queue

cdef enum Release:
    BORROWED  # someone else frees the memory; `parents` keeps them alive
    TO_POOL  # cuMemFreeAsync
    TO_GRAPH  # cuMemFreeAsync, which becomes a node if the stream is capturing
    TO_RESOURCE  # resource.deallocate()

cdef struct Place:
    int device_id  # -1 for host memory
    bint on_device  # kernels can read it
    bint on_host  # the CPU can read it
    bint managed


@cython.final
@cython.no_gc
cdef class Allocation(Handle):
    cdef size_t size
    cdef Release release
    cdef object resource  # for TO_RESOURCE
    cdef Handle stream  # orders the free; None for memory that no stream orders
    cdef Handle stream_context  # which context is meant, if that stream is a default one
    cdef uint64_t thread  # and which thread, if it is the per-thread one
    cdef Usage tracked  # None while only `stream` has used the memory
    cdef bint is_array  # An Array took it from the device's pool.
    cdef bint is_recyclable  # That was the device's own pool.
    cdef bint is_exported
    cdef Place place
    cdef bint placed  # whether `place` is filled in

    cdef int free_on(self, Handle stream) except -1
    cdef Queue own_queue(self)
    cdef bint is_only(self, CUstream stream, CUcontext context) noexcept
    cdef Usage usage(self)
    cdef int used_on(self, CUstream stream) except -1
    cdef int free(self) except -1
    cdef Allocation heir(self)


cdef int locate(CUdeviceptr pointer, Place* place) except -1
cdef Allocation take_recycled(Queue queue, size_t size)
cpdef bint release_unused(bint whole_device) except -1
