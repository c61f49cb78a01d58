"""The Handle of a piece of memory. It knows which streams have used it, and frees it after all of them."""

cimport cython
from libc.stdint cimport uintptr_t

cimport cuda.core._driver.api as api
from cuda.core._driver.api cimport CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, CUresult, check, cu, load_driver, warn_failure
from cuda.core._driver.handle cimport (
    Scope,
    after_waits,
    context_handle,
    context_on,
    current_context,
    enter,
    leave,
    new_handle,
    postponed,
)
from cuda.core._memory.usage cimport UNORDERED, any_capture_is_known, capture_on
from cuda.core._queues.holding cimport hold_until
from cuda.core._queues.marker cimport mark_context
from cuda.core._queues.neighbours cimport current_streams, is_pooled, owner_of
from cuda.core._queues.queue cimport capture_of, new_queue, queue_for, this_thread
from cuda.core._queues.stream cimport context_of, is_capturing, is_default, needed_for, wrap_stream

import sys
import threading

cdef enum:
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9
    CU_MEMORYTYPE_HOST = 1


@cython.final
@cython.no_gc
cdef class Allocation(Handle):
    cdef int free_on(self, Handle stream) except -1:
        """Chooses the stream that orders the free, and makes it the home. The home before counts as a use."""
        cdef Handle context = None if stream.context else context_of(stream)
        cdef CUcontext raw_context = stream.context if context is None else context.raw
        cdef bint moves = self.stream is not None and self.release != TO_GRAPH and not self.is_only(stream.raw, raw_context)
        cdef Queue earlier = self.usage().home if moves else None
        self.stream, self.stream_context, self.context = stream, context, raw_context
        self.thread = this_thread() if <uintptr_t>stream.raw == CU_STREAM_PER_THREAD else 0
        if self.tracked is not None:
            self.tracked.home = self.own_queue()
        if earlier is not None and (is_default(earlier.raw) or owner_of(earlier.raw, earlier.device_id, None) is not None):
            self.tracked.note(earlier, 0, UNORDERED)
        return 0

    cdef Queue own_queue(self):
        """`stream`, which whoever allocated on it keeps alive."""
        if type(self.stream) is Queue:
            return <Queue>self.stream
        cdef Queue queue = new_queue(self.stream.raw, context_handle(self.context), self.stream)
        queue.thread = self.thread
        return queue

    cdef bint is_only(self, CUstream stream, CUcontext context) noexcept:
        """Whether all the pending work is on this stream."""
        if self.tracked is not None:
            return self.tracked.is_only(stream, context)
        if self.stream is None or not is_default(stream):
            return self.stream is not None and stream == self.stream.raw
        if (<uintptr_t>stream or CU_STREAM_LEGACY) != (<uintptr_t>self.stream.raw or CU_STREAM_LEGACY):
            return False
        return context == self.context and (not self.thread or self.thread == this_thread())

    cdef Usage usage(self):
        cdef Usage usage
        if self.tracked is None:
            usage = Usage.__new__(Usage)
            if self.stream is not None:
                usage.home = self.own_queue()
            elif self.place.on_device:
                usage.home = new_queue(<CUstream><uintptr_t>CU_STREAM_LEGACY, context_on(self.place.device_id), None)
            if self.tracked is None:
                self.tracked = usage
        return self.tracked

    cdef int used_on(self, CUstream stream) except -1:
        """Keeps the memory valid for the work just given to `stream`, be it queued or captured."""
        cdef CUcontext current = NULL
        cdef uint64_t capture = capture_of(stream)
        if is_default(stream):
            cu.cuCtxGetCurrent(&current)
        if not capture and (self.is_only(stream, current) or (self.stream is None and self.tracked is None)):
            return 0
        if capture and self.release == TO_GRAPH:  # It lives between its own two nodes.
            return 0
        cdef Queue queue = queue_for(stream, current_context(), None)
        if capture:
            capture_on(queue).keep(self)
            capture_on(queue).use(self.usage(), True)
            return 0
        return self.usage().note(queue, 0, UNORDERED)

    cdef int free(self) except -1:
        if self.stream is None:
            self.resource.deallocate(<uintptr_t>self.raw, self.size, stream=None)
            return 0
        if self.is_exported:
            return quarantine(self)

        cdef CUstream stream = self.stream.raw
        if self.thread and self.thread != this_thread():  # The legacy stream waits for that thread's.
            stream = <CUstream><uintptr_t>CU_STREAM_LEGACY
        cdef Scope scope
        cdef CUresult status
        cdef bint busy = False
        if self.release == TO_POOL and (self.tracked is None or self.tracked.is_only(stream, self.context)):
            if self.is_recyclable and type(self.stream) is Queue and never_ends(<Queue>self.stream):
                return recycle(self.heir())
            with nogil:
                status = enter(&scope, needed_for(stream, self.context))
                busy = is_capturing(stream)
                status = leave(&scope, status or (0 if busy else cu.cuMemFreeAsync(<CUdeviceptr>self.raw, stream)))
            if busy:
                postponed.append(self.heir())
            return check(status)

        status = enter(&scope, self.context)
        try:
            check(status)
            busy = is_capturing(stream)
            if not busy and self.tracked is not None:
                busy = not self.tracked.order(new_queue(stream, context_handle(self.context), None), 0, UNORDERED)
            if busy and self.release != TO_GRAPH:  # A free must not become part of someone's capture.
                postponed.append(self.heir())
            elif self.release == TO_RESOURCE:
                ordering = self.stream if stream == self.stream.raw else new_handle(stream, NULL, None)
                self.resource.deallocate(<uintptr_t>self.raw, self.size, stream=wrap_stream(ordering))
            else:
                with nogil:
                    check(cu.cuMemFreeAsync(<CUdeviceptr>self.raw, stream))
        finally:
            leave(&scope, 0)
        return 0

    cdef Allocation heir(self):
        """A successor, which tries the free again when it is dropped."""
        cdef Allocation heir = Allocation.__new__(Allocation)
        heir.raw, heir.size, heir.context, heir.parents = self.raw, self.size, self.context, self.parents
        heir.release, heir.resource, heir.tracked = self.release, self.resource, self.tracked
        heir.stream, heir.stream_context, heir.thread = self.stream, self.stream_context, self.thread
        heir.place, heir.placed = self.place, self.placed
        return heir

    def __dealloc__(self):
        self.withdraw()  # before any Python runs, so that nothing finds this object half dead
        if self.release == BORROWED or api.abandoned:
            return
        try:
            self.free()
        except Exception as error:
            warn_failure(f"Freeing {self.size} bytes at {<uintptr_t>self.raw:#x}", error)


# Recycled memory.
#
# The driver takes a quarter of a small call to free one result and allocate the next. So the last few allocations
# of the device's own pool stay with their stream until the next wait, and a request for the same size there gets one.

cdef size_t LARGEST_RECYCLED = 16 << 20
cdef Py_ssize_t MOST_RECYCLED = 4
cdef list recycled = []


cdef inline bint never_ends(Queue queue) noexcept:
    """Any other stream, or a borrowed context, could end first, or would be kept from ending."""
    return queue.where.findable and (<uintptr_t>queue.raw == CU_STREAM_LEGACY or is_pooled(queue.parents))


cdef int recycle(Allocation allocation) except -1:
    if allocation.size <= LARGEST_RECYCLED:
        recycled.append(allocation)
        if len(recycled) > MOST_RECYCLED:
            del recycled[0]
    return 0


cdef Allocation take_recycled(Queue queue, size_t size):
    """None if there is none that fits."""
    cdef Allocation allocation
    cdef Py_ssize_t k
    for k in range(len(recycled) - 1, -1, -1):
        allocation = <Allocation>recycled[k]
        if allocation.size == size and allocation.stream.raw == queue.raw and allocation.context == queue.context:
            if capture_of(queue.raw):
                break
            del recycled[k]
            allocation.tracked = None
            return allocation
    return None


# Exported memory.
#
# A consumer names one stream, but can go on to use any. Only an event for the whole context covers those, and
# recording it spoils every capture under way. So such memory is set aside until the device is synchronised or there
# is too much of it. If a capture might then be running, the oldest is freed after just the streams that are known.

cdef size_t MOST_BYTES_ASIDE = 128 << 20
cdef Py_ssize_t MOST_ASIDE = 1024
cdef list aside = []
cdef size_t bytes_aside = 0


cdef int quarantine(Allocation allocation) except -1:
    global bytes_aside
    cdef Allocation heir = allocation.heir()
    cdef Queue own = heir.own_queue(), current
    for address in current_streams(own.device_id):
        current = queue_for(<CUstream><uintptr_t>address, own.where, None)
        if not capture_of(current.raw):
            current.lasts = False  # Later work there is not the consumer's.
            heir.usage().note(current, 0, UNORDERED)
    aside.append(heir)
    bytes_aside += heir.size
    if bytes_aside <= MOST_BYTES_ASIDE and len(aside) <= MOST_ASIDE:
        return 0
    if threading.active_count() == 1 and "jax" not in sys.modules and not any_capture_is_known(own):
        hold_until(mark_context(own.where), take_aside(own.context))
    while bytes_aside > MOST_BYTES_ASIDE or len(aside) > MOST_ASIDE:
        bytes_aside -= (<Allocation>aside[0]).size
        del aside[0]
    return 0


cdef list take_aside(CUcontext context):
    global bytes_aside
    cdef list taken = [each for each in aside if (<Allocation>each).context == context]
    aside[:] = [each for each in aside if (<Allocation>each).context != context]
    bytes_aside -= sum([(<Allocation>each).size for each in taken])
    return taken


cpdef bint release_unused(bint whole_device) except -1:
    """Frees what awaits recycling, and what the current context has set aside. Says whether there was any."""
    cdef CUcontext context = NULL
    cdef bint had_recycled = len(recycled)
    del recycled[:]
    cu.cuCtxGetCurrent(&context)
    return (whole_device and len(take_aside(context)) > 0) or had_recycled


after_waits.append(release_unused)


cdef int locate(CUdeviceptr pointer, Place* place) except -1:
    """Asks the driver what kind of memory an address is in. What it does not know is plain host memory."""
    cdef unsigned kind = 0, managed = 0
    cdef int device_id = -1
    cdef int[3] attributes = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    ]
    cdef void* answers[3]
    answers[0], answers[1], answers[2] = &kind, &managed, &device_id
    load_driver()
    with nogil:
        check(cu.cuPointerGetAttributes(3, attributes, answers, pointer))
    place.managed = managed != 0
    place.on_device = kind != 0
    place.on_host = place.managed or kind <= CU_MEMORYTYPE_HOST
    place.device_id = max(device_id, 0) if place.managed or not place.on_host else -1
    return 0
