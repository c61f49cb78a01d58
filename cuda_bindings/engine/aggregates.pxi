# The Codecs of structs, arrays, and pointers to arrays.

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
        if not source.block.kept:
            return None
        cdef Copied copied = Copied.__new__(Copied)
        start = <uintptr_t>source.at
        copied.by_offset = {
            place - start: kept for place, kept in source.block.kept.items() if 0 <= place - start < self.size
        }
        return copied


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


cdef int detach(Struct view) except -1:
    """Gives a view of one struct a copy of its own."""
    cdef Block copy = store_all(view.codec, (view,))
    copy.keep(NULL, view.block)  # A buffer that the view has exported points there.
    view.codec.adopt(view, copy)
    return 0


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
cdef class Bound:
    """That a count in a struct given to C is within its items. Offsets are from the start of that struct.

    capacity  the length of an inline array, or -1 for a pointer
    nullable  whether the pointer may be null whatever the count
    selector  for a member of a union, the field that says which is in use; this one is if it equals `selected`
    """

    cdef str name, count_name
    cdef Py_ssize_t offset, capacity
    cdef Counter counter, selector
    cdef bint nullable
    cdef int64_t selected

    def __init__(
        self, str name, str count_name, Py_ssize_t offset, Counter counter not None, Py_ssize_t capacity,
        bint nullable, Counter selector=None, int64_t selected=0,
    ):
        self.name, self.count_name, self.offset, self.counter = name, count_name, offset, counter
        self.capacity, self.nullable, self.selector, self.selected = capacity, nullable, selector, selected

    cdef int check(self, Struct struct) except -1:
        cdef char* at = struct.at + self.offset
        cdef int64_t count = self.counter.codec.read(at + self.counter.distance)
        cdef Py_ssize_t have = self.capacity
        if count == 0 or (count < 0 and self.counter.codec.signed) or struct.block.allocation == NULL:
            return 0
        if self.selector is not None and self.selector.get(at) != self.selected:
            return 0
        if have < 0 and (<char**>at)[0] == NULL:
            have = -1 if self.nullable else 0
        elif have < 0 and struct.block.kept is not None:
            if (<char**>at)[0] == struct.block.last_items and 0 < count <= struct.block.last_count:
                return 0
            items = struct.block.kept.get(<uintptr_t>at)
            if type(items) is Block and (<Block>items).data == (<char**>at)[0]:
                have = (<Block>items).count
        if have >= 0 and <uint64_t>count > <uint64_t>have:
            raise ValueError(f"{self.count_name} is {<uint64_t>count}, but {self.name} has only {have} items")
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
        cdef tuple values = tuple(value) if of_bytes else as_items(value)
        cdef Block block = store_all(self.item, values)
        if block.count > self.count or (block.count < self.count and self.counter is None):
            raise ValueError(f"expected {'at most ' if self.counter else ''}{self.count} items, got {block.count}")
        for each in values:  # Assigning copies, so what was assigned must not go on viewing this array.
            if isinstance(each, Struct) and at <= (<Struct>each).at < at + self.size:
                detach(<Struct>each)
        memcpy(at, block.data, block.count * self.item.size)
        if self.counter:
            self.counter.set(at, block.count)
        return block.kept


@cython.final
cdef class List(Codec):
    """A `T*` field. Assigning copies the items; the struct then owns the copy.

    An `output` is set by C. Until then it reads as zeroed items, as many as its counter says.
    """

    cdef object get_item  # Called late, because a struct may point to its own kind.
    cdef Counter counter
    cdef object wrap
    cdef bint output

    def __init__(self, get_item, Counter counter=None, wrap=None, bint output=False):
        self.size = self.align = 8
        self.get_item, self.counter, self.wrap, self.output = get_item, counter, wrap, output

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
        elif items == NULL and self.output:
            count = self.counter.get(at)
            holder = parent.codec.adopt(None, (<Codec?>self.get_item()).blank(count))
            items = holder.at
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
