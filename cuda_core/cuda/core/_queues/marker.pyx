"""The events that order and outlive queued work. Creating one costs as much as using it, so they are reused."""

cimport cython

cimport cuda.core._driver.api as api
from cuda.core._driver.api cimport (
    CU_EVENT_DISABLE_TIMING,
    CU_STREAM_LEGACY,
    CU_STREAM_PER_THREAD,
    CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER,
    CUDA_ERROR_NOT_READY,
    CUresult,
    check,
    cu,
)
from cuda.core._driver.handle cimport Scope, after_waits, enter, is_primary, leave

cdef enum:
    DEVICES = 16
    MOST_SPARES = 64

cdef struct Spares:
    unsigned long long generation  # A context keeps its address when it is reset, but loses its events.
    int count
    CUevent[MOST_SPARES] events

cdef Spares[DEVICES] spares  # of each primary context


cdef inline Spares* spares_of(Handle context) noexcept:
    return &spares[context.device_id] if is_primary(context) and context.device_id < DEVICES else NULL


@cython.final
@cython.freelist(8)
cdef class Marker:
    """A point in a stream's work."""

    cdef int record(self, CUstream stream) except -1:
        cdef Scope scope
        cdef void* context = self.context.raw if <size_t>stream <= CU_STREAM_PER_THREAD else NULL
        with nogil:
            return check(leave(&scope, enter(&scope, context) or cu.cuEventRecord(self.raw, stream)))

    cdef bint is_done(self) noexcept:
        """After a failure nothing runs any more, so that counts as done."""
        cdef Scope scope
        with nogil:
            return leave(&scope, enter(&scope, NULL) or cu.cuEventQuery(self.raw)) != CUDA_ERROR_NOT_READY

    def __dealloc__(self):
        if not self.raw or api.abandoned or generation_of(self.context) != self.generation:
            return
        cdef Spares* own = spares_of(self.context)
        if own and own.generation == self.generation and own.count < MOST_SPARES:
            own.events[own.count] = self.raw
            own.count += 1
        else:
            with nogil:
                cu.cuEventDestroy(self.raw)


cdef inline unsigned long long generation_of(Handle context) noexcept:
    cdef unsigned long long generation = 0
    cu.cuCtxGetId(context.raw, &generation)
    return generation


cdef Marker new_marker(Handle context):
    """One that is still to be recorded, on a stream of `context`."""
    cdef Marker marker = Marker.__new__(Marker)
    cdef Spares* own = spares_of(context)
    cdef Scope scope
    marker.context, marker.generation = context, generation_of(context)
    if own and own.generation != marker.generation:
        own.generation, own.count = marker.generation, 0
    if own and own.count:
        own.count -= 1
        marker.raw = own.events[own.count]
        return marker
    with nogil:
        check(leave(&scope, enter(&scope, context.raw) or cu.cuEventCreate(&marker.raw, CU_EVENT_DISABLE_TIMING)))
    return marker


cdef Marker mark_context(Handle context):
    """Stands for all the work that any stream of a context now holds. This spoils every capture under way in it."""
    cdef Marker marker = new_marker(context)
    cdef Scope scope
    cdef CUresult status
    with nogil:
        status = enter(&scope, context.raw) or cu.cuCtxRecordEvent(context.raw, marker.raw)
        if status == CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER:
            status = cu.cuCtxSynchronize() or cu.cuEventRecord(marker.raw, <CUstream>CU_STREAM_LEGACY)
        check(leave(&scope, status))
    return marker


def _destroy_spares(bint whole_device):
    cdef unsigned long long generation = 0
    cdef CUevent event
    cdef Spares* own
    cu.cuCtxGetId(NULL, &generation)
    for device_id in range(DEVICES if whole_device else 0):
        own = &spares[device_id]
        while own.count and own.generation == generation:
            own.count -= 1
            event = own.events[own.count]
            with nogil:
                cu.cuEventDestroy(event)


after_waits.append(_destroy_spares)
