# One Codec per kind of scalar C type. CUDA runs only on little-endian machines with 64-bit pointers.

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


cdef inline bint is_whole_float(value) except -1:
    """Sizes and addresses are often computed with `/`."""
    return isinstance(value, float) and value.is_integer()


cdef as_integer(value, str expected):
    if PyIndex_Check(value):
        return PyNumber_Index(value)
    if hasattr(value, "__int__") and not hasattr(value, "__float__"):
        return int(value)
    if type(value).__name__ == "c_void_p":
        return value.value or 0
    raise wrong_type(expected, value)


cdef inline void write_integer(char* at, Py_ssize_t size, uint64_t bits) noexcept:
    if size == 4:
        memcpy(at, &bits, 4)
    elif size == 8:
        memcpy(at, &bits, 8)
    else:
        memcpy(at, &bits, size)


cdef extern from "Python.h":
    """
    static inline long long as_int64(PyObject* integer, int* overflow) {
    #if PY_VERSION_HEX >= 0x030C0000
        if (PyUnstable_Long_IsCompact((PyLongObject*)integer)) {
            *overflow = 0;
            return PyUnstable_Long_CompactValue((PyLongObject*)integer);
        }
    #endif
        return PyLong_AsLongLongAndOverflow(integer, overflow);
    }
    """
    long long as_int64(PyObject* integer, int* overflow) noexcept
    Py_ssize_t Py_REFCNT(PyObject*) noexcept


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
    cdef inline bint holds(self, int64_t number) noexcept:
        return number >= self.lowest if number < 0 else <uint64_t>number <= self.highest

    @cython.final
    cdef inline uint64_t bits(self, value) except? 0xBAD:
        cdef int overflow
        if not PyLong_Check(value):
            value = int(value) if is_whole_float(value) else as_integer(value, "an integer")
        cdef int64_t number = as_int64(<PyObject*>value, &overflow)
        if not overflow and self.holds(number):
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

    cdef inline bint write(self, char* at, double number) noexcept:
        """Returns whether it fits."""
        cdef float single = <float>number
        if self.size == 8:
            memcpy(at, &number, 8)
        elif isinf(single) and not isinf(number):
            return False
        else:
            memcpy(at, &single, 4)
        return True

    cdef object store(self, char* at, value):
        if not self.write(at, value):
            raise OverflowError(f"{value} is too large for a 32-bit float")


@cython.final
cdef class Address(Codec):
    """`void*`: None, an integer, a handle's value, or the memory of a struct or contiguous buffer."""

    cdef bint opaque  # Whether C only hands it back to the caller.

    def __init__(self, bint opaque=False):
        self.size = self.align = 8
        self.opaque = opaque

    cdef object load(self, char* at):
        return (<uintptr_t*>at)[0]

    cdef object store(self, char* at, value):
        cdef Pin memory
        if value is None:
            (<void**>at)[0] = NULL
        elif PyLong_Check(value):
            (<void**>at)[0] = as_address(value)
        elif PyObject_CheckBuffer(value):
            memory = pin(value, self.opaque)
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
    """`char[n]` that holds a string. Bytes may fill it; a `str` is always terminated."""

    cdef bint as_str

    def __init__(self, Py_ssize_t size, bint as_str):
        self.size, self.align, self.as_str = size, 1, as_str

    cdef object load(self, char* at):
        return c_string(at, self.size, self.as_str)

    cdef object store(self, char* at, value):
        cdef bytes text = as_bytes(value)
        if len(text.rstrip(b"\0")) > self.size - self.as_str:
            raise ValueError(f"at most {self.size - self.as_str} bytes fit, got {len(text)}")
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


cdef inline bint is_unused(PyObject* handle) noexcept:
    return Py_REFCNT(handle) == 1 and (<Handle>handle).at == <char*>&(<Handle>handle).own_value


@cython.final
cdef class HandleCodec(Codec):
    """Pointer handles convert to one another only within a family: a CUkernel is a CUfunction to CUDA."""

    cdef object cls
    cdef Integer integer
    cdef str family
    cdef bint is_pointer
    # The last two that were loaded. Like the tuple of `zip`, each is used again once nobody else holds it.
    cdef Handle spare, other_spare

    def __init__(self, cls, Integer integer not None, str family, bint is_pointer):
        self.cls, self.integer, self.family, self.is_pointer = cls, integer, family, is_pointer
        self.size = self.align = integer.size
        self.spare, self.other_spare = self.new(), self.new()

    cdef inline Handle new(self):
        cdef Handle handle = <Handle>(<PyTypeObject*>Handle).tp_new(<type>self.cls, <PyObject*>(), NULL)
        handle.codec = self
        return handle

    cdef object load(self, char* at):
        if not is_unused(<PyObject*>self.spare):
            self.spare, self.other_spare = self.other_spare, self.spare
            if not is_unused(<PyObject*>self.spare):
                self.spare = self.new()
        self.spare.own_value = self.integer.read(at)
        return self.spare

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
        elif not self.is_pointer and is_whole_float(value):
            value = int(value)
        elif not PyLong_Check(value):
            if self.family == "callback" and hasattr(value, "argtypes"):  # A ctypes function pointer.
                memory = pin(value)
                memcpy(at, memory.view.buf, 8)
                return value
            value = as_integer(value, f"{self.cls.__name__} or an integer")
        write_integer(at, self.size, self.integer.bits(value))
