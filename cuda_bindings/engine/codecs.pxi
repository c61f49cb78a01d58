# One Codec per kind of C type. CUDA runs only on little-endian machines with 64-bit pointers.

cdef class Codec:
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t align

    cdef object load(self, char* at):
        """A Python value that does not depend on the memory at `at`."""
        raise NotImplementedError

    cdef object view(self, char* at, Struct parent):
        """The value of a field of `parent`. If it is mutable, changing it changes `parent`."""
        return self.load(at)

    cdef object store(self, char* at, value):
        """Writes a value, or raises. Returns what must stay alive for the bytes to stay valid."""
        raise NotImplementedError

    cdef Block blank(self, Py_ssize_t count):
        return allocate(count, self.size, self.align)


cdef wrong_type(str expected, value):
    return TypeError(f"expected {expected}, got {type(value).__name__}")


cdef as_integer(value, str expected):
    if PyIndex_Check(value):
        return PyNumber_Index(value)
    if hasattr(value, "__int__") and not hasattr(value, "__float__"):
        return int(value)
    raise wrong_type(expected, value)


cdef inline void write_integer(char* at, Py_ssize_t size, uint64_t bits) noexcept:
    if size == 4:
        memcpy(at, &bits, 4)
    elif size == 8:
        memcpy(at, &bits, 8)
    else:
        memcpy(at, &bits, size)


cdef class Integer(Codec):
    cdef bint signed
    cdef int64_t lowest
    cdef uint64_t highest

    def __init__(self, Py_ssize_t size, bint signed):
        self.size = self.align = size
        self.signed = signed
        self.highest = <uint64_t>-1 >> (64 - 8 * size + signed)
        self.lowest = -<int64_t>self.highest - 1 if signed else 0

    @cython.final
    cdef inline int64_t read(self, char* at) noexcept:
        if self.size == 4:
            return <int64_t>(<int32_t*>at)[0] if self.signed else <int64_t>(<uint32_t*>at)[0]
        if self.size == 8:
            return (<int64_t*>at)[0]
        if self.size == 2:
            return <int64_t>(<int16_t*>at)[0] if self.signed else <int64_t>(<uint16_t*>at)[0]
        return <int64_t>(<int8_t*>at)[0] if self.signed else <int64_t>(<uint8_t*>at)[0]

    @cython.final
    cdef inline uint64_t bits(self, value) except? 0xBAD:
        cdef int overflow
        if not PyLong_Check(value):
            value = as_integer(value, "an integer")
        cdef int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow)
        if not overflow and number >= self.lowest and (number < 0 or <uint64_t>number <= self.highest):
            return number
        if overflow > 0 and value <= self.highest:
            return value
        raise OverflowError(f"{int(value)} is outside the range {self.lowest} to {self.highest}")

    cdef object load(self, char* at):
        if self.signed:
            return self.read(at)
        return <uint64_t>self.read(at)

    cdef object store(self, char* at, value):
        write_integer(at, self.size, self.bits(value))


cdef Integer ADDRESS_RANGE = Integer(8, False)


cdef inline void* as_address(value) except? NULL:
    return <void*><uintptr_t>ADDRESS_RANGE.bits(value)


@cython.final
cdef class Boolean(Integer):
    def __init__(self, Py_ssize_t size):
        Integer.__init__(self, size, False)
        self.highest = 1

    cdef object load(self, char* at):
        return self.read(at) != 0

    cdef object store(self, char* at, value):
        if type(value).__name__ in ("bool", "bool_"):  # NumPy's is not an integer.
            value = bool(value)
        return Integer.store(self, at, value)


@cython.final
cdef class Enum(Integer):
    """Takes any 32-bit integer, since flags combine and a newer library knows more members."""

    cdef object cls
    cdef dict members

    def __init__(self, cls):
        self.cls, self.members = cls, cls._by_value
        Integer.__init__(self, 4, min(self.members, default=0) < 0)
        self.lowest, self.highest = -(1 << 31), (1 << 32) - 1

    cdef object load(self, char* at):
        number = self.read(at)
        member = self.members.get(number)
        return self.cls._unknown(number) if member is None else member


@cython.final
cdef class Float(Codec):
    def __init__(self, Py_ssize_t size):
        self.size = self.align = size

    cdef object load(self, char* at):
        return (<float*>at)[0] if self.size == 4 else (<double*>at)[0]

    cdef object store(self, char* at, value):
        cdef double number = value
        if self.size == 8:
            (<double*>at)[0] = number
        elif isinf(<float>number) and not isinf(number):
            raise OverflowError(f"{value} is too large for a 32-bit float")
        else:
            (<float*>at)[0] = <float>number


@cython.final
cdef class Address(Codec):
    """`void*`: None, an integer, a handle's value, or the memory of a struct or contiguous buffer."""

    def __init__(self):
        self.size = self.align = 8

    cdef object load(self, char* at):
        return (<uintptr_t*>at)[0]

    cdef object store(self, char* at, value):
        cdef Pin memory
        if value is None:
            (<void**>at)[0] = NULL
        elif PyLong_Check(value):
            (<void**>at)[0] = as_address(value)
        elif PyObject_CheckBuffer(value):
            memory = pin(value)
            (<void**>at)[0] = memory.view.buf
            return memory
        else:
            (<void**>at)[0] = as_address(as_integer(value, "an address, a buffer or None"))


cdef Address ADDRESS = Address()


cdef bytes as_bytes(value):
    if isinstance(value, bytes):
        return value if type(value) is bytes else bytes(value)
    if hasattr(value, "__fspath__"):
        import os
        return os.fsencode(value)
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")
    if isinstance(value, bytearray):
        return bytes(value)
    raise wrong_type("bytes or str", value)


cdef c_string(char* at, Py_ssize_t limit, bint as_str):
    """The text before the first NUL, or all `limit` bytes if there is none."""
    cdef char* end = <char*>memchr(at, 0, limit)
    text = PyBytes_FromStringAndSize(at, end - at if end else limit)
    return text.decode("utf-8", "surrogateescape") if as_str else text


@cython.final
cdef class String(Codec):
    """`const char*`."""

    cdef bint as_str, optional

    def __init__(self, bint as_str, bint optional=False):
        self.size = self.align = 8
        self.as_str, self.optional = as_str, optional

    cdef object load(self, char* at):
        if (<char**>at)[0] == NULL:
            return "" if self.as_str else None
        cdef bytes text = (<char**>at)[0]
        return text.decode("utf-8", "surrogateescape") if self.as_str else text

    cdef object store(self, char* at, value):
        if value is None and self.optional:
            (<char**>at)[0] = NULL
            return None
        cdef bytes text = as_bytes(value)
        (<char**>at)[0] = PyBytes_AS_STRING(text)
        return text


@cython.final
cdef class Text(Codec):
    """`char[n]` that holds a terminated string."""

    cdef bint as_str

    def __init__(self, Py_ssize_t size, bint as_str):
        self.size, self.align, self.as_str = size, 1, as_str

    cdef object load(self, char* at):
        return c_string(at, self.size, self.as_str)

    cdef object store(self, char* at, value):
        cdef bytes text = as_bytes(value)
        if len(text.rstrip(b"\0")) >= self.size:
            raise ValueError(f"at most {self.size - 1} bytes fit, got {len(text)}")
        memset(at, 0, self.size)
        memcpy(at, PyBytes_AS_STRING(text), min(len(text), self.size))


@cython.final
cdef class Bytes(Codec):
    """`char[n]` that holds data."""

    def __init__(self, Py_ssize_t size):
        self.size, self.align = size, 1

    cdef object load(self, char* at):
        return PyBytes_FromStringAndSize(at, self.size)

    cdef object store(self, char* at, value):
        if isinstance(value, (list, tuple)):
            value = bytes([byte + 256 if -128 <= byte < 0 else byte for byte in value])
        cdef Pin memory = pin(value)
        if memory.view.len != self.size:
            raise ValueError(f"expected {self.size} bytes, got {memory.view.len}")
        memmove(at, memory.view.buf, self.size)


@cython.final
cdef class HandleCodec(Codec):
    """Pointer handles convert to one another only within a family: a CUkernel is a CUfunction to CUDA."""

    cdef object cls
    cdef Integer integer
    cdef str family
    cdef bint is_pointer

    def __init__(self, cls, Integer integer not None, str family, bint is_pointer):
        self.cls, self.integer, self.family, self.is_pointer = cls, integer, family, is_pointer
        self.size = self.align = integer.size

    cdef inline Handle new(self):
        cdef Handle handle = <Handle>Handle.__new__(self.cls)
        handle.codec = self
        return handle

    cdef object load(self, char* at):
        cdef Handle handle = self.new()
        handle.own_value = self.integer.read(at)
        return handle

    cdef object view(self, char* at, Struct parent):
        cdef Handle handle = self.new()
        handle.at, handle.owner = at, parent.block
        return handle

    cdef object store(self, char* at, value):
        cdef Handle handle
        cdef Pin memory
        if isinstance(value, Handle):
            handle = <Handle>value
            if handle.codec is self:
                write_integer(at, self.size, self.integer.read(handle.at))
                return handle.owner if self.family == "callback" else None
            value = handle.value()
            if (self.is_pointer or handle.codec.is_pointer) and handle.codec.family != self.family:
                raise wrong_type(self.cls.__name__, handle)
        elif value is None:
            value = 0
        elif not PyLong_Check(value):
            if self.family == "callback" and hasattr(value, "argtypes"):  # A ctypes function pointer.
                memory = pin(value)
                memcpy(at, memory.view.buf, 8)
                return value
            value = as_integer(value, f"{self.cls.__name__} or an integer")
        write_integer(at, self.size, self.integer.bits(value))


@cython.final
cdef class StructCodec(Codec):
    """Classes with the same `tag` describe the same C type, and stand in for one another."""

    cdef object cls
    cdef readonly str tag
    cdef bytes initial

    def __init__(self, cls, str tag, Py_ssize_t size, Py_ssize_t align, bytes initial=b""):
        self.cls, self.tag, self.size, self.align, self.initial = cls, tag, size, align, initial[:size]

    def for_class(self, cls):
        return StructCodec(cls, self.tag, self.size, self.align, self.initial)

    cdef Block blank(self, Py_ssize_t count):
        cdef Block block = allocate(count, self.size, self.align)
        cdef Py_ssize_t i
        for i in range(count if self.initial else 0):
            memcpy(block.data + i * self.size, PyBytes_AS_STRING(self.initial), len(self.initial))
        return block

    cdef void fill_in_version(self, Struct struct) noexcept:
        """NVML's structs start with their version, which one made from a zeroed array lacks."""
        if len(self.initial) == 4 and (<uint32_t*>struct.at)[0] == 0 and not struct._readonly:
            memcpy(struct.at, PyBytes_AS_STRING(self.initial), 4)

    cdef Struct adopt(self, Struct struct, Block block):
        if struct is None:
            struct = <Struct>Struct.__new__(self.cls)
        struct.codec, struct.block, struct.at, struct._length = self, block, block.data, block.count
        return struct

    cdef Struct check(self, value):
        if isinstance(value, Struct) and (<Struct>value).memory() and (<Struct>value).codec.tag == self.tag:
            return <Struct>value
        raise wrong_type(self.cls.__name__, value)

    cdef Struct check_one(self, value):
        cdef Struct struct = self.check(value)
        if struct._length == 0:
            raise ValueError(f"expected a {self.cls.__name__}, got an empty array of them")
        return struct

    cdef object load(self, char* at):
        cdef Block block = allocate(1, self.size, self.align)
        memcpy(block.data, at, self.size)
        return self.adopt(None, block)

    cdef object view(self, char* at, Struct parent):
        cdef Struct struct = self.adopt(None, parent.block)
        struct.at, struct._length, struct._readonly = at, 1, parent._readonly
        return struct

    cdef object store(self, char* at, value):
        cdef Struct source = self.check_one(value)
        memmove(at, source.at, self.size)
        if source.block.kept:
            start = <uintptr_t>source.at
            return [kept for place, kept in source.block.kept.items() if 0 <= place - start < self.size]


cdef list load_all(Codec item, char* at, Py_ssize_t count):
    cdef Py_ssize_t i
    return [item.load(at + i * item.size) for i in range(count)]


cdef tuple as_items(values):
    if isinstance(values, (str, bytes)) or not (hasattr(values, "__iter__") or hasattr(values, "__len__")):
        raise wrong_type("a list", values)
    return tuple(values)


cdef Block store_all(Codec item, tuple values):
    cdef Block block = item.blank(len(values))
    cdef char* at
    cdef Py_ssize_t i = 0
    try:
        for i in range(len(values)):
            at = block.data + i * item.size
            block.keep(at, item.store(at, values[i]))
    except BAD_INPUT as error:
        raise in_context(error, f"item {i}") from None
    return block


cdef view_all(Codec item, char* at, Py_ssize_t count, Struct parent):
    """A list, or one object if the items are of a class that can hold many."""
    cdef Py_ssize_t i
    cdef Struct records
    if holds_many(item):
        records = item.view(at, parent)
        records._length = count
        return records
    return [item.view(at + i * item.size, parent) for i in range(count)]


cdef bint holds_many(Codec item) except -1:
    return isinstance(item, StructCodec) and hasattr((<StructCodec>item).cls, "__len__")


@cython.final
cdef class Counter:
    """The field that counts the items of another, `distance` bytes from it."""

    cdef Py_ssize_t distance
    cdef Integer codec
    cdef bint automatic  # Whether assigning the items sets the count.

    def __init__(self, Py_ssize_t distance, Integer codec not None, bint automatic):
        self.distance, self.codec, self.automatic = distance, codec, automatic

    cdef Py_ssize_t get(self, char* items) noexcept:
        return max(self.codec.read(items + self.distance), 0)

    cdef int set(self, char* items, Py_ssize_t count) except -1:
        if self.automatic:
            self.codec.store(items + self.distance, count)
        return 0


@cython.final
cdef class Array(Codec):
    """`T[n]`. With a counter only the items in use are shown."""

    cdef Codec item
    cdef Py_ssize_t count
    cdef readonly Counter counter
    cdef object wrap  # Makes a NumPy array of (parent, address, count), for the modules that use those.

    def __init__(self, Codec item not None, Py_ssize_t count, Counter counter=None, wrap=None):
        self.item, self.count, self.counter, self.wrap = item, count, counter, wrap
        self.size, self.align = item.size * count, item.align

    cdef object load(self, char* at):
        return load_all(self.item, at, self.count)

    cdef object view(self, char* at, Struct parent):
        cdef Py_ssize_t count = min(self.counter.get(at), self.count) if self.counter else self.count
        if self.wrap is not None:
            return self.wrap(parent, <uintptr_t>at, count)
        return view_all(self.item, at, count, parent)

    cdef object store(self, char* at, value):
        of_bytes = isinstance(value, bytes) and self.item.size == 1
        cdef Block block = store_all(self.item, tuple(value) if of_bytes else as_items(value))
        if block.count > self.count or (block.count < self.count and self.counter is None):
            raise ValueError(f"expected {'at most ' if self.counter else ''}{self.count} items, got {block.count}")
        memcpy(at, block.data, block.count * self.item.size)
        if self.counter:
            self.counter.set(at, block.count)
        return block.kept


@cython.final
cdef class List(Codec):
    """A `T*` field. Assigning copies the items; the struct then owns the copy."""

    cdef object get_item  # Called late, because a struct may point to its own kind.
    cdef Counter counter
    cdef object wrap

    def __init__(self, get_item, Counter counter=None, wrap=None):
        self.size = self.align = 8
        self.get_item, self.counter, self.wrap = get_item, counter, wrap

    cdef object view(self, char* at, Struct parent):
        cdef char* items = (<char**>at)[0]
        cdef Py_ssize_t count = 0 if items == NULL else self.counter.get(at) if self.counter else 1
        cdef Struct holder = parent
        block = parent.block.kept.get(<uintptr_t>at) if parent.block.kept else None
        if isinstance(block, Block) and (<Block>block).data == items:
            # The items are ours: their views must outlive a later assignment to this field.
            holder = parent.codec.adopt(None, block)
            automatic = self.counter is not None and self.counter.automatic
            count = min(count, holder._length) if automatic else holder._length
        if items == NULL:
            items = at
        if self.wrap is not None:
            return self.wrap(holder, <uintptr_t>items, count)
        return view_all(self.get_item(), items, count, holder)

    cdef object store(self, char* at, value):
        cdef Codec item = self.get_item()
        if value is None or PyLong_Check(value):
            return ADDRESS.store(at, value)
        single = isinstance(value, (Struct, Handle)) and not holds_many(item)
        return self.point(at, store_all(item, (value,) if single else as_items(value)))

    cdef Block point(self, char* at, Block block):
        (<char**>at)[0] = block.data if block.count else NULL
        if self.counter:
            self.counter.set(at, block.count)
        return block
