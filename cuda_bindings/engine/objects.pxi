# The Python objects that own or view C memory.

@cython.final
@cython.no_gc
cdef class Pin:
    """Holds a buffer's export, so that its memory cannot move while C has the address."""

    cdef Py_buffer view

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


cdef Pin pin(exporter, bint opaque=False):
    """With `opaque`, C neither reads nor writes the memory, so it may hold anything."""
    cdef Pin result = Pin.__new__(Pin)
    PyObject_GetBuffer(exporter, &result.view, PyBUF_ANY_CONTIGUOUS)
    if not opaque and holds_objects(exporter, &result.view):
        raise TypeError(f"expected a buffer of plain data, but this {type(exporter).__name__} holds Python objects")
    return result


cdef bint holds_objects(exporter, Py_buffer* view) except -1:
    cdef Py_buffer described
    if type(exporter) is memoryview:  # It may have been cast to bytes.
        exporter = exporter.obj
    elif view.itemsize < <Py_ssize_t>sizeof(PyObject*):
        return False
    elif view.format != NULL:  # ctypes gives it unasked.
        return format_has_objects(view.format)
    if PySequence_Check(exporter):  # NumPy has no format for dates or overlapping fields, and is slow to make one.
        answer = getattr(getattr(exporter, "dtype", None), "hasobject", None)
        if answer is not None:
            return answer
    elif PyNumber_Check(exporter) and view.ndim == 0:  # A NumPy number, as kernels are often given.
        return False
    try:
        PyObject_GetBuffer(exporter, &described, PyBUF_FULL_RO)
    except BAD_INPUT:
        return False
    cdef bint found = described.format != NULL and format_has_objects(described.format)
    PyBuffer_Release(&described)
    return found


cdef bint format_has_objects(const char* format) noexcept:
    """Whether a buffer's format has the code O outside the names of fields, which stand between colons."""
    cdef bint in_name = False
    while format[0]:
        if format[0] == c':':
            in_name = not in_name
        elif format[0] == c'O' and not in_name:
            return True
        format += 1
    return False


@cython.final
cdef class Copied:
    """What the pointers in a copy of a struct refer to."""

    cdef dict by_offset


@cython.final
cdef class Block:
    """Zeroed memory, with whatever the pointers stored in it refer to."""

    cdef void* allocation
    cdef char* data
    cdef Py_ssize_t count
    cdef dict kept  # By the address of the pointer that needs it.
    cdef char* last_items  # The data and count of the last Block kept, which spare a launch the look-up.
    cdef Py_ssize_t last_count

    def __dealloc__(self):
        cdef char** pointer
        if self.allocation == NULL and self.kept:  # Someone else's struct is left no pointer to freed items.
            for place, items in self.kept.items():
                pointer = <char**><uintptr_t>place
                if pointer != NULL and type(items) is Block and pointer[0] == (<Block>items).data:
                    pointer[0] = NULL
        PyMem_Free(self.allocation)

    cdef int keep(self, char* at, referent) except -1:
        if type(referent) is Copied:
            for offset, each in (<Copied>referent).by_offset.items():
                self.keep(at + <Py_ssize_t>offset, each)
        elif referent is not None:
            if self.kept is None:
                self.kept = {}
            self.kept[<uintptr_t>at] = referent
            if type(referent) is Block:
                self.last_items, self.last_count = (<Block>referent).data, (<Block>referent).count
        elif self.kept:
            self.kept.pop(<uintptr_t>at, None)
        return 0


cdef Block allocate(Py_ssize_t count, Py_ssize_t size, Py_ssize_t align=8):
    cdef Block block = Block.__new__(Block)
    align = max(align, 8)
    if size == 0 or count <= (INT64_MAX - 2 * align) // size:
        block.allocation = PyMem_Calloc(1, count * size + 2 * align)
    if block.allocation == NULL:
        raise MemoryError(f"cannot allocate {count} items of {size} bytes")
    block.data = <char*>((<uintptr_t>block.allocation + align - 1) & ~<uintptr_t>(align - 1))
    block.count = count
    return block


@cython.no_gc
cdef class Handle:
    """One pointer or integer of the C API. `_ptr` makes it a view of the value at that address."""

    cdef char* at
    cdef uint64_t own_value
    cdef HandleCodec codec
    cdef object owner

    def __cinit__(self):
        self.at = <char*>&self.own_value

    def __init__(self, init_value=0, _ptr=0):
        self.codec = type(self)._codec
        if _ptr:
            self.at = <char*>as_address(_ptr)
        if init_value is not None and (init_value or not _ptr):
            self.owner = self.codec.store(self.at, init_value)

    cdef object value(self):
        if self.codec is None:
            self.codec = type(self)._codec
        return self.codec.integer.load(self.at)

    def __int__(self):
        return self.value()

    def __index__(self):
        return self.value()

    def __eq__(self, other):
        if not isinstance(other, Handle):
            return NotImplemented
        return self.value() == (<Handle>other).value() and self.codec.family == (<Handle>other).codec.family

    def __hash__(self):
        return hash(self.value())

    def __repr__(self):
        value = self.value()
        return f"<{type(self).__name__} {hex(value) if self.codec.is_pointer else value}>"

    def __reduce__(self):
        return type(self), (self.value(),)

    def getPtr(self):
        """getPtr()\n--\n\nThe address at which the value is stored."""
        return <uintptr_t>self.at


cdef extern from "Python.h":
    ctypedef struct PyType_Slot:
        int slot
        void* pfunc
    ctypedef struct PyType_Spec:
        const char* name
        int basicsize, itemsize
        unsigned int flags
        PyType_Slot* slots
    enum:
        Py_TPFLAGS_DEFAULT
        Py_TPFLAGS_BASETYPE
    object PyType_FromSpecWithBases(PyType_Spec*, object)


def subclass(str name, base):
    """A class whose `tp_name`, by which some extensions know it, is its full name.

    The garbage collector tracks it only if it tracks the base, which halves the cost of a handle.
    """
    cdef bytes c_name = name.encode()
    cdef PyType_Slot end = PyType_Slot(0, NULL)
    cdef PyType_Spec spec = PyType_Spec(c_name, 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, &end)
    return PyType_FromSpecWithBases(&spec, base)


cdef class Struct:
    """`length` structs or unions in a row. A field that is itself a struct is a view of its parent."""

    cdef char* at
    cdef StructCodec codec
    cdef Block block  # Shared by all views. It owns the memory, unless that is someone else's.
    cdef readonly Py_ssize_t _length
    cdef readonly bint _readonly

    def __init__(self, _ptr=0):
        if _ptr:
            self._borrow(_ptr, 1, False, None)
        else:
            self._allocate(1)

    def _allocate(self, Py_ssize_t length):
        if length < 0:
            raise ValueError(f"the size must not be negative, but is {length}")
        if self.at != NULL:
            raise TypeError(f"this {type(self).__name__} is already initialised")
        cdef StructCodec codec = type(self)._codec
        codec.adopt(self, codec.blank(length))

    def _borrow(self, address, Py_ssize_t length, bint readonly, owner):
        cdef char* at = <char*>as_address(address)
        if at == NULL or length < 0:
            raise ValueError(f"cannot view {length} {type(self).__name__} at address {hex(address)}")
        if self.at != NULL:
            raise TypeError(f"this {type(self).__name__} is already initialised")
        self.codec, self.at, self._length, self._readonly = type(self)._codec, at, length, readonly
        self.block = Block.__new__(Block)
        self.block.keep(NULL, owner)

    def _borrow_buffer(self, exporter):
        cdef Pin memory = pin(exporter)
        cdef Py_ssize_t size = (<Codec>type(self)._codec).size
        if memory.view.len % size:
            raise ValueError(f"a {type(self).__name__} has {size} bytes, but the buffer has {memory.view.len}")
        self._borrow(<uintptr_t>memory.view.buf, memory.view.len // size, memory.view.readonly, memory)

    def _slice(self, Py_ssize_t start, Py_ssize_t length):
        if not 0 <= start <= start + length <= self._length:
            raise IndexError("index is out of bounds")
        cdef Struct part = self.codec.view(self.memory() + start * self.codec.size, self)
        part._length = length
        return part

    @property
    def _address(self):
        return <uintptr_t>self.memory()

    cdef char* memory(self) except NULL:
        if self.at == NULL:
            raise TypeError(f"this {type(self).__name__} was never initialised")
        return self.at

    def __getbuffer__(self, Py_buffer* view, int flags):
        cdef char* at = self.memory()
        PyBuffer_FillInfo(view, self, at, self._length * self.codec.size, self._readonly, flags)


@cython.final
cdef class Field:
    """A member of a struct class."""

    cdef readonly str name
    cdef readonly Py_ssize_t offset
    cdef readonly Codec codec
    cdef readonly str tag

    def __init__(self, str tag, str name, Py_ssize_t offset, Codec codec not None):
        self.tag, self.name, self.offset, self.codec = tag, name, offset, codec

    cdef char* locate(self, instance) except NULL:
        cdef Struct parent = <Struct?>instance
        cdef char* at = parent.memory()
        if parent.codec.tag != self.tag or parent._length == 0:
            raise TypeError(f"this {type(instance).__name__} has no field {self.name!r}")
        return at + self.offset

    def __get__(self, instance, owner):
        if instance is None:
            return self
        return self.codec.view(self.locate(instance), <Struct>instance)

    def __set__(self, instance, value):
        cdef char* at = self.locate(instance)
        if (<Struct>instance)._readonly:
            raise ValueError(f"this {type(instance).__name__} is read-only")
        try:
            (<Struct>instance).block.keep(at, self.codec.store(at, value))
        except BAD_INPUT as error:
            raise in_context(error, f"{type(instance).__name__}.{self.name}") from None

    def reported(self, instance):
        """The count that goes with a pointer field."""
        return (<Counter?>(<List?>self.codec).counter).get(self.locate(instance))

    def reserve(self, instance, Py_ssize_t count):
        """Points a pointer field at new, zeroed items."""
        cdef char* at = self.locate(instance)
        cdef Codec item = (<List?>self.codec).get_item()
        (<Struct>instance).block.keep(at, (<List>self.codec).point(at, item.blank(count)))


cdef tuple BAD_INPUT = (TypeError, OverflowError, ValueError, BufferError)


cdef in_context(error, str where):
    for kind in BAD_INPUT:
        if isinstance(error, kind):
            return kind(f"{where}: {error}")
