cimport cython
from libc.stdint cimport uint64_t

from cuda.core._dispatch.call cimport Call
from cuda.core._driver.handle cimport Handle
from cuda.core._memory.buffer cimport Buffer


@cython.final
cdef class Routine:
    cdef readonly object notes
    cdef tuple results, steps
    cdef object returns, lock, check_overlap, close
    cdef cython.pymutex own_lock
    cdef size_t scratch_bytes
    cdef uint64_t written
    cdef Buffer spare  # scratch memory that is kept for the next call on its stream
    cdef Handle owner  # calls `close`

    cdef int belong_to(self, Handle context) except -1
    cdef object run(self, Call call)
    cdef uint64_t take_scratch(self, Call call) except? 0
