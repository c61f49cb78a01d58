"""The allocations, library calls and launches of one planned operation, made with no Python between them.

A routine is written in terms, which stand for what differs from call to call. Memory is numbered in regions: the
call's arrays, then the routine's results. Region -1 is its scratch memory.
"""

cimport cython
from cpython.long cimport PyLong_AsUnsignedLongLongMask
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy

from cuda.core._arrays.array cimport Array, empty_on
from cuda.core._arrays.reading cimport OURS, ArrayInfo, read_argument
from cuda.core._dispatch.call cimport MAX_WORDS, Entry
from cuda.core._dispatch.host cimport run_on_host
from cuda.core._dispatch.work cimport MAX_ARRAYS
from cuda.core._driver.api cimport CU_STREAM_LEGACY

cdef enum:
    ALIGNMENT = 256  # of scratch memory, as cuBLAS asks of a workspace
    MOST_SPARE_BYTES = 1 << 20  # With more, an allocation costs little beside the work.


cdef struct Bases:
    uint64_t scratch
    uint64_t[MAX_ARRAYS] arrays


cdef class Term:
    """A value that is known only during a call."""

    cdef object value(self, Call call, Bases* bases):
        return None


@cython.final
cdef class Address(Term):
    """The address that lies `offset` bytes from a region's first item."""

    cdef int region
    cdef int64_t offset

    def __init__(self, int region, int64_t offset=0):
        if not -1 <= region < MAX_ARRAYS:
            raise ValueError(f"There is no region {region}")
        self.region, self.offset = region, offset

    cdef object value(self, Call call, Bases* bases):
        return (bases.scratch if self.region < 0 else bases.arrays[self.region]) + self.offset


@cython.final
cdef class Owner(Term):
    """The array that a region is."""

    cdef int region

    def __init__(self, int region):
        self.region = region

    cdef object value(self, Call call, Bases* bases):
        return call.arrays[self.region]


@cython.final
cdef class Given(Term):
    """One of the values that were packed."""

    cdef int position

    def __init__(self, int position):
        self.position = position

    cdef object value(self, Call call, Bases* bases):
        return call.values[self.position]


@cython.final
cdef class StreamHandle(Term):
    """The address of the call's stream. It is 0 for the legacy default stream, and on the host."""

    cdef object value(self, Call call, Bases* bases):
        return 0 if <uintptr_t>call.queue == CU_STREAM_LEGACY else <uintptr_t>call.queue


@cython.final
cdef class NewArray(Term):
    """An uninitialised Array on the call's stream. Its `strides`, in bytes, must leave no gaps."""

    cdef tuple shape, strides
    cdef object dtype

    def __init__(self, tuple shape not None, dtype, tuple strides not None):
        self.shape, self.dtype, self.strides = shape, dtype, strides

    cdef object value(self, Call call, Bases* bases):
        if not call.context:
            raise RuntimeError("A routine on the host cannot allocate an Array")
        cdef Array array = empty_on(call.name(), self.shape, self.dtype)
        array.strides = self.strides
        return array


cdef class Invoke(Term):
    """What a function returns. Those of its arguments that are terms stand for their values."""

    cdef object function
    cdef tuple arguments
    cdef uint64_t terms  # It has a bit for each argument.

    def __init__(self, function, *arguments):
        if len(arguments) > 64:
            raise ValueError(f"A function can be given 64 arguments, not {len(arguments)}")
        self.function, self.arguments = function, arguments
        self.terms = sum([isinstance(argument, Term) << k for k, argument in enumerate(arguments)])

    @cython.final
    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef tuple given(self, Call call, Bases* bases):
        if not self.terms:
            return self.arguments
        cdef tuple given = PyTuple_New(len(self.arguments))
        cdef Py_ssize_t k
        for k in range(len(self.arguments)):
            argument = (<Term>self.arguments[k]).value(call, bases) if self.terms >> k & 1 else self.arguments[k]
            Py_INCREF(argument)
            PyTuple_SET_ITEM(given, k, argument)
        return given

    cdef object value(self, Call call, Bases* bases):
        return self.function(*self.given(call, bases))


@cython.final
cdef class Update(Invoke):
    """A step that sets some state which only this routine changes. It is skipped while its arguments stay the same."""

    cdef tuple latest

    cdef object value(self, Call call, Bases* bases):
        cdef tuple given = self.given(call, bases)
        if given != self.latest:
            self.latest = None
            self.function(*given)
            self.latest = given


@cython.final
cdef class Run(Term):
    """Launches an entry point. Its last words are `extra`, integers or terms. Any before them are the call's."""

    cdef Entry entry
    cdef unsigned blocks
    cdef tuple extra

    def __init__(self, Entry entry not None, blocks, *extra):
        if not 0 < blocks < 1 << 31 or not len(extra) <= entry.words <= MAX_WORDS:
            raise ValueError(f"{entry.name} cannot be launched with {blocks} blocks and {len(extra)} words")
        self.entry, self.blocks, self.extra = entry, blocks, extra

    cdef object value(self, Call call, Bases* bases):
        cdef uint64_t[MAX_WORDS] words
        cdef Entry entry = self.entry
        cdef int count = entry.words - len(self.extra)
        cdef const char* failure
        if count > call.word_count or (entry.kernel is None if call.context else not entry.function):
            raise RuntimeError(f"{entry.name} was not built for this call")
        memcpy(words, call.words, 8 * count)
        for word in self.extra:
            words[count] = PyLong_AsUnsignedLongLongMask(evaluate(word, call, bases))
            count += 1
        if call.context:
            call.queue_kernel(entry, self.blocks, words)
        elif failure := run_on_host(entry.function, words, <void*><uintptr_t>self.blocks, entry.block, entry.shared_bytes):
            raise RuntimeError(f"{entry.name} failed: {failure.decode()}")


cdef inline object evaluate(object term, Call call, Bases* bases):
    return (<Term>term).value(call, bases) if isinstance(term, Term) else term


@cython.final
cdef class Routine:
    """Allocates `results`, evaluates `steps` in order, and gives the value of `returns`.

    The steps run with `lock` held, so they may set a library's handle or plan to their stream and then use it. By
    default the lock is the routine's own; on the host there is none. `written` numbers the call's arrays that they
    write. If a quick test cannot show that those overlap nothing, `check_overlap(call)` decides. `close()` is called,
    in the routine's context, once neither its planner nor a graph needs it. `notes` are for its maker.
    """

    def __init__(self, results, steps, returns, *, size_t scratch_bytes=0, written=(), check_overlap=None, lock=None,
                 close=None, notes=None):
        self.results, self.steps, self.returns, self.scratch_bytes = tuple(results), tuple(steps), returns, scratch_bytes
        self.written, self.check_overlap = sum([1 << array for array in set(written)]), check_overlap
        self.lock, self.close, self.notes = lock, close, notes

    cdef int belong_to(self, Handle context) except -1:
        close = self.close
        self.owner = Handle(0, None if close is None else lambda raw: close(), context)
        return 0

    cdef object run(self, Call call):
        """On the stream that the call has chosen. The caller finishes the call."""
        cdef Bases bases
        cdef ArrayInfo info
        cdef int k
        if call.array_count + len(self.results) > MAX_ARRAYS:
            raise ValueError(f"With its results, the call has more than {MAX_ARRAYS} arrays")
        for k in range(call.array_count):
            bases.arrays[k] = call.spans[k].data
            if self.written >> k & 1 and self.check_overlap is not None and call.may_overlap(k):
                self.check_overlap(call)
        call.written, call.knows_writes = self.written, True
        for term in self.results:
            result, k = evaluate(term, call, &bases), len(call.arrays)
            if read_argument(result, &info, False, call.kept) is None or info.device_id != max(call.device, -1):
                raise RuntimeError(f"The result, a {type(result).__name__}, was not allocated where the operands are")
            bases.arrays[k] = <uintptr_t>info.data
            call.add_array(result, &info)
            call.written |= <uint64_t>(info.origin == OURS) << k  # Autograd need not be told of a new tensor.
        if call.context:
            call.order()
        call.started = True
        bases.scratch = self.take_scratch(call) if self.scratch_bytes else 0
        if not call.context:
            take_steps(self, call, &bases)
        elif self.lock is None:
            with self.own_lock:
                take_steps(self, call, &bases)
        else:
            with self.lock:
                take_steps(self, call, &bases)
        call.finish(False)
        return evaluate(self.returns, call, &bases)

    cdef uint64_t take_scratch(self, Call call) except? 0:
        """Calls on one stream can share it, since each queues its steps all together. A graph needs its own."""
        cdef Buffer spare = self.spare
        if spare is not None and not call.capture and spare._allocation.is_only(call.queue, call.context):
            call.storage = spare
            return aligned(<uintptr_t>spare._allocation.raw)
        call.take_scratch(self.scratch_bytes + ALIGNMENT)
        if call.context and not call.capture and self.scratch_bytes <= MOST_SPARE_BYTES and call.name().lasts:
            self.spare = <Buffer>call.storage
        return aligned(call.scratch)


cdef int take_steps(Routine routine, Call call, Bases* bases) except -1:
    call.keep_code(routine)
    for term in routine.steps:
        evaluate(term, call, bases)
    return 0


cdef inline uint64_t aligned(uint64_t address) noexcept:
    return (address + ALIGNMENT - 1) & ~<uint64_t>(ALIGNMENT - 1)
