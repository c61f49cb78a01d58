"""A Queue names one real stream, whichever thread asks and whichever context is current.

A raw handle does not: the default streams are tokens, and a foreign stream may be destroyed after the call.
"""

cimport cython

from cuda.core._driver.api cimport (
    CU_STREAM_LEGACY,
    CU_STREAM_PER_THREAD,
    CUDA_ERROR_NOT_READY,
    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
    CUresult,
    check,
    cu,
)
from cuda.core._driver.handle cimport Scope, context_on, enter, is_primary, leave, new_handle
from cuda.core._queues.marker cimport new_marker
from cuda.core._queues.neighbours cimport owner_of
from cuda.core._queues.stream cimport context_of_raw, is_capturing, is_default, needed_for, raw_stream

from _thread import _local
from cuda.core._queues.waiting cimport poll_event


cdef extern from "Python.h":
    void* PyThreadState_Get()
    uint64_t PyThreadState_GetID(void*)


@cython.final
@cython.no_gc
cdef class Queue(Handle):
    cdef bint is_stream(self, CUstream stream, void* context) noexcept:
        """Whether this is what `stream` means on this thread, with `context` current."""
        if not is_default(stream):
            return stream == self.raw
        if (<uintptr_t>stream or CU_STREAM_LEGACY) != <uintptr_t>self.raw or context != self.context:
            return False
        return <uintptr_t>stream != CU_STREAM_PER_THREAD or self.thread == this_thread()

    cdef CUstream here(self) noexcept:
        """The handle to use on this thread. The legacy stream waits for every thread's, and so stands in for them."""
        if <uintptr_t>self.raw == CU_STREAM_PER_THREAD and self.thread != this_thread():
            return <CUstream><uintptr_t>CU_STREAM_LEGACY
        return self.raw

    cdef Marker mark(self):
        cdef Marker marker = new_marker(self.where)
        marker.record(self.here())
        return marker

    cdef int wait_for(self, Marker marker, uint64_t capture) except -1:
        """A graph cannot wait for work from before its capture, so there the host does."""
        cdef Scope scope
        cdef CUresult status
        if capture:
            enter(&scope, NULL)
            try:
                poll_event(marker.raw, True)
                with nogil:
                    return check(cu.cuEventSynchronize(marker.raw))
            finally:
                leave(&scope, 0)
        with nogil:
            status = enter(&scope, needed_for(self.raw, self.context))
            return check(leave(&scope, status or cu.cuStreamWaitEvent(self.raw, marker.raw, 0)))

    cdef bint follow(self, Queue source, uint64_t capture) except -1:
        """Orders what comes next here after what `source` now holds. `capture` is this stream's, or 0.

        False if that cannot be done, because only `source` is capturing.
        """
        cdef CUstream stream = source.here()
        cdef Scope scope
        cdef CUresult status
        cdef uint64_t theirs
        if self.is_stream(stream, source.context):
            return True
        status = enter(&scope, needed_for(stream, source.context))
        theirs = capture_of(stream)
        if not (status or theirs):
            with nogil:
                status = cu.cuStreamQuery(stream)
        status = leave(&scope, status)
        if theirs and theirs != capture:
            return capture != 0  # Two graphs are ordered when they are launched.
        if theirs or status == CUDA_ERROR_NOT_READY:
            self.wait_for(source.mark(), 0 if theirs else capture)
        else:
            check(status)
        return True


cdef Queue new_queue(CUstream stream, Handle context, object owner):
    cdef Queue queue = Queue.__new__(Queue)
    queue.raw = stream if stream else <CUstream><uintptr_t>CU_STREAM_LEGACY
    queue.where, queue.context, queue.device_id = context, context.raw, context.device_id
    queue.parents, queue.lasts = owner, owner is not None or is_default(stream)
    if <uintptr_t>stream == CU_STREAM_PER_THREAD:
        queue.thread = this_thread()
        drain_at_thread_exit(context)
    return queue


cdef object per_thread = _local()  # For each device, a Handle that ends with the thread.


cdef int drain_at_thread_exit(Handle context) except -1:
    """The driver destroys a thread's default stream with the thread. No other stream could wait for its work
    after that, and a wait for the device may never end. So a thread ends only once that stream is idle.
    """
    cdef dict drains = per_thread.__dict__
    if context.device_id not in drains and is_primary(context):
        drains[context.device_id] = new_handle(<void*><uintptr_t>CU_STREAM_PER_THREAD, drain, context)
    return 0


cdef CUresult drain(void* stream) noexcept nogil:
    """A failure is the context's, and its next user meets it too."""
    if not is_capturing(stream):
        cu.cuStreamSynchronize(stream)
    return 0


cdef Queue queue_for(CUstream stream, Handle context, object given):
    """`context` says which default stream is meant. `given` is the user's object for the stream, or None."""
    if is_default(stream):
        return new_queue(stream, context, None)
    context = context_of_raw(stream)
    return new_queue(stream, context, owner_of(stream, context.device_id, given))


cdef Queue queue_of(object stream, int device_id):
    """Of any stream-like object. A default stream is one of that device."""
    return queue_for(raw_stream(stream), context_on(device_id), stream)


cdef uint64_t capture_of(CUstream stream) noexcept:
    """0 unless the stream is capturing, and then a number that no other capture has."""
    cdef int state = 0
    cdef uint64_t number = 0
    if cu.cuStreamIsCapturing(stream, &state) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
        return BLOCKED
    if not state:
        return 0
    cu.cuStreamGetCaptureInfo(stream, &state, &number, NULL, NULL, NULL, NULL)
    return number + 1


cdef uint64_t this_thread() noexcept:
    """Unlike the system's identifier, this is never given to a later thread."""
    return PyThreadState_GetID(PyThreadState_Get())
