# One Param per way in which a C function uses a parameter. The annotations choose among them.

cdef enum:
    MAX_PARAMS = 20
    MAX_KERNEL_ARGUMENTS = 32  # More than this go to the heap.

# The state of one call, indexed by C parameter.
cdef struct Frame:
    uint64_t slots[MAX_PARAMS]  # What the shim passes. For a struct passed by value, its address.
    uint64_t cells[MAX_PARAMS]  # The scalars that slots point to.
    PyObject* given[MAX_PARAMS]  # The caller's arguments.
    PyObject* held[MAX_PARAMS]  # What `enter` returned; owned. Not initialised until `holds` is set.
    bint holds, has_kernel_arguments
    void* kernel_pointers[MAX_KERNEL_ARGUMENTS]
    uint64_t kernel_values[MAX_KERNEL_ARGUMENTS]


cdef class Extent:
    """A constant number of items."""

    cdef Py_ssize_t constant

    def __init__(self, Py_ssize_t constant):
        self.constant = constant

    cdef Py_ssize_t get(self, Frame* frame) except -1:
        return self.constant


@cython.final
cdef class ParamExtent(Extent):
    """The value of an integer parameter, plus a constant, divided by another and rounded up."""

    cdef Param param
    cdef Extent divisor

    def __init__(self, Param param not None, Py_ssize_t plus=0, Extent divisor=None):
        self.param, self.constant, self.divisor = param, plus, divisor

    cdef Py_ssize_t get(self, Frame* frame) except -1:
        cdef int64_t count = self.param.number(frame)
        if count < 0:
            raise ValueError(f"{self.param.name} is negative or too large")
        cdef Py_ssize_t divisor = max(self.divisor.get(frame), 1) if self.divisor else 1
        return max(count // divisor + (count % divisor != 0) + self.constant, 0)


@cython.final
cdef class QueriedExtent(Extent):
    """What another function reports, perhaps about the first parameter. If that fails, so will this call."""

    cdef Function query
    cdef bint about_first

    def __init__(self, Function query not None, bint about_first):
        self.query, self.about_first = query, about_first

    cdef Py_ssize_t get(self, Frame* frame) except -1:
        cdef size_t size = 0
        cdef uint64_t[2] slots = [frame.slots[0], <uintptr_t>&size]
        cdef uint64_t status = 0
        self.query.invoke(&slots[0 if self.about_first else 1], &status)
        return size


cdef class Param:
    cdef readonly str name
    cdef int index
    cdef Codec codec
    cdef bint in_cell

    def __init__(self, str name, int index, Codec codec):
        if not 0 <= index < MAX_PARAMS:
            raise ValueError(f"a function can have at most {MAX_PARAMS} parameters")
        self.name, self.index, self.codec = name, index, codec

    cdef object enter(self, Frame* frame):
        """Fills the slot. Returns what must stay alive during the call."""
        raise NotImplementedError

    cdef object leave(self, Frame* frame):
        """After a call that succeeded: the output."""
        return None

    @cython.final
    cdef inline char* slot(self, Frame* frame) noexcept:
        return <char*>&frame.slots[self.index]

    @cython.final
    cdef inline char* point_at(self, Frame* frame, void* target) noexcept:
        frame.slots[self.index] = <uintptr_t>target
        return <char*>target

    @cython.final
    cdef inline char* point_at_cell(self, Frame* frame) noexcept:
        frame.cells[self.index] = 0
        return self.point_at(frame, &frame.cells[self.index])

    @cython.final
    cdef int64_t number(self, Frame* frame) except? -1:
        cdef Codec codec = self.codec
        if isinstance(codec, HandleCodec):
            codec = (<HandleCodec>codec).integer
        return (<Integer?>codec).read(<char*>&frame.cells[self.index] if self.in_cell else self.slot(frame))


@cython.final
cdef class Value(Param):
    """Passed by value."""

    cdef object enter(self, Frame* frame):
        value = <object>frame.given[self.index]
        if isinstance(value, float) and self.name.startswith("gridDim"):
            value = int(value)  # Programs round up as in C: `(n + block - 1) / block`.
        return self.codec.store(self.slot(frame), value)


@cython.final
cdef class StructValue(Param):
    cdef object enter(self, Frame* frame):
        self.point_at(frame, (<StructCodec?>self.codec).check_one(<object>frame.given[self.index]).at)


@cython.final
cdef class Fixed(Param):
    """Always the same value; the caller does not give it."""

    cdef object value
    cdef bint by_pointer

    def __init__(self, name, index, codec, value, bint by_pointer):
        Param.__init__(self, name, index, codec)
        self.value, self.in_cell = value, by_pointer

    cdef object enter(self, Frame* frame):
        return self.codec.store(self.point_at_cell(frame) if self.in_cell else self.slot(frame), self.value)


@cython.final
cdef class Length(Param):
    """The length of another argument; the caller does not give it."""

    cdef int of

    def __init__(self, name, index, codec, int of):
        Param.__init__(self, name, index, codec)
        self.of = of

    cdef object enter(self, Frame* frame):
        items = <object>frame.given[self.of]
        if items is not None and not hasattr(items, "__len__") and not isinstance(items, (Struct, Handle)):
            raise wrong_type("a list to count", items)
        length = 0 if items is None else len(items) if hasattr(items, "__len__") else 1
        return self.codec.store(self.slot(frame), length)


cdef class Reference(Param):
    """A pointer to one struct or handle, which C may change. None is NULL."""

    cdef bint takes_addresses  # Whether an integer is the address of the value, or else the value.
    cdef tuple bounds

    def __init__(self, name, index, codec, bint takes_addresses, tuple bounds not None=()):
        Param.__init__(self, name, index, codec)
        self.takes_addresses, self.bounds = takes_addresses, bounds

    cdef object enter(self, Frame* frame):
        cdef Struct struct
        value = <object>frame.given[self.index]
        if value is None or (self.takes_addresses and PyLong_Check(value)):
            return ADDRESS.store(self.slot(frame), value)
        if isinstance(self.codec, StructCodec):
            struct = (<StructCodec>self.codec).check_one(value)
            for bound in self.bounds:
                (<Bound>bound).check(struct)
            (<StructCodec>self.codec).fill_in_version(struct)
            self.point_at(frame, struct.at)
            return None
        referent = self.codec.store(self.point_at_cell(frame), value)
        if isinstance(value, Handle) and (<Handle>value).codec.size == self.codec.size:
            self.point_at(frame, (<Handle>value).at)
        return referent

    cdef object leave(self, Frame* frame):
        return <object>frame.given[self.index]


cdef dict kept_for = {}  # A handle's value -> the strings that its library still points to.


@cython.final
cdef class Kept(Param):
    """A string that C goes on reading until the handle in another parameter is destroyed."""

    cdef int owner

    def __init__(self, name, index, codec, int owner):
        Param.__init__(self, name, index, codec)
        self.owner = owner

    cdef object enter(self, Frame* frame):
        text = self.codec.store(self.slot(frame), <object>frame.given[self.index])
        kept_for.setdefault(frame.slots[self.owner], []).append(text)
        return text


@cython.final
cdef class Destroyed(Reference):
    """A pointer to a handle that the call destroys. What was kept for it lasts until the call ends."""

    cdef object enter(self, Frame* frame):
        referent = Reference.enter(self, frame)
        cdef uint64_t* handle = <uint64_t*><uintptr_t>frame.slots[self.index]
        return referent, kept_for.pop(handle[0], None) if handle else None


@cython.final
cdef class Out(Param):
    """A pointer to one scalar that is returned. With `given` the caller supplies its first value."""

    cdef bint given

    def __init__(self, name, index, Codec codec, bint given=False):
        Param.__init__(self, name, index, codec)
        self.given, self.in_cell = given, True

    cdef object enter(self, Frame* frame):
        cdef char* cell = self.point_at_cell(frame)
        if self.given:
            return self.codec.store(cell, <object>frame.given[self.index])

    cdef object leave(self, Frame* frame):
        return self.codec.load(<char*>&frame.cells[self.index])


@cython.final
cdef class OutOwner(Param):
    """A new handle through which C goes on using the call's other arguments; it keeps them alive."""

    cdef object enter(self, Frame* frame):
        self.point_at_cell(frame)

    cdef object leave(self, Frame* frame):
        cdef Handle handle = (<HandleCodec?>self.codec).new()
        cdef int i
        handle.own_value = frame.cells[self.index]
        handle.owner = [<object>frame.held[i] for i in range(self.index) if frame.held[i]]
        return handle


cdef class Sized(Param):
    cdef Extent extent

    def __init__(self, name, index, codec, Extent extent):
        Param.__init__(self, name, index, codec)
        self.extent = extent

    @cython.final
    cdef int require(self, Frame* frame, Py_ssize_t have, str unit) except -1:
        cdef Py_ssize_t need = self.extent.get(frame) if self.extent else 0
        if have < need:
            raise ValueError(f"the call uses {need} {unit}, but this has only {have}")
        return 0


@cython.final
cdef class OutStruct(Sized):
    """A new struct, or one field of it. With `extent`, it has that many bytes if that is more."""

    cdef str field

    def __init__(self, name, index, StructCodec codec, Extent extent, str field=None):
        Sized.__init__(self, name, index, codec, extent)
        self.field = field

    cdef object enter(self, Frame* frame):
        cdef Block block = self.codec.blank(1 + (self.extent.get(frame) // self.codec.size if self.extent else 0))
        block.count = 1
        self.point_at(frame, block.data)
        return (<StructCodec>self.codec).adopt(None, block)

    cdef object leave(self, Frame* frame):
        struct = <object>frame.held[self.index]
        return struct if self.field is None else getattr(struct, self.field)


@cython.final
cdef class Buffer(Sized):
    """`void*` to memory that C reads or writes. Where its size is known, it is checked."""

    cdef bint written

    def __init__(self, name, index, Extent extent, bint written):
        Sized.__init__(self, name, index, ADDRESS, extent)
        self.written = written

    cdef object enter(self, Frame* frame):
        value = <object>frame.given[self.index]
        cdef Pin memory = ADDRESS.store(self.slot(frame), value)
        if memory is None:
            if value is None and isinstance(self.extent, QueriedExtent):
                self.require(frame, 0, "bytes")
            return None
        self.require(frame, memory.view.len, "bytes")
        if self.written and memory.view.readonly:
            # Filling `b" " * size` is the established way to fetch a compiler's output. But Python
            # shares all one-byte objects, and writing to one would corrupt the interpreter.
            if not isinstance(value, bytes):
                raise ValueError("the buffer is read-only")
            if memory.view.len <= 1:
                if not isinstance(self.extent, QueriedExtent) and memory.view.len:
                    raise ValueError("cannot write to a bytes object of one byte; use a bytearray")
                self.point_at_cell(frame)
        return memory


@cython.final
cdef class Items(Sized):
    """A pointer to an array made from a list. With `updated`, structs get back what C wrote."""

    cdef bint optional, updated

    def __init__(self, name, index, codec, Extent extent, bint optional=False, bint updated=False):
        Sized.__init__(self, name, index, codec, extent)
        self.optional, self.updated = optional, updated

    cdef object enter(self, Frame* frame):
        value = <object>frame.given[self.index]
        cdef Struct structs
        cdef Block block
        if PyLong_Check(value) and value:
            return ADDRESS.store(self.slot(frame), value)
        if isinstance(value, Struct) and isinstance(self.codec, StructCodec):
            structs = (<StructCodec>self.codec).check(value)
            self.require(frame, structs._length, "items")
            self.point_at(frame, structs.at)
            return None
        if value is None or PyLong_Check(value):
            items = ()
        else:
            items = (value,) if isinstance(value, Handle) else as_items(value)
        if items or not self.optional:
            self.require(frame, len(items), "items")
        block = store_all(self.codec, items)
        self.point_at(frame, block.data if items else NULL)
        return block, items

    cdef object leave(self, Frame* frame):
        cdef Py_ssize_t i, size = self.codec.size
        if self.updated and <object>frame.held[self.index] is not None:
            block, items = <tuple>frame.held[self.index]
            for i in range(len(items)):
                memcpy((<Struct?>items[i]).at, (<Block>block).data + i * size, size)


@cython.final
cdef class OutItems(Sized):
    """An array of `extent` items for C to fill. `used` says how many it did; without it all are returned."""

    cdef Extent used
    cdef object wrap

    def __init__(self, name, index, codec, Extent extent not None, Extent used=None, wrap=None):
        Sized.__init__(self, name, index, codec, extent)
        self.used, self.wrap = used, wrap

    cdef object enter(self, Frame* frame):
        cdef Block block = self.codec.blank(self.extent.get(frame))
        self.point_at(frame, block.data if block.count else NULL)
        return block

    cdef object leave(self, Frame* frame):
        cdef Block block = <Block>frame.held[self.index]
        if self.used:
            block.count = min(block.count, self.used.get(frame))
        if holds_many(self.codec):
            return (<StructCodec>self.codec).adopt(None, block)
        items = load_all(self.codec, block.data, block.count)
        return items if self.wrap is None else self.wrap(items)


@cython.final
cdef class BorrowedItems(Sized):
    """C returns the address of an array of its own, which may not last: the items are copied."""

    cdef object enter(self, Frame* frame):
        self.point_at_cell(frame)

    cdef object leave(self, Frame* frame):
        cdef Py_ssize_t count = self.extent.get(frame)
        cdef char* items = <char*><uintptr_t>frame.cells[self.index]
        cdef Block zeros
        if items == NULL:
            zeros = self.codec.blank(count)
            items = zeros.data
        return load_all(self.codec, items, count)


@cython.final
cdef class OutBytes(Sized):
    """`extent` bytes for C to fill. As "padded" they start as spaces; as "str" they end at the first NUL."""

    cdef str form

    def __init__(self, name, index, Extent extent not None, str form):
        Sized.__init__(self, name, index, None, extent)
        self.form = form

    cdef object enter(self, Frame* frame):
        cdef Block block = allocate(self.extent.get(frame), 1)
        if self.form == "padded":
            memset(block.data, ord(" "), block.count)
        self.point_at(frame, block.data)
        return block

    cdef object leave(self, Frame* frame):
        cdef Block block = <Block>frame.held[self.index]
        if self.form == "str":
            return c_string(block.data, block.count, True)
        return PyBytes_FromStringAndSize(block.data, block.count)


include "attributes.pxi"
