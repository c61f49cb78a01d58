# cython: language_level=3
"""The two modules whose headers not every toolkit has."""

from cuda.bindings cimport cycufile, cynvml


def cufile_text():
    cdef const char* text
    with nogil:
        text = cycufile.cufileop_status_error(cycufile.CU_FILE_SUCCESS)
    return text


def nvml_memory_size():
    return sizeof(cynvml.nvmlMemory_t)
