# cython: language_level=3
"""Calls made from Cython, without the GIL."""

from cuda.bindings cimport cydriver, cynvfatbin, cynvjitlink, cynvrtc, cynvvm, cyruntime
from libc.stdint cimport uint32_t


def compiler_versions():
    cdef int[2] nvrtc, nvvm
    cdef unsigned int[2] linker, fatbin
    with nogil:
        cynvrtc.nvrtcVersion(&nvrtc[0], &nvrtc[1])
        cynvvm.nvvmVersion(&nvvm[0], &nvvm[1])
        cynvjitlink.nvJitLinkVersion(&linker[0], &linker[1])
        cynvfatbin.nvFatbinVersion(&fatbin[0], &fatbin[1])
    return tuple(nvrtc), tuple(nvvm), tuple(linker), tuple(fatbin)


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
