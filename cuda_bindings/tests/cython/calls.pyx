# cython: language_level=3
"""Calls made from Cython, without the GIL."""

from cuda.bindings cimport cydriver, cyruntime
from libc.stdint cimport uint32_t


def runtime_error_name():
    cdef const char* name
    with nogil:
        name = cyruntime.cudaGetErrorName(cyruntime.cudaErrorMemoryAllocation)
    return name


def query_stream():
    cdef cydriver.CUresult status
    with nogil:
        status = cydriver.cuStreamQuery(NULL)
    return status


def fill_and_read(uint32_t value):
    """The runtime allocates and reads; the driver writes."""
    cdef void* memory = NULL
    cdef uint32_t[2] result = [0, 0]
    with nogil:
        cyruntime.cudaMalloc(&memory, 8)
        cydriver.cuMemsetD32(<cydriver.CUdeviceptr>memory, value, 2)
        cyruntime.cudaMemcpy(result, memory, 8, cyruntime.cudaMemcpyDeviceToHost)
        cyruntime.cudaFree(memory)
    return result
