"""Moves the memory of Arrays to the host, to other memory and to other libraries, each after its pending writes."""

from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

from cuda.core._driver.api cimport CU_STREAM_LEGACY, CUresult, CUstream, check, cu
from cuda.core._driver.handle cimport Scope, collect_after_wait, context_on, enter, leave
from cuda.core._memory.allocation cimport TO_GRAPH, TO_POOL, take_recycled
from cuda.core._memory.usage cimport EXPORTED, READS, WRITES, Capture, capture_on
from cuda.core._queues.device_base cimport DeviceBase, thread_device
from cuda.core._queues.queue cimport BLOCKED, capture_of, new_queue
from cuda.core._queues.stream cimport wrap_stream
from cuda.core._queues.waiting cimport poll_stream

cdef enum:
    STAGING_BYTES = 65536  # Whole pages of any size, so that registering them touches nothing else.
    SLOT_BYTES = 1024
    PORTABLE = 1

cdef char[2 * STAGING_BYTES] storage
cdef char* staging = <char*>((<uintptr_t>&storage[0] + STAGING_BYTES - 1) // STAGING_BYTES * STAGING_BYTES)
cdef list free_slots = None


cdef Buffer allocate_on(Queue queue, size_t size, bint outlives_call):
    """From the device's resource. If the stream may be gone by the time of the free, the legacy one takes that."""
    cdef DeviceBase device = thread_device(queue.device_id)
    cdef Allocation allocation = take_recycled(queue, size) if device.has_own_pool else None
    cdef Buffer buffer
    if allocation is None:
        buffer = device.take(size, wrap_stream(queue))
        allocation = buffer._allocation
        buffer.place()
    else:
        buffer = Buffer.__new__(Buffer)
        buffer._allocation, buffer.resource = allocation, device.resource
    allocation.is_array, allocation.is_recyclable = allocation.release == TO_POOL, device.has_own_pool
    if outlives_call and not queue.lasts and allocation.stream is not None:
        allocation.stream = new_queue(<CUstream><uintptr_t>CU_STREAM_LEGACY, queue.where, None)
        allocation.usage().home = None
        allocation.usage().note(queue, capture_of(queue.raw), WRITES)
    return buffer


cdef Queue home_of(Allocation allocation):
    """As this thread can use it. Memory with no home takes the legacy default stream."""
    cdef Queue home = allocation.usage().home
    if home is not None and home.here() == home.raw:
        return home
    context = context_on(allocation.place.device_id) if home is None else home.where
    return new_queue(<CUstream><uintptr_t>CU_STREAM_LEGACY, context, None)


cdef int order_or_refuse(Allocation allocation, Queue queue, uint64_t capture, Access access) except -1:
    if not allocation.usage().order(queue, capture, access):
        raise RuntimeError(
            "The Array was last used on a stream that is now capturing a graph, or by a graph while one is being "
            "captured, so work outside the capture cannot wait for it. Give the capturing stream, or end the capture"
        )
    return 0


cdef int note_use(Allocation allocation, Queue queue, uint64_t capture, Access access) except -1:
    cdef Capture graph
    if capture and allocation.release != TO_GRAPH:  # Memory that a graph allocates lives between its own two nodes.
        graph = capture_on(queue)
        graph.keep(allocation)
        if access != EXPORTED:
            graph.use(allocation.usage(), access != READS)
    return allocation.usage().note(queue, capture, access)


cdef int refuse_capture(CUstream stream) except -1:
    if capture_of(stream):
        raise RuntimeError("A copy to or from NumPy waits for the stream, so it cannot be captured into a graph")
    return 0


cdef int download(void* host, Allocation allocation, CUdeviceptr source, size_t size, Queue queue) except -1:
    """A copy to pageable memory would wait for the earlier work by itself, where Ctrl-C cannot end the wait.

    So the stream is polled first. A small copy is queued at once instead, into pinned memory, and saves a round trip.
    """
    global host_reads
    cdef Scope scope
    cdef CUresult status = enter(&scope, queue.context)
    cdef char* slot = NULL
    host_reads += 1
    try:
        check(status)
        refuse_capture(queue.raw)
        order_or_refuse(allocation, queue, 0, READS)
        if size <= SLOT_BYTES and has_free_slot():
            slot = staging + <Py_ssize_t>free_slots.pop()  # After an interrupt the copy goes on, and keeps its slot.
            with nogil:
                check(cu.cuMemcpyAsync(<uintptr_t>slot, source, size, queue.raw))
            allocation.usage().note(queue, 0, READS)
        poll_stream(queue.raw)
        with nogil:
            if not slot:
                check(cu.cuMemcpyAsync(<uintptr_t>host, source, size, queue.raw))
            check(cu.cuStreamSynchronize(queue.raw))
        if slot:
            memcpy(host, slot, size)
            free_slots.append(slot - staging)
    finally:
        leave(&scope, 0)
    return collect_after_wait(False)


cdef bint has_free_slot() except -1:
    """If the registration ends with its context, the slots are ordinary memory, and the copies still right."""
    global free_slots
    if free_slots is None:
        free_slots = []
        with nogil:
            check(cu.cuMemHostRegister(staging, STAGING_BYTES, PORTABLE))
        free_slots += range(0, STAGING_BYTES, SLOT_BYTES)
    return len(free_slots) > 0


cdef int upload(CUdeviceptr target, void* host, size_t size, Queue queue) except -1:
    cdef Scope scope
    cdef CUresult status = enter(&scope, queue.context)
    try:
        check(status)
        refuse_capture(queue.raw)
        poll_stream(queue.raw)
        with nogil:
            return check(cu.cuMemcpyAsync(target, <uintptr_t>host, size, queue.raw) or cu.cuStreamSynchronize(queue.raw))
    finally:
        leave(&scope, 0)


cdef int copy_between(Allocation target, Allocation source, CUdeviceptr start, size_t size, Queue queue) except -1:
    """Fills `target`, which has just been allocated on `queue`."""
    cdef Scope scope
    cdef CUresult status = enter(&scope, queue.context)
    cdef uint64_t capture = capture_of(queue.raw)
    try:
        check(status)
        order_or_refuse(source, queue, capture, READS)
        with nogil:
            check(cu.cuMemcpyAsync(<CUdeviceptr>target.raw, start, size, queue.raw))
        note_use(source, queue, capture, READS)
        return note_use(target, queue, capture, WRITES)
    finally:
        leave(&scope, 0)


cdef int hand_over(Allocation allocation, Queue consumer) except -1:
    """Orders a consumer's stream after all pending work, and later work and the free after the consumer's."""
    cdef Scope scope
    cdef CUresult status = enter(&scope, consumer.context)
    cdef uint64_t capture = capture_of(consumer.raw)
    allocation.is_exported = allocation.is_array
    try:
        check(status)
        if capture != BLOCKED:
            order_or_refuse(allocation, consumer, capture, EXPORTED)
            note_use(allocation, consumer, capture, EXPORTED)
    finally:
        leave(&scope, 0)
    return 0
