"""Which stream a call runs on, what it waits for, and what it keeps alive. docs/streams.md states the rules.

A call goes through choose_stream(), order(), its launches, settle() and leave(). When all its arrays are on the one
stream, none of those reaches the driver but to ask whether that stream is capturing.
"""

cimport cython
from cpython.list cimport PyList_SetSlice
from libc.stdint cimport uintptr_t

cimport cuda.core._driver.api as api
from cuda.core._arrays.array cimport allocation_in
from cuda.core._arrays.reading cimport CUPY_ARRAY, OURS, TENSOR
from cuda.core._arrays.tensor_impl cimport raise_version
from cuda.core._arrays.transfer cimport note_use, order_or_refuse
from cuda.core._driver.api cimport CU_STREAM_LEGACY, check, cu
from cuda.core._driver.handle cimport current_context, primary_context
from cuda.core._memory.allocation cimport Allocation
from cuda.core._memory.usage cimport READS, WRITES, Access, Capture, capture_on
from cuda.core._queues.faults cimport raise_for, stream_key
from cuda.core._queues.holding cimport hold_until_done
from cuda.core._queues.neighbours cimport current_streams
from cuda.core._queues.queue cimport BLOCKED, capture_of, new_queue, queue_for
from cuda.core._queues.stream cimport context_of_raw, default_stream, is_capturing, is_default, raw_stream

cdef CUstream LEGACY = <CUstream><uintptr_t>CU_STREAM_LEGACY


@cython.no_gc
cdef class Work:
    """The base of Call."""

    def __cinit__(self):
        self.arrays, self.kept = [], []

    cdef int add_array(self, object value, ArrayInfo* info) except -1:
        cdef uint64_t bit = <uint64_t>1 << len(self.arrays)
        cdef CUstream stream = info.stream if info.stream else LEGACY
        cdef int k
        self.arrays.append(value)
        if info.origin == OURS and info.device_id >= 0:
            self.ours |= bit
        elif info.origin == TENSOR or info.origin == CUPY_ARRAY:
            self.ambient |= bit
            self.tensors |= bit if info.origin == TENSOR else 0
        if not info.has_stream:
            return 0
        for k in range(self.producer_count):
            if self.producers[k] == stream:
                return 0
        if self.producer_count == MAX_PRODUCERS:
            raise ValueError(f"The arrays come from more than {MAX_PRODUCERS} different streams")
        self.producers[self.producer_count] = stream
        self.producer_count += 1
        return 0

    cdef int choose_stream(self, object stream) except -1:
        """Also makes the stream's context current, until leave()."""
        cdef Handle current = current_context()
        self.given_stream = self.owner = stream
        self.queue = (self.natural_stream() if stream is None else raw_stream(stream)) or LEGACY
        if current is not None and api.visible_devices == 1:
            self.where = current  # The stream is on the same device, and a launch takes its context from the stream.
        elif not is_default(self.queue):
            self.where = context_of_raw(self.queue)
        elif current is not None and self.device in (current.device_id, NO_DEVICE):
            self.where = current
        else:
            self.where = primary_context(max(self.device, 0))
        if self.device not in (self.where.device_id, NO_DEVICE):
            raise ValueError(f"stream belongs to device {self.where.device_id}, but the arrays are on device {self.device}")
        if current is None or current.raw != self.where.raw:
            check(cu.cuCtxPushCurrent(self.where.raw))
            self.pushed = True
        self.device, self.context, self.capture = self.where.device_id, self.where.raw, capture_of(self.queue)
        if self.capture == BLOCKED:
            raise RuntimeError(
                "The call would run on the legacy default stream, which would spoil the capture that a blocking stream "
                "has under way. Give it that stream, or a non-blocking one"
            )
        return 0

    cdef CUstream natural_stream(self) except? <CUstream>-1:
        """One that is capturing; or else that of the first foreign array; or else the home of our first."""
        cdef CUstream chosen = self.producers[0] if self.producer_count else NULL, other
        cdef Queue home
        cdef int k
        for k in range(1, self.producer_count):
            if self.producers[k] != LEGACY and is_capturing(self.producers[k]):
                return self.producers[k]
        for k in range(len(self.arrays) if self.ours else 0):
            home = allocation_in(self.arrays[k]).usage().home if self.ours >> k & 1 else None
            if home is not None and (other := home.here()) != chosen:
                if not chosen or (other != LEGACY and is_capturing(other) and not is_capturing(chosen)):
                    chosen, self.owner = other, home
        for address in () if self.ambient else current_streams(max(self.device, 0)):
            other = <CUstream><uintptr_t>address
            if is_capturing(other) or (self.ours and chosen == NULL):
                chosen, self.owner = other, None
        if chosen == NULL:
            return default_stream()._handle.raw
        return chosen

    cdef Queue name(self):
        if self.named is None:
            self.named = queue_for(self.queue, self.where, self.owner)
        return self.named

    cdef int order(self) except -1:
        cdef Allocation allocation
        cdef Queue home
        cdef int k
        raise_for(stream_key(self.queue, self.context))
        for k in range(self.producer_count):
            if self.producers[k] != self.queue:
                self.follow_producer(self.producers[k])
        for k in range(len(self.arrays) if self.ours else 0):
            allocation = allocation_in(self.arrays[k]) if self.ours >> k & 1 else None
            if allocation is None or allocation.is_only(self.queue, self.context):
                continue
            home = allocation.usage().home
            order_or_refuse(allocation, self.name(), self.capture, access_to(self, k))
            if self.given_stream is None and access_to(self, k) == WRITES and home is not None:
                join(self, home)
        return 0

    cdef int follow_producer(self, CUstream producer) except -1:
        cdef Queue source = new_queue(producer, self.where if is_default(producer) else context_of_raw(producer), None)
        if not self.name().follow(source, self.capture):
            raise RuntimeError(
                "The current stream of an argument's library is capturing a graph, but the call's stream is not, so "
                "the call would escape the capture. Give no stream, or one that has joined the capture"
            )
        if self.given_stream is None:
            return join(self, source)
        self.crosses = True
        return 0

    cdef int keep_code(self, object code) except -1:
        return capture_on(self.name()).keep(code) if self.capture else 0

    cdef int settle(self) except -1:
        """Records what has been queued. It runs after a failure too, since some of the work may have been."""
        cdef Allocation allocation
        cdef Queue waiter
        cdef int k
        for k in range(len(self.arrays) if self.ours else 0):
            allocation = allocation_in(self.arrays[k]) if self.ours >> k & 1 else None
            if allocation is not None and (self.capture or not allocation.is_only(self.queue, self.context)):
                note_use(allocation, self.name(), self.capture, access_to(self, k))
        if self.context:
            self.keep_foreign()
        for waiter in self.joined or ():
            waiter.follow(self.name(), self.capture)
        for k in range(len(self.arrays) if self.knows_writes else 0):
            if (self.written & self.tensors) >> k & 1:
                raise_version(self.arrays[k])
        return 0

    cdef int keep_foreign(self) except -1:
        """An array of PyTorch or CuPy needs no keeping if its library's stream runs the work, or waits for it."""
        cdef uint64_t safe = self.ours | (0 if self.crosses or self.capture else self.ambient)
        cdef uint64_t foreign = ~safe & (<uint64_t>-1 >> (MAX_ARRAYS - len(self.arrays))) if self.arrays else 0
        cdef Capture graph
        cdef int k
        if not (foreign or self.kept):
            return 0
        if not self.capture:
            return hold_until_done(self.name(), chosen_arrays(self, foreign) + self.kept)
        graph = capture_on(self.name())
        if self.tensors and graph.notes is None:
            from cuda.core._arrays.tensors import Segments

            graph.notes = Segments()
        for k in range(len(self.arrays)):
            if foreign >> k & 1 and not (self.tensors >> k & 1 and graph.notes.is_private(self.arrays[k].data_ptr())):
                graph.keep(self.arrays[k].detach() if self.tensors >> k & 1 else self.arrays[k])
        for owner in self.kept:
            graph.keep(owner)
        return 0

    cdef int leave(self) except -1:
        cdef CUcontext popped
        self.joined, self.crosses = None, False
        if self.pushed:
            self.pushed = False
            check(cu.cuCtxPopCurrent(&popped))
        return 0

    cdef int clear_arguments(self) except -1:
        self.ours = self.tensors = self.ambient = self.capture = self.producer_count = self.knows_writes = 0
        self.queue = self.context = NULL
        self.given_stream = self.owner = self.where = self.named = None
        PyList_SetSlice(self.arrays, 0, len(self.arrays), ())
        return PyList_SetSlice(self.kept, 0, len(self.kept), ()) if self.kept else 0


cdef inline Access access_to(Work work, int array) noexcept:
    return WRITES if not work.knows_writes or work.written >> array & 1 else READS


cdef int join(Work work, Queue stream) except -1:
    """A capture takes in no stream that is not part of it already."""
    if not stream.is_stream(work.queue, work.context) and stream.here() == stream.raw:
        if capture_of(stream.raw) == work.capture:
            work.joined = [*(work.joined or ()), stream]
    return 0


cdef list chosen_arrays(Work work, uint64_t bits):
    cdef Py_ssize_t k
    return [work.arrays[k] for k in range(len(work.arrays)) if bits >> k & 1]
