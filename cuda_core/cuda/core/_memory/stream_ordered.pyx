"""The allocation fast path: stream-ordered pools."""

cimport cython
from libc.stdint cimport UINT64_MAX, uint64_t, uintptr_t

cimport cuda.core._driver.handle as handle
from cuda.core._memory.allocation cimport TO_GRAPH, TO_POOL, TO_RESOURCE, release_unused
from cuda.core._driver.api cimport (
    CU_STREAM_NON_BLOCKING,
    CUDA_ERROR_OUT_OF_MEMORY,
    CUcontext,
    CUdeviceptr,
    CUmemoryPool,
    CUresult,
    CUstream,
    check,
    cu,
    error_for,
    load_driver,
)
from cuda.core._driver.handle cimport Scope, collect, enter, keep_in_capture, leave, new_handle
from cuda.core._queues.stream cimport is_capturing, needed_for, stream_handle

from cuda.core._driver.handle import checked_address

cdef enum:
    CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4


cdef class StreamOrderedResource(MemoryResource):
    """A resource whose memory comes from cuMemAllocAsync and its kin."""

    def _bind(self, Handle pool not None, int device_id, bint on_host=False, bint managed=False,
              type buffer_type=None, bint in_graphs=False):
        self._handle, self.buffer_type, self.in_graphs = pool, buffer_type, in_graphs
        self.place = Place(device_id=device_id, on_device=True, on_host=on_host, managed=managed)

    def allocate(self, size, *, stream):
        """A Buffer of `size` bytes, ready for work queued on `stream` from now on."""
        return self.take(checked_size(size), stream_handle(stream))

    cdef bint allocates_natively(self) except -1:
        return type(self).allocate is StreamOrderedResource.allocate

    cdef object allocate_natively(self, object size, object stream):
        return self.take(checked_size(size), stream_handle(stream))

    def deallocate(self, ptr, size, *, stream):
        """Takes memory back once the work now queued on `stream` is done."""
        cdef CUdeviceptr address = 0 if ptr is None else checked_address("ptr", ptr)
        cdef Handle queue
        if address:
            queue = stream_handle(stream)
            with nogil:
                check(cu.cuMemFreeAsync(address, queue.raw))

    def _adopt(self, uintptr_t address, size_t size, stream, releaser):
        """A Buffer for an imported address, which `releaser.deallocate()` lets go of."""
        cdef Allocation allocation = self.prepare(size, stream_handle(stream))
        allocation.raw, allocation.release, allocation.resource = <void*>address, TO_RESOURCE, releaser
        return self.wrap(allocation)

    @cython.final
    cdef Allocation prepare(self, size_t size, Handle stream):
        if self._handle is None:
            raise RuntimeError(f"The {type(self).__name__} has been closed")
        cdef Allocation allocation = Allocation.__new__(Allocation)
        allocation.free_on(stream)
        allocation.size, allocation.parents = size, self._handle
        allocation.place, allocation.placed = self.place, True
        return allocation

    @cython.final
    cdef Buffer wrap(self, Allocation allocation):
        cdef Buffer buffer = Buffer.__new__(Buffer) if self.buffer_type is None else Buffer.__new__(self.buffer_type)
        buffer._allocation, buffer.resource = allocation, self
        return buffer

    cdef Buffer take(self, size_t size, Handle stream):
        if self._imported:
            raise TypeError("Cannot allocate from a mapped memory resource: only its own process can")
        cdef Allocation allocation = self.prepare(size, stream)
        if not size:
            return self.wrap(allocation)

        cdef CUmemoryPool pool = self._handle.raw
        cdef CUdeviceptr address = 0
        cdef Scope scope
        cdef CUresult status
        cdef bint capturing
        with nogil:
            status = enter(&scope, needed_for(stream.raw, allocation.context))
            capturing = is_capturing(stream.raw)
            if status:
                pass
            elif self.in_graphs:
                status = cu.cuMemAllocAsync(&address, size, stream.raw) if capturing else 0
            elif capturing:
                status = allocate_now(&address, size, pool, allocation.context)
            else:
                status = cu.cuMemAllocFromPoolAsync(&address, size, pool, stream.raw)
            if status == CUDA_ERROR_OUT_OF_MEMORY and not self.in_graphs:
                cu.cuMemPoolTrimTo(pool, 0)  # It has grown in vain, perhaps over the whole device.
            status = leave(&scope, status)
        if status == CUDA_ERROR_OUT_OF_MEMORY and not capturing and release_unused(True):
            return self.take(size, stream)
        if status:
            raise allocation_error(status, size, self.place.device_id, allocation)
        if self.in_graphs and not capturing:
            raise RuntimeError("A GraphMemoryResource allocates only on a stream that is capturing a graph")

        allocation.raw, allocation.release = <void*>address, TO_GRAPH if self.in_graphs else TO_POOL
        if capturing and not self.in_graphs:
            keep_in_capture(stream.raw, allocation)
        elif handle.postponed:
            collect()
        return self.wrap(allocation)


cdef CUresult allocate_now(CUdeviceptr* address, size_t size, CUmemoryPool pool, CUcontext context) noexcept nogil:
    """Memory for a stream that is capturing. It is real at once, and every replay of the graph uses it."""
    cdef CUstream aside
    cdef Scope scope
    cdef CUresult status = enter(&scope, context) or cu.cuStreamCreateWithPriority(&aside, CU_STREAM_NON_BLOCKING, 0)
    if not status:
        status = cu.cuMemAllocFromPoolAsync(address, size, pool, aside) or cu.cuStreamSynchronize(aside)
        cu.cuStreamDestroy(aside)
    return leave(&scope, status)


cpdef object allocation_error(CUresult status, size_t size, int device_id, Handle where):
    """The error for a failed allocation, with what is free in the context of `where`."""
    cdef size_t available = 0, total = 0
    cdef Scope scope
    doing = f"allocating {in_units(size)}"
    if status == CUDA_ERROR_OUT_OF_MEMORY and device_id >= 0:
        with nogil:
            leave(&scope, enter(&scope, where.context) or cu.cuMemGetInfo(&available, &total))
        doing += f"; device {device_id} has {in_units(available)} free of {in_units(total)}"
        if size < available:
            doing += ", so the limit may be the pool's max_size"
    return error_for(status, doing)


cdef str in_units(size_t size):
    for shift, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB")):
        if size >> shift:
            return f"{size / (1 << shift):.2f} {unit}"
    return f"{size} bytes"


cpdef size_t checked_size(object size) except? 0:
    if type(size) is not int:
        from operator import index

        size = index(size)
    try:
        return size
    except OverflowError:
        raise (ValueError if size < 0 else OverflowError)(f"{size} is not a possible size in bytes") from None


def device_pool(int device_id):
    """The device's current pool. Unless someone has set a threshold, it now keeps freed memory for reuse."""
    cdef CUmemoryPool pool
    cdef uint64_t threshold
    cdef Scope scope
    cdef CUresult status
    load_driver()
    with nogil:
        status = enter(&scope, NULL) or cu.cuDeviceGetMemPool(&pool, device_id)
        status = status or cu.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold)
        if not status and not threshold:
            threshold = UINT64_MAX
            status = cu.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold)
        check(leave(&scope, status))
    return new_handle(pool, NULL, None)
