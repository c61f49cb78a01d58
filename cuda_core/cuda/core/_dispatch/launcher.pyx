"""Calls of just-in-time kernels that stay in native code from `kernel[grid, block](...)` to the driver."""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memcmp

from cuda.core._dispatch.call cimport NARROW_LIMIT, Call
from cuda.core._dispatch.packer cimport Packer
from cuda.core._dispatch.plan cimport Launch, LaunchPlan
from cuda.core._dispatch.work cimport NO_DEVICE

from operator import index

cdef enum:
    MAX_BLOCKS_X = 2147483647


@cython.final
cdef class Latest:
    """A call to use again, and the plan that its key, block and width led to."""

    cdef Call call
    cdef list key
    cdef tuple block
    cdef bint wide
    cdef LaunchPlan plan
    cdef object value  # for a Memo

    def __cinit__(self):
        self.call, self.key = Call.__new__(Call), []


@cython.final
cdef class Shortcut:
    """Packs a function's captures and arguments with no Python, for as long as its helpers stay the same.

    A read is (owner, name): an item of a dict, or else an attribute. Each of `watched` adds the object that
    the read must still give, with Ellipsis for a missing item. The values of `passed` are packed, by a packer
    that takes them and then the arguments.
    """

    cdef readonly tuple watched, passed
    cdef Packer packer
    cdef dict plans
    cdef Latest latest

    def __init__(self, watched, passed, Packer packer not None):
        self.watched, self.passed = tuple([(a, b, c) for a, b, c in watched]), tuple([(a, b) for a, b in passed])
        self.packer, self.plans = packer, {}

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef tuple values(self, tuple arguments):
        """What there is to pack, or None if a watched value has changed."""
        cdef tuple read
        for read in self.watched:
            if fetch(read[0], read[1]) is not read[2]:
                return None
        return tuple([fetch(read[0], read[1]) for read in self.passed]) + arguments if self.passed else arguments

    def pack(self, tuple arguments not None):
        """A call to `remember`, or None if a watched value has changed."""
        values = self.values(arguments)
        return None if values is None else self.packer(*values)

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef bint run(self, Configured given, tuple arguments) except -1:
        """False if it has no plan for these arguments."""
        cdef Latest latest
        cdef bint changed, wide
        cdef tuple values = self.values(arguments)
        if values is None:
            return False
        latest, self.latest = self.latest, None  # A thread that comes meanwhile makes its own.
        if latest is None:
            latest = Latest.__new__(Latest)
        try:
            changed = self.packer.fill(latest.call, latest.key, values)
        except (TypeError, ValueError, OverflowError):
            return False  # _prepare() meets the same error, and knows the names for it.
        wide = given.wide or latest.call.is_wide
        if changed or wide != latest.wide or (given.block is not latest.block and given.block != latest.block):
            latest.plan = self.plans.get((tuple(latest.key), given.block, wide))
            latest.block, latest.wide = given.block, wide
            if latest.plan is None or latest.call.device == NO_DEVICE:
                return False
        latest.plan.run(latest.call, &given.launch, given.stream)
        latest.call.reset()
        self.latest = latest
        return True

    def remember(self, Call call not None, block, bint wide, LaunchPlan plan not None):
        """Keeps `plan` for later calls with the same key, block and width of indices."""
        self.plans[call.key, block, wide] = plan


@cython.final
cdef class Memo:
    """A dictionary whose keys are what `packer` makes of some arguments. A look-up runs no Python."""

    cdef Packer packer
    cdef dict found
    cdef Latest latest

    def __init__(self, Packer packer not None):
        self.packer, self.found = packer, {}

    def get(self, tuple values not None):
        """What was put for arguments with the same key, or None."""
        cdef Latest latest
        latest, self.latest = self.latest, None
        if latest is None:
            latest = Latest.__new__(Latest)
        if self.packer.fill(latest.call, latest.key, values) or latest.value is None:
            latest.value = self.found.get(tuple(latest.key))
        latest.call.reset()
        self.latest = latest
        return latest.value

    def put(self, tuple values not None, value):
        """Remembers `value` for arguments like these."""
        self.found[self.packer(*values).key], self.latest = value, None


cdef inline object fetch(object owner, object name):
    if type(owner) is not dict:
        return getattr(owner, name, Ellipsis)
    cdef PyObject* found = PyDict_GetItemWithError(owner, name)
    return <object>found if found else Ellipsis


cdef class Launcher:
    """The base of a callable kernel that takes `count` arguments. A subclass has two methods.

    `_bind(args, keywords)` returns a tuple of `count` arguments. `_prepare(arguments, block, wide, stream)`
    returns (call, plan), and may set `_shortcut` and have it remember the plan. `block` is None if no grid is
    given. `wide` says that a thread's index along some axis may not fit in 30 bits.

    With `_takes_stream_alone`, the grid is never given, and `kernel[stream]` means `kernel[None, None, stream]`.
    With `_chooses_block`, so it does, and there are also `kernel[grid]` and `kernel[grid, stream]`.
    """

    cdef public Shortcut _shortcut
    cdef public bint _takes_stream_alone, _chooses_block
    cdef Py_ssize_t count
    cdef int64_t[3] cluster, extents
    cdef tuple block  # the latest that was given, as `extents` is

    def __init__(self, Py_ssize_t count, cluster):
        self.count, self.cluster = count, cluster

    def __call__(self, *args, **keywords):
        self.launch(NOTHING_GIVEN, self._bind(args, keywords) if keywords or len(args) != self.count else args)

    def __getitem__(self, launch):
        """`kernel[grid, block]`, `[grid, block, stream]` or `[grid, block, stream, shared_bytes]`.

        With None for both grid and block they follow from the arguments, as in a plain call.
        """
        cdef Configured given = Configured.__new__(Configured)
        cdef int64_t[3] block
        cdef int axis
        if self._takes_stream_alone or self._chooses_block:
            if type(launch) is tuple and len(<tuple>launch) == 3 and launch[0] is None and launch[1] is None:
                launch = launch[2]
            elif self._chooses_block and (isinstance(launch, (tuple, list)) or PyIndex_Check(launch)):
                if type(launch) is tuple and len(<tuple>launch) == 2 and not is_number(launch[1]):
                    launch, given.stream = <tuple>launch
                read_extents("grid", launch, 0, given.launch.grid)
                given.launcher, given.launch.has_grid = self, True
                return given
            if isinstance(launch, (tuple, int)):
                raise TypeError(f"The grid of {self.__name__} follows from its outputs; only a stream goes in []")
            given.launcher, given.stream = self, launch
            return given
        if type(launch) is not tuple or not 2 <= len(<tuple>launch) <= 4:
            raise TypeError(f"A launch is [grid, block], then optionally a stream and shared bytes; got {launch!r}")
        cdef tuple parts = <tuple>launch
        if parts[0] is not None or parts[1] is not None:
            read_extents("grid", parts[0], 0, given.launch.grid)
            read_extents("block", parts[1], 1, block)
            if memcmp(block, self.extents, sizeof(block)):
                self.block = (block[0], block[1], block[2])
                self.extents = block
            given.block, given.launch.has_grid = self.block, True
            for axis in range(3):
                given.wide |= <double>given.launch.grid[axis] * self.cluster[axis] * block[axis] > NARROW_LIMIT
        given.launcher = self
        if len(parts) > 2:
            given.stream = parts[2]
        if len(parts) > 3:
            if not 0 <= index(parts[3]) < 1 << 31:
                raise ValueError(f"{parts[3]} is not a possible number of shared bytes")
            given.launch.shared_bytes = parts[3]
        return given

    cdef int launch(self, Configured given, tuple arguments) except -1:
        cdef Shortcut shortcut = self._shortcut
        cdef Call call
        cdef LaunchPlan plan
        if shortcut is not None and shortcut.run(given, arguments):
            return 0
        call, plan = self._prepare(arguments, given.block, given.wide, given.stream)
        return plan.run(call, &given.launch, given.stream)


@cython.final
@cython.freelist(4)
cdef class Configured:
    """A kernel with its launch. It can be kept, and called any number of times."""

    cdef Launcher launcher
    cdef Launch launch
    cdef tuple block
    cdef object stream
    cdef bint wide

    def __init__(self):
        raise TypeError("A launch comes from kernel[grid, block]")

    def __call__(self, *args, **keywords):
        cdef Launcher launcher = self.launcher
        launcher.launch(self, launcher._bind(args, keywords) if keywords or len(args) != launcher.count else args)


cdef Configured NOTHING_GIVEN = Configured.__new__(Configured)


cdef inline bint is_number(object value) noexcept:
    return PyIndex_Check(value) or isinstance(value, float)


cdef int read_extents(str name, object given, int least, int64_t* extents) except -1:
    cdef int overflow
    if type(given) is int:
        extents[0], extents[1], extents[2] = PyLong_AsLongLongAndOverflow(given, &overflow), 1, 1
        if not overflow and least <= extents[0] <= MAX_BLOCKS_X:
            return 0
    cdef tuple parts = tuple(given) if isinstance(given, (tuple, list)) else (given,)
    cdef Py_ssize_t axis
    cdef bint valid = 1 <= len(parts) <= 3
    for axis in range(3):
        try:
            extents[axis] = index(parts[axis]) if axis < len(parts) else 1
            valid &= least <= extents[axis] <= MAX_BLOCKS_X
        except (TypeError, OverflowError):
            valid = False
    if not valid:
        raise ValueError(f"{name} must be an int or a tuple of up to 3, each from {least} to 2**31 - 1; got {given!r}")
    return 0
