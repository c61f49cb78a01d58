"""LaunchConfig and launch()."""

from libc.limits cimport UINT_MAX
from libc.stdint cimport uintptr_t

from cuda.core._code.arguments cimport note_arguments, owners_of, pack
from cuda.core._driver.api cimport CUlaunchAttribute, CUlaunchConfig, CUresult, CUstream, check, cu
from cuda.core._queues.faults cimport raise_on
from cuda.core._driver.handle cimport Handle, ensure_context, keep_in_capture
from cuda.core._code.kernel cimport Kernel
from cuda.core._queues.stream cimport Stream, context_of_raw, is_capturing, raw_stream
from cuda.core._memory.usage cimport note_replay

from operator import index

cdef enum:
    CU_LAUNCH_ATTRIBUTE_COOPERATIVE = 2
    CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4
    CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE = 5
    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6
    CU_LAUNCH_ATTRIBUTE_PRIORITY = 8
    MAX_ATTRIBUTES = 5
    STACK_WORDS = 256  # Most launches pack their arguments into this much stack.

POLICIES = ("DEFAULT", "SPREAD", "LOAD_BALANCING")
FIELDS = (
    "grid", "cluster", "block", "shmem_size", "is_cooperative", "programmatic_stream_serialization",
    "cluster_scheduling_policy_preference", "priority",
)


cdef class LaunchConfig:
    """The shape of a launch.

    `block` counts threads. `grid` counts blocks, or clusters if `cluster` is given. `shmem_size` is each block's
    dynamic shared memory, in bytes. With `is_cooperative` the whole grid can synchronise, and must fit on the GPU at
    once. With `programmatic_stream_serialization` the kernel may start before its predecessor in the stream ends.
    """

    cdef tuple _grid, _cluster, _block
    cdef str policy
    cdef int _priority
    cdef public unsigned shmem_size
    cdef public bint is_cooperative
    cdef public bint programmatic_stream_serialization
    cdef unsigned[3] blocks, threads, cluster_blocks
    cdef object __weakref__

    def __init__(self, grid=None, cluster=None, block=None, shmem_size=None, is_cooperative=False,
                 programmatic_stream_serialization=False, cluster_scheduling_policy_preference=None, priority=None):
        self.reshape(grid, cluster, block)
        if shmem_size is not None:
            if not 0 <= index(shmem_size) <= UINT_MAX:
                raise ValueError(f"shmem_size={shmem_size} is not a possible size in bytes")
            self.shmem_size = shmem_size
        self.is_cooperative = is_cooperative
        self.programmatic_stream_serialization = programmatic_stream_serialization
        if cluster_scheduling_policy_preference is not None:
            self.cluster_scheduling_policy_preference = cluster_scheduling_policy_preference
        if priority:
            self.priority = priority

    cdef int reshape(self, grid, cluster, block) except -1:
        grid, block = three_extents("grid", grid), three_extents("block", block)
        blocks = grid
        if cluster is not None:
            cluster = three_extents("cluster", cluster)
            blocks = three_extents("grid times cluster", tuple([g * c for g, c in zip(grid, cluster)]))
            self.cluster_blocks = cluster
        self._grid, self._cluster, self._block = grid, cluster, block
        self.blocks, self.threads = blocks, block
        return 0

    @property
    def grid(self):
        """The blocks of the grid, or its clusters if it has them, as (x, y, z)."""
        return self._grid

    @grid.setter
    def grid(self, value):
        self.reshape(value, self._cluster, self._block)

    @property
    def cluster(self):
        """The blocks of a cluster, as (x, y, z), or None."""
        return self._cluster

    @cluster.setter
    def cluster(self, value):
        self.reshape(self._grid, value, self._block)

    @property
    def block(self):
        """The threads of a block, as (x, y, z)."""
        return self._block

    @block.setter
    def block(self, value):
        self.reshape(self._grid, self._cluster, value)

    @property
    def cluster_scheduling_policy_preference(self):
        """One of "DEFAULT", "SPREAD" and "LOAD_BALANCING", or None for the kernel's own."""
        return self.policy

    @cluster_scheduling_policy_preference.setter
    def cluster_scheduling_policy_preference(self, value):
        if value is not None and value not in POLICIES:
            raise ValueError(f"cluster_scheduling_policy_preference is {value!r}; expected one of {POLICIES}")
        self.policy = None if value is None else POLICIES[POLICIES.index(value)]

    @property
    def priority(self):
        """Lower numbers run first. 0 takes the stream's priority."""
        return self._priority

    @priority.setter
    def priority(self, value):
        from cuda.core._queues.stream import checked_priority

        self._priority = checked_priority(ensure_context(), value) if value else 0

    cdef void to_native(self, CUlaunchConfig* native, CUlaunchAttribute* attributes, CUstream stream) noexcept:
        native.grid, native.block = self.blocks, self.threads
        native.sharedMemBytes, native.hStream, native.attrs, native.numAttrs = self.shmem_size, stream, attributes, 0
        if self._cluster is not None:
            add(native, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, self.cluster_blocks[0])
            attributes[0].value[1], attributes[0].value[2] = self.cluster_blocks[1], self.cluster_blocks[2]
        if self.is_cooperative:
            add(native, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1)
        if self.programmatic_stream_serialization:
            add(native, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 1)
        if self.policy is not None:
            add(native, CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, POLICIES.index(self.policy))
        if self._priority:
            add(native, CU_LAUNCH_ATTRIBUTE_PRIORITY, self._priority)

    def _native(self, stream):
        """The bytes of a CUlaunchConfig, followed by the attributes that it points to."""
        storage = bytearray(sizeof(CUlaunchConfig) + MAX_ATTRIBUTES * sizeof(CUlaunchAttribute))
        cdef CUlaunchConfig* native = <CUlaunchConfig*><char*>storage
        self.to_native(native, <CUlaunchAttribute*>(native + 1), raw_stream(stream))
        return storage, <uintptr_t>native

    def _fields(self):
        return tuple([getattr(self, name) for name in FIELDS])

    def __reduce__(self):
        return type(self), self._fields()

    def __eq__(self, other):
        return self._fields() == other._fields() if isinstance(other, LaunchConfig) else NotImplemented

    def __hash__(self):
        return hash(self._fields())

    def __repr__(self):
        given = [f"{name}={value!r}" for name, value in zip(FIELDS, self._fields()) if value]
        return f"LaunchConfig({', '.join(given)})"


cdef inline void add(CUlaunchConfig* native, int attribute, int value) noexcept:
    native.attrs[native.numAttrs].id = attribute
    native.attrs[native.numAttrs].value[0] = value
    native.numAttrs += 1


cdef tuple three_extents(str name, object given):
    if type(given) is int and 1 <= given <= UINT_MAX:
        return given, 1, 1
    try:
        extents = [index(n) for n in given] if isinstance(given, (tuple, list)) else [index(given)]
    except TypeError:
        extents = []
    if not 1 <= len(extents) <= 3 or min(extents) < 1 or max(extents) > UINT_MAX:
        raise ValueError(f"{name} must be an int or a tuple of up to 3 ints, each from 1 to 2**32 - 1; got {given!r}")
    return tuple(extents + [1] * (3 - len(extents)))


cdef int warn_if_foreign(stream) except -1:
    """NVIDIA's has deprecated the stream protocol here, so a program that must run on both should hear of it."""
    if hasattr(stream, "__cuda_stream__") and not any([
        kind.__module__.startswith("cuda.") for kind in type(stream).__mro__
    ]):
        from cuda.core._deprecation import warn_deprecated

        warn_deprecated("launch() on another library's stream", use="Device().create_stream(stream)")
    return 0


def launch(stream, LaunchConfig config not None, Kernel kernel not None, *kernel_args):
    """Queues a kernel on a stream, or adds it to the graph that a GraphBuilder is capturing.

    The arguments are checked against the kernel's parameters. Numbers are converted to the parameter's size
    if they fit. A Buffer, or a contiguous device array of any library, is passed as its address.
    """
    cdef CUstream queue = raw_stream(stream)
    if not isinstance(stream, Stream):
        warn_if_foreign(stream)
    raise_on(queue)
    if kernel.count < 0:
        kernel.load_parameters(context_of_raw(queue).device_id)

    cdef void* stack[STACK_WORDS]
    cdef void** slots = stack
    cdef size_t needed = kernel.count * sizeof(void*) + kernel.total_size
    cdef bytearray heap
    if needed > sizeof(stack):
        heap = bytearray(needed)
        slots = <void**><char*>heap
    cdef bint has_objects = pack(kernel, kernel_args, <char*>(slots + kernel.count), slots, queue)

    cdef CUlaunchConfig native
    cdef CUlaunchAttribute[MAX_ATTRIBUTES] attributes
    cdef CUresult status
    cdef bint capturing
    config.to_native(&native, attributes, queue)
    with nogil:
        if native.numAttrs:
            status = cu.cuLaunchKernelEx(&native, kernel.raw, slots, NULL)
        else:
            status = cu.cuLaunchKernel(
                kernel.raw, native.grid[0], native.grid[1], native.grid[2], native.block[0], native.block[1],
                native.block[2], native.sharedMemBytes, queue, slots, NULL,
            )
        capturing = is_capturing(queue)
    if status:
        from cuda.core._code.kernel_info import launch_error

        raise launch_error(status, config, kernel)
    if capturing:
        keep_in_capture(queue, owners_of(kernel, kernel_args))
    if has_objects:
        note_arguments(kernel_args, queue)


def launch_graph(Handle executable not None, stream):
    cdef CUstream queue = raw_stream(stream)
    raise_on(queue)
    with nogil:
        check(cu.cuGraphLaunch(executable.raw, queue))
    note_replay(stream)
