cimport cython

from cuda.core._driver.api cimport CU_STREAM_CAPTURE_MODE_RELAXED, CUcontext, CUgraph, CUresult, CUstream, cu

ctypedef CUresult (*Destructor)(void*) noexcept nogil


@cython.no_gc
cdef class Handle:
    cdef void* raw
    cdef CUcontext context  # where the resource lives, or NULL if that is nowhere or not known yet
    cdef readonly int device_id  # -1 when context is NULL
    cdef Destructor destructor
    cdef object finalizer
    cdef readonly object parents
    cdef bint findable

    cpdef Handle publish(self)
    cdef void withdraw(self) noexcept


cdef Handle new_handle(void* raw, Destructor destructor, Handle context)
cdef Handle find_handle(void* raw)

cpdef Handle primary_context(int device_id)
cpdef Handle current_context()
cpdef Handle ensure_context()
cpdef Handle context_on(int device_id)
cdef Handle context_handle(CUcontext raw)

cdef int keep_in_capture(CUstream stream, object owners) except -1
cdef void* hold(object owners) except NULL
cdef void release_later(void* held) noexcept nogil
cdef list postponed
cdef list after_waits
cpdef int collect() except -1
cdef int collect_after_wait(bint whole_device) except -1
cdef void* keep_in(CUgraph graph, object owners) except NULL


cdef inline bint is_primary(Handle context) noexcept:
    return context.findable and context.parents is None


cdef struct Scope:
    bint pushed
    int capture_mode


cdef inline CUresult enter(Scope* scope, CUcontext context) noexcept nogil:
    """Makes `context` current, unless it is NULL, and keeps this thread's calls from spoiling a capture
    that is under way on some other stream. leave() must follow, whatever the status."""
    cdef CUcontext current = NULL
    cdef CUresult status = 0
    scope.pushed = False
    if context:
        cu.cuCtxGetCurrent(&current)
        if current != context:
            status = cu.cuCtxPushCurrent(context)
            scope.pushed = status == 0
    scope.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED
    cu.cuThreadExchangeStreamCaptureMode(&scope.capture_mode)
    return status


cdef inline CUresult leave(Scope* scope, CUresult status) noexcept nogil:
    """Undoes enter(). Returns `status`, or its own failure if there was no earlier one."""
    cdef CUcontext popped
    cdef CUresult restored = 0
    cu.cuThreadExchangeStreamCaptureMode(&scope.capture_mode)
    if scope.pushed:
        restored = cu.cuCtxPopCurrent(&popped)
    return status or restored
