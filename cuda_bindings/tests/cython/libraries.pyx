# cython: language_level=3
"""The modules whose headers not every toolkit has."""

from cuda.bindings cimport cycufile, cynvfatbin, cynvjitlink, cynvml, cynvrtc, cynvvm


def compiler_versions():
    cdef int[2] nvrtc, nvvm
    cdef unsigned int[2] linker, fatbin
    with nogil:
        cynvrtc.nvrtcVersion(&nvrtc[0], &nvrtc[1])
        cynvvm.nvvmVersion(&nvvm[0], &nvvm[1])
        cynvjitlink.nvJitLinkVersion(&linker[0], &linker[1])
        cynvfatbin.nvFatbinVersion(&fatbin[0], &fatbin[1])
    return tuple(nvrtc), tuple(nvvm), tuple(linker), tuple(fatbin)


def cufile_text():
    cdef const char* text
    with nogil:
        text = cycufile.cufileop_status_error(cycufile.CU_FILE_SUCCESS)
    return text


def nvml_memory_size():
    return sizeof(cynvml.nvmlMemory_t)
