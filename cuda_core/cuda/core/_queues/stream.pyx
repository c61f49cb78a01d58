"""Streams and events."""

import os
from operator import index

from cuda.core._driver.api cimport (
    CU_EVENT_BLOCKING_SYNC,
    CU_EVENT_DISABLE_TIMING,
    CU_EVENT_INTERPROCESS,
    CU_STREAM_LEGACY,
    CU_STREAM_NON_BLOCKING,
    CUDA_ERROR_INVALID_CONTEXT,
    CUDA_ERROR_NOT_READY,
    check,
    error_for,
    load_driver,
)
from cuda.core._queues.faults cimport raise_for, raise_on, stream_key
from cuda.core._driver.handle cimport Scope, collect_after_wait, context_handle, enter, find_handle, leave, new_handle
from cuda.core._queues.waiting cimport mark, poll_event, poll_stream

from cuda import core
from cuda.core._driver.handle import checked_address

cdef enum:
    IMPORTED = 1 << 16  # Among an Event's flags, beside the driver's.


cdef class Stream:
    """A queue of GPU work that runs in order. `await stream` waits for the work queued so far."""

    def __init__(self, *args, **kwargs):
        raise RuntimeError("A Stream comes from Device.create_stream() or Stream.from_handle()")

    @staticmethod
    def from_handle(handle):
        """Wraps a raw stream. If cuda.core did not make it, the caller keeps it alive."""
        return wrap_stream(borrow(<CUstream><uintptr_t>checked_address("handle", handle), None))

    def close(self):
        """Lets go of the stream. It is destroyed once no buffer needs it either."""
        if self is not LEGACY and self is not PER_THREAD:
            self._handle = None

    @property
    def is_closed(self):
        """Whether `close` has been called."""
        return self._handle is None

    def __cuda_stream__(self):
        return 0, <uintptr_t>stream_handle(self).raw

    @property
    def handle(self):
        """The `CUstream`."""
        from cuda.core._driver.bindings import driver

        return driver.CUstream(address(self._handle))

    @property
    def is_nonblocking(self):
        """Whether the stream runs independently of the legacy default stream."""
        cdef unsigned flags
        check(cu.cuStreamGetFlags(usable(self).raw, &flags))
        return bool(flags & CU_STREAM_NON_BLOCKING)

    @property
    def priority(self):
        """Lower numbers run first."""
        cdef int priority
        check(cu.cuStreamGetPriority(usable(self).raw, &priority))
        return priority

    @property
    def device(self):
        """The device on which the stream's work runs."""
        return core.Device(context_of(stream_handle(self)).device_id)

    @property
    def context(self):
        """The context in which the stream's work runs."""
        return core.Context._wrap(context_of(stream_handle(self)))

    @property
    def resources(self):
        """The multiprocessors and work queues that the stream's context may use."""
        return self.context.resources

    def sync(self):
        """Blocks until the queued work is done, and raises any error that a checked kernel has found."""
        cdef Handle handle = usable(self)
        poll_stream(handle.raw)
        finish(handle)
        raise_on(handle.raw)

    def _wait(self):
        """sync() for clean-up, which must neither be interrupted nor raise for the work that it waits for."""
        finish(usable(self))

    def __await__(self):
        from cuda.core._queues.awaiting import wait_for_stream

        return wait_for_stream(self).__await__()

    def record(self, Event event=None, options=None):
        """Records `event`, or a new event made with `options`, and returns it."""
        cdef Handle handle = usable(self)
        if event is None:
            event = create_event(context_of(handle), options)
        elif options is not None:
            raise ValueError("options describe a new event, so they cannot be given together with an event")
        cdef Handle recorded = event_handle(event)
        cdef CUresult status
        with nogil:
            status = cu.cuEventRecord(recorded.raw, handle.raw)
        if status:
            on = context_of(handle).device_id
            mixed = f"the event is of device {recorded.device_id} and the stream of device {on}"
            raise error_for(status, mixed if on != recorded.device_id else None)
        event.recorded_on = stream_key(handle.raw, recorded.context)
        return event

    def wait(self, event_or_stream):
        """Makes later work wait for an event, or for the work now queued on another stream."""
        cdef Handle handle = usable(self)
        cdef Handle other, context
        if isinstance(event_or_stream, Event):
            other = event_handle(event_or_stream)
            with nogil:
                check(cu.cuStreamWaitEvent(handle.raw, other.raw, 0))
            return
        try:
            other = stream_handle(event_or_stream)
        except TypeError as error:
            raise ValueError(f"A stream can wait for an Event or a stream, not {event_or_stream!r}") from error
        context = context_of(other)
        with nogil:
            check(order_after(handle.raw, other.raw, context.raw))

    def create_graph_builder(self):
        """A builder that captures this stream's work into a graph."""
        return core.graph.GraphBuilder._on(wrap_stream(stream_handle(self)))

    def __eq__(self, other):
        if not isinstance(other, Stream):
            return NotImplemented
        return address(self._handle) == address((<Stream>other)._handle)

    def __hash__(self):
        return hash(address(self._handle))

    def __repr__(self):
        if self._handle is None or is_default(self._handle.raw):
            return str(self)
        return f"<Stream handle={address(self._handle):#x} context={<uintptr_t>self._handle.context:#x}>"

    def __str__(self):
        if self._handle is None:
            return "<Stream closed>"
        if is_default(self._handle.raw):
            return f"<Stream {'per-thread' if address(self._handle) == CU_STREAM_PER_THREAD else 'legacy'} default>"
        device = f" device={self._handle.device_id}" if self._handle.context else ""
        return f"<Stream handle={address(self._handle):#x}{device}>"


cdef class Event:
    """A point in a stream's work. `end - start` is in milliseconds, and `await event` waits for it."""

    def __init__(self, *args, **kwargs):
        raise RuntimeError("An Event comes from Stream.record() or Device.create_event()")

    def close(self):
        """Lets go of the event. Waits that are already queued still work."""
        self._handle = None

    @property
    def is_closed(self):
        """Whether `close` has been called."""
        return self._handle is None

    @property
    def handle(self):
        """The `CUevent`."""
        from cuda.core._driver.bindings import driver

        return driver.CUevent(address(self._handle))

    @property
    def is_timing_enabled(self):
        """Whether the event records a time, so that `end - start` works."""
        return not self.flags & CU_EVENT_DISABLE_TIMING

    @property
    def is_blocking_sync(self):
        """Whether sync() sleeps rather than spins."""
        return bool(self.flags & CU_EVENT_BLOCKING_SYNC)

    @property
    def is_ipc_enabled(self):
        """Whether the event can be sent to another process."""
        return bool(self.flags & CU_EVENT_INTERPROCESS)

    @property
    def is_done(self):
        """Whether the work before the latest record has finished. It does not wait."""
        cdef Handle handle = event_handle(self)
        cdef CUresult status
        with nogil:
            status = cu.cuEventQuery(handle.raw)
        return status != CUDA_ERROR_NOT_READY and check(status) == 0

    @property
    def device(self):
        """The device on which the event was made, or None if another process made it."""
        cdef Handle handle = event_handle(self)
        return None if self.flags & IMPORTED else core.Device(handle.device_id)

    @property
    def context(self):
        """The context in which the event was made, or None if another process made it."""
        cdef Handle handle = event_handle(self)
        return None if self.flags & IMPORTED else core.Context._wrap(context_handle(handle.context))

    def sync(self):
        """Blocks until the work before the event is done."""
        cdef Handle handle = event_handle(self)
        poll_event(handle.raw, not self.flags & CU_EVENT_BLOCKING_SYNC)
        with nogil:
            check(cu.cuEventSynchronize(handle.raw))
        collect_after_wait(False)
        raise_for(self.recorded_on)

    def __await__(self):
        from cuda.core._queues.awaiting import wait_for_event

        return wait_for_event(self, event_handle(self).device_id).__await__()

    @property
    def ipc_descriptor(self):
        """A picklable description from which another process can open this event."""
        from cuda.core._queues.event_sharing import export_event

        if self.descriptor is None:
            self.descriptor = export_event(self, event_handle(self))
        return self.descriptor

    @classmethod
    def from_ipc_descriptor(cls, ipc_descriptor):
        """Opens an event of another process."""
        from cuda.core._queues.event_sharing import import_event

        cdef Event event = wrap_event(import_event(ipc_descriptor), CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING)
        event.flags |= IMPORTED | (CU_EVENT_BLOCKING_SYNC if ipc_descriptor.is_blocking_sync else 0)
        event.descriptor = ipc_descriptor
        return event

    def __reduce__(self):
        return Event.from_ipc_descriptor, (self.ipc_descriptor,)

    def __isub__(self, other):
        return NotImplemented  # so `end -= start` makes a number of `end`

    def __sub__(self, other):
        if not isinstance(other, Event):
            return NotImplemented
        if not (self.is_timing_enabled and other.is_timing_enabled):
            raise RuntimeError("Both events need timing_enabled=True to be subtracted")
        cdef Handle start = event_handle(other), end = event_handle(self)
        cdef float milliseconds
        cdef CUresult status
        with nogil:
            status = cu.cuEventElapsedTime(&milliseconds, start.raw, end.raw)
        if status == CUDA_ERROR_NOT_READY:
            raise RuntimeError("One or both events have not completed: call sync() on the later one first")
        if status == 400:  # CUDA_ERROR_INVALID_HANDLE
            raise RuntimeError("Both events must be recorded, in one context, before they are subtracted")
        check(status)
        return milliseconds

    def __eq__(self, other):
        if not isinstance(other, Event):
            return NotImplemented
        return address(self._handle) == address((<Event>other)._handle)

    def __hash__(self):
        return hash(address(self._handle))

    def __repr__(self):
        return "<Event closed>" if self._handle is None else f"<Event handle={address(self._handle):#x}>"


cdef int finish(Handle stream) except -1:
    with nogil:
        check(cu.cuStreamSynchronize(stream.raw))
    return collect_after_wait(False)


cdef inline uintptr_t address(Handle handle) noexcept:
    return 0 if handle is None else <uintptr_t>handle.raw


# Any stream-like object to a stream


cdef CUstream raw_stream(object stream) except? <CUstream>-1:
    """The raw handle of a Stream, an object with `__cuda_stream__`, a CUstream, or a PyTorch or CuPy stream.
    """
    if isinstance(stream, Stream):
        return stream_handle(stream).raw
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is not None:
        answer = protocol() if callable(protocol) else protocol
        if not (isinstance(answer, tuple) and len(answer) == 2 and answer[0] == 0 and answer[1] is not None):
            from cuda.core._driver.errors import both

            message = f"{type(stream).__name__}.__cuda_stream__ gave {answer!r}; expected (0, handle)"
            raise both(RuntimeError, TypeError, message)
        return <CUstream><uintptr_t>int(answer[1])
    for kind in type(stream).__mro__:
        package = kind.__module__.partition(".")[0]
        if package == "torch" and hasattr(stream, "cuda_stream"):
            return <CUstream><uintptr_t>stream.cuda_stream
        if package == "cupy" and kind.__name__.endswith("Stream"):
            return <CUstream><uintptr_t>stream.ptr
        if package == "cuda" and kind.__name__ in ("CUstream", "cudaStream_t"):
            return <CUstream><uintptr_t>int(stream)
    advice = "Stream.from_handle() wraps an address" if isinstance(stream, int) else "device.default_stream is one"
    raise TypeError(f"Expected a Stream or an object with __cuda_stream__, got {type(stream).__name__}; {advice}")


cdef Handle borrow(CUstream raw, object owner):
    cdef Handle handle = None if is_default(raw) else find_handle(raw)
    if handle is None:
        handle = new_handle(raw, NULL, None)
        handle.parents = owner
    return handle


cpdef Handle stream_handle(object stream):
    """A Handle that keeps any stream-like object's stream alive."""
    if not isinstance(stream, Stream):
        return borrow(raw_stream(stream), stream)
    if (<Stream>stream)._handle is None:
        raise RuntimeError("The Stream has been closed")
    return (<Stream>stream)._handle


cdef inline Handle usable(Stream stream):
    load_driver()
    return stream_handle(stream)


cpdef Stream wrap_stream(Handle handle):
    cdef Stream stream = Stream.__new__(Stream)
    stream._handle = handle
    return stream


cpdef Stream as_stream(object stream):
    cdef Handle handle = stream_handle(stream)
    return <Stream>stream if isinstance(stream, Stream) else wrap_stream(handle)


cdef Handle context_of_raw(CUstream stream):
    cdef CUcontext context = NULL
    load_driver()
    if is_default(stream):
        check(cu.cuCtxGetCurrent(&context) or (0 if context else CUDA_ERROR_INVALID_CONTEXT))
    else:
        with nogil:
            check(cu.cuStreamGetCtx(stream, &context))
    return context_handle(context)


cpdef Handle context_of(Handle stream):
    """The context of a stream. That of a default stream is looked up at each use."""
    if stream.context:
        return context_handle(stream.context)
    cdef Handle context = context_of_raw(stream.raw)
    if not is_default(stream.raw):
        stream.context, stream.device_id = context.raw, context.device_id
    return context


def captures(stream):
    """is_capturing() for any stream-like object."""
    load_driver()
    return is_capturing(raw_stream(stream))


# Ordering


cdef CUresult order_after(CUstream waiter, CUstream stream, CUcontext context) noexcept nogil:
    """Makes `waiter` wait for the work now queued on `stream`, which belongs to `context`."""
    cdef CUevent event
    cdef CUresult status = mark(&event, stream, context)
    if not status:
        status = cu.cuStreamWaitEvent(waiter, event, 0)
        cu.cuEventDestroy(event)
    return status


# Creation


def checked_priority(Handle context, priority):
    """`priority`, if the context (None for the current one) has it. None is the lowest."""
    cdef Scope scope
    cdef int lowest, highest
    cdef CUcontext raw = context.raw if context is not None else NULL
    with nogil:
        check(leave(&scope, enter(&scope, raw) or cu.cuCtxGetStreamPriorityRange(&lowest, &highest)))
    if priority is None:
        return lowest
    if not highest <= index(priority) <= lowest:
        raise ValueError(f"priority={priority} is out of range: {highest} is the highest and {lowest} the lowest")
    return priority


def create_stream(Handle context not None, options=None):
    cdef unsigned flags = CU_STREAM_NON_BLOCKING
    cdef int priority = 0
    if options is not None:
        from cuda.core._driver.options import StreamOptions, coerce

        options = coerce(StreamOptions, options)
        flags = CU_STREAM_NON_BLOCKING if options.nonblocking else 0
        priority = checked_priority(context, options.priority)
    if context.parents is not None:
        return wrap_stream(create_green_stream(context, flags, priority))
    cdef Scope scope
    cdef CUstream raw
    with nogil:
        check(leave(&scope, enter(&scope, context.raw) or cu.cuStreamCreateWithPriority(&raw, flags, priority)))
    return wrap_stream(new_handle(raw, cu.cuStreamDestroy, context).publish())


cdef Handle create_green_stream(Handle context, unsigned flags, int priority):
    from cuda.core._driver.bindings import call, driver

    if flags != CU_STREAM_NON_BLOCKING:
        raise ValueError("The streams of a green context must be nonblocking")
    cdef uintptr_t raw = int(call(driver.cuGreenCtxStreamCreate, int(context.parents), flags, priority))
    return new_handle(<CUstream>raw, cu.cuStreamDestroy, context).publish()


def create_event(Handle context not None, options=None):
    cdef unsigned flags = CU_EVENT_DISABLE_TIMING
    if options is not None:
        from cuda.core._driver.options import EventOptions, coerce

        options = coerce(EventOptions, options)
        if options.ipc_enabled and options.timing_enabled:
            raise TypeError("An event cannot have both ipc_enabled and timing_enabled")
        flags = 0 if options.timing_enabled else CU_EVENT_DISABLE_TIMING
        flags |= CU_EVENT_BLOCKING_SYNC if options.blocking_sync else 0
        flags |= CU_EVENT_INTERPROCESS if options.ipc_enabled else 0
    cdef Scope scope
    cdef CUevent raw
    with nogil:
        check(leave(&scope, enter(&scope, context.raw) or cu.cuEventCreate(&raw, flags)))
    return wrap_event(new_handle(raw, cu.cuEventDestroy, context), flags)


cpdef Event wrap_event(Handle handle, unsigned flags):
    cdef Event event = Event.__new__(Event)
    event._handle, event.flags = handle, flags
    return event


cpdef Handle event_handle(Event event):
    if event is None:
        raise TypeError("Expected an Event, got None")
    if event._handle is None:
        raise RuntimeError("The Event has been closed")
    return event._handle


cdef bint wants_per_thread_stream() except -1:
    """Reads the variable as cuda.bindings does, so that both mean one thing by the default stream."""
    variable = "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"
    setting = os.environ.get(variable, "").strip() or "0"
    if not setting.removeprefix("-").isdecimal():
        raise ValueError(f"{variable} is {setting!r}; expected 0 or 1")
    return int(setting) != 0


cdef Stream LEGACY = Stream.from_handle(CU_STREAM_LEGACY)
cdef Stream PER_THREAD = Stream.from_handle(CU_STREAM_PER_THREAD)
cdef Stream DEFAULT = PER_THREAD if wants_per_thread_stream() else LEGACY
LEGACY_DEFAULT_STREAM, PER_THREAD_DEFAULT_STREAM = LEGACY, PER_THREAD


cpdef Stream default_stream():
    return DEFAULT
