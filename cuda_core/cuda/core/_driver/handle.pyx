"""Ownership. Every driver resource is owned by one Handle, and Python's reference count decides its end.

A wrapper (Stream, Buffer, Kernel...) holds a Handle, and close() drops it. A Handle holds the Handles that
must outlive it and never a wrapper. Handles are hidden from the cycle collector, so a parent is always
intact while its child is destroyed.
"""

cimport cython
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc

cimport cuda.core._driver.api as api
from cuda.core._driver.api cimport CU_STREAM_CAPTURE_STATUS_ACTIVE, check, error_for, load_driver, warn_failure

from numbers import Integral


cdef extern from "Python.h":
    int Py_AddPendingCall(int (*function)(void*) noexcept, void* argument) nogil

cdef enum:
    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1
    CU_GRAPH_USER_OBJECT_MOVE = 1

cdef dict published = {}  # raw handle -> address of its Handle, which removes itself when it dies
cdef dict primary_contexts = {}  # device -> Handle. Other libraries share these, so they are never released.
cdef Handle latest_primary = None


@cython.no_gc
cdef class Handle:
    """Owns `raw`. At the end `destroy(raw)` runs with `context` current, and then `parents` are dropped."""

    def __init__(self, raw, destroy=None, Handle context=None, parents=()):
        self.raw = <void*><uintptr_t>int(raw)
        self.finalizer = destroy
        self.parents = (context, *parents)
        self.context = context.raw if context is not None else NULL
        self.device_id = context.device_id if context is not None else -1

    @staticmethod
    def of_context(raw, int device_id, Handle owner):
        """The Handle of a context that lives as long as `owner`."""
        cdef Handle self = Handle(raw)
        self.context, self.device_id, self.parents = self.raw, device_id, owner
        return self.publish()

    cpdef Handle publish(self):
        """Lets find_handle() recover this owner from the raw value."""
        published[<uintptr_t>self.raw] = <uintptr_t><PyObject*>self
        self.findable = True
        return self

    cdef void withdraw(self) noexcept:
        if self.findable:
            self.findable = False
            published.pop(<uintptr_t>self.raw, None)

    def disown(self):
        """Leaves the resource alive for good."""
        self.destructor, self.finalizer = NULL, None

    def __int__(self):
        return <uintptr_t>self.raw

    def __dealloc__(self):
        cdef Scope scope
        cdef CUresult status
        self.withdraw()
        if api.abandoned:
            return
        if self.destructor:
            with nogil:
                status = leave(&scope, enter(&scope, self.context) or self.destructor(self.raw))
            if status:
                warn_failure("Destroying a CUDA resource", error_for(status))
        elif self.finalizer is not None:
            status = enter(&scope, self.context)
            try:
                check(status)
                self.finalizer(<uintptr_t>self.raw)
            except Exception as error:
                warn_failure("Destroying a CUDA resource", error)
            finally:
                leave(&scope, 0)


cdef Handle new_handle(void* raw, Destructor destructor, Handle context):
    cdef Handle handle = Handle.__new__(Handle)
    handle.raw, handle.destructor, handle.parents, handle.device_id = raw, destructor, context, -1
    if context is not None:
        handle.context, handle.device_id = context.raw, context.device_id
    return handle


cdef Handle find_handle(void* raw):
    """The published owner of `raw`, or None if it belongs to someone else."""
    address = published.get(<uintptr_t>raw)
    return None if address is None else <Handle><PyObject*><uintptr_t>address


# Contexts


cdef Handle retain_primary(int device_id):
    global latest_primary
    cdef CUcontext raw
    with nogil:
        check(cu.cuDevicePrimaryCtxRetain(&raw, device_id))
    cdef Handle handle = find_handle(raw)
    if handle is None:
        handle = Handle.of_context(<uintptr_t>raw, device_id, None)
    primary_contexts[device_id] = latest_primary = handle
    return handle


cpdef Handle primary_context(int device_id):
    handle = primary_contexts.get(device_id)
    if handle is None:
        load_driver()
        return retain_primary(device_id)
    return <Handle>handle


cdef Handle context_handle(CUcontext raw):
    """The owner of a context, or a Handle that only borrows it."""
    if latest_primary is not None and latest_primary.raw == raw:
        return latest_primary
    cdef Handle handle = find_handle(raw)
    if handle is not None:
        return handle
    cdef Scope scope
    cdef int device_id, active = 0
    cdef unsigned flags
    with nogil:
        check(leave(&scope, enter(&scope, raw) or cu.cuCtxGetDevice(&device_id)))
        cu.cuDevicePrimaryCtxGetState(device_id, &flags, &active)
    if active and device_id not in primary_contexts and retain_primary(device_id).raw == raw:
        return <Handle>primary_contexts[device_id]  # Another library made it current.
    handle = new_handle(raw, NULL, None)
    handle.context, handle.device_id = raw, device_id
    return handle


cpdef Handle current_context():
    """This thread's context, or None."""
    cdef CUcontext raw
    load_driver()
    check(cu.cuCtxGetCurrent(&raw))
    return context_handle(raw) if raw else None


cpdef Handle ensure_context():
    """This thread's context. With none, device 0's primary context becomes current."""
    cdef Handle context = current_context()
    return activate_primary(0) if context is None else context


cpdef Handle context_on(int device_id):
    """This thread's context if it is on that device, and otherwise the device's primary one."""
    cdef Handle current = current_context()
    if current is not None and device_id in (-1, current.device_id):
        return current
    return primary_context(max(device_id, 0))


def activate_primary(int device_id):
    """Makes a primary context current, and revives it if another library has reset or released it."""
    cdef Handle context = primary_context(device_id)
    cdef unsigned flags
    cdef int active
    with nogil:
        check(cu.cuDevicePrimaryCtxGetState(device_id, &flags, &active))
    if not active:
        context = retain_primary(device_id)
    activate(context)
    return context


def activate(Handle context not None):
    with nogil:
        check(cu.cuCtxSetCurrent(context.raw))


@cython.final
cdef class within:
    """`with within(handle):` is enter() and leave() for Python, in the handle's context.

    None keeps the context.
    """

    cdef Scope scope
    cdef Handle handle

    def __init__(self, Handle handle):
        self.handle = handle

    def __enter__(self):
        load_driver()
        cdef CUresult status = enter(&self.scope, self.handle.context if self.handle is not None else NULL)
        if status:
            check(leave(&self.scope, status))

    def __exit__(self, kind, error, traceback):
        cdef CUresult status = leave(&self.scope, 0)
        if status and error is not None:
            error.add_note(f"The earlier context could not be restored either: {error_for(status)}")
        else:
            check(status)


# References held by the driver.
#
# The driver lets go on a thread of its own, which may neither call CUDA nor wait for the GIL. So it only
# links the reference into a list, and collect() drops it later on a Python thread.

cdef struct Held:
    PyObject* owners
    Held* next

cdef Held* released = NULL
cdef PyThread_type_lock released_lock = PyThread_allocate_lock()
postponed = []  # Handles that could not be destroyed yet. Dropping one tries again.
after_waits = []  # Functions that let go of what finished work was holding. Each is told if the whole device is idle.


cdef void* hold(object owners) except NULL:
    """A reference to `owners` that release_later() ends."""
    cdef Held* held = <Held*>malloc(sizeof(Held))
    if not held:
        raise MemoryError
    Py_INCREF(owners)
    held.owners = <PyObject*>owners
    return held


cdef void release_later(void* held) noexcept nogil:
    global released
    if api.abandoned:
        return
    PyThread_acquire_lock(released_lock, WAIT_LOCK)
    cdef bint first = released == NULL
    (<Held*>held).next = released
    released = <Held*>held
    PyThread_release_lock(released_lock)
    if first:
        Py_AddPendingCall(collect_soon, NULL)  # If its queue is full, the next synchronisation collects.


cdef int collect_soon(void* unused) noexcept:
    collect()
    return 0


cpdef int collect() except -1:
    """Drops what the driver has released, and retries postponed frees."""
    global released
    cdef Held* held = NULL
    cdef Held* following
    if released and not api.abandoned:
        with nogil:
            PyThread_acquire_lock(released_lock, WAIT_LOCK)
            held, released = released, NULL
            PyThread_release_lock(released_lock)
    while held:
        following = held.next
        Py_DECREF(<object>held.owners)
        free(held)
        held = following
    if postponed:
        retried = postponed[:]
        del postponed[:]
        del retried
    return 0


cdef int collect_after_wait(bint whole_device) except -1:
    collect()
    for release in reversed(after_waits):  # Higher layers, which register later, let go into lower ones.
        release(whole_device)
    return 0


cdef void* keep_in(CUgraph graph, object owners) except NULL:
    cdef void* held = hold(owners)
    cdef void* user_object
    cdef CUresult status
    with nogil:
        status = cu.cuUserObjectCreate(&user_object, held, release_later, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
        if status:
            release_later(held)
        else:
            status = cu.cuGraphRetainUserObject(graph, user_object, 1, CU_GRAPH_USER_OBJECT_MOVE)
            if status:
                cu.cuUserObjectRelease(user_object, 1)
    check(status)
    return user_object


def keep_in_graph(uintptr_t graph, owners):
    """Keeps `owners` alive until the graph, its copies, their executables and their launches are all gone.

    Returns the CUuserObject that does so.
    """
    return <uintptr_t>keep_in(<CUgraph>graph, owners)


cdef int keep_in_capture(CUstream stream, object owners) except -1:
    """keep_in_graph() for the graph that `stream` is capturing into."""
    cdef int state
    cdef CUgraph graph
    with nogil:
        check(cu.cuStreamGetCaptureInfo(stream, &state, NULL, &graph, NULL, NULL, NULL))
    if state == CU_STREAM_CAPTURE_STATUS_ACTIVE:
        keep_in(graph, owners)
    return 0


def checked_address(name, value):
    """An integer, or a handle of cuda.bindings, as an int.

    int() alone would round a float, parse a string, and take the item of a one-item array for its address.
    """
    if type(value) is int:
        return value
    is_handle = hasattr(value, "__int__") and not hasattr(value, "__float__")
    is_array = hasattr(value, "__dlpack__") and not isinstance(value, Integral)  # NumPy's scalars can have it too.
    if is_array or not (is_handle or hasattr(value, "__index__")):
        raise TypeError(f"{name} must be an address, not {type(value).__name__}")
    return int(value)
