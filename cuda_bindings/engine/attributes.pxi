# `void*` parameters whose real type depends on an enum in another parameter.

cdef class Selected(Param):
    cdef Param selector
    cdef object codec_for  # From the enum's value to a Codec. Raises ValueError for an unknown one.
    cdef Param sizes  # The parameter that gives each value's size in bytes, if there is one.

    def __init__(self, name, index, Param selector not None, codec_for, Param sizes=None):
        Param.__init__(self, name, index, None)
        self.selector, self.codec_for, self.sizes = selector, codec_for, sizes

    @cython.final
    cdef list listed(self, Frame* frame, Param param):
        """The integers that an `Items` parameter passes."""
        held = <object>frame.held[param.index]
        if held is None:
            raise TypeError(f"{param.name} must be a list")
        return load_all(param.codec, (<Block>held[0]).data, (<Items?>param).extent.get(frame))


@cython.final
cdef class Run(Codec):
    """As many items as fit in the size that the caller gave."""

    cdef Codec item

    def __init__(self, Codec item not None):
        self.item, self.align = item, item.align


cdef Block room_for(Codec codec, Py_ssize_t size):
    if size < 0:
        raise ValueError("the size is too large")
    return allocate(max(size, codec.size), 1, codec.align)


cdef read_attribute(Codec codec, Block block):
    if isinstance(codec, Run):
        return load_all((<Run>codec).item, block.data, block.count // (<Run>codec).item.size)
    return codec.load(block.data)


@cython.final
cdef class InAttribute(Selected):
    cdef object enter(self, Frame* frame):
        cdef Codec codec = self.codec_for(self.selector.number(frame))
        cdef Block block = room_for(codec, 0)
        block.keep(block.data, codec.store(block.data, <object>frame.given[self.index]))
        if isinstance(codec, Text):
            block.count = len(c_string(block.data, codec.size, False)) + 1
        self.point_at(frame, block.data)
        return codec, block


@cython.final
cdef class OutAttribute(Selected):
    cdef object enter(self, Frame* frame):
        cdef Codec codec = self.codec_for(self.selector.number(frame))
        cdef Block block = room_for(codec, self.sizes.number(frame) if self.sizes else 0)
        self.point_at(frame, block.data)
        return codec, block

    cdef object leave(self, Frame* frame):
        codec, block = <tuple>frame.held[self.index]
        return read_attribute(codec, block)


@cython.final
cdef class AttributeSize(Param):
    """A pointer to the size of an attribute's value; the caller does not give it."""

    cdef int of

    def __init__(self, name, index, codec, int of):
        Param.__init__(self, name, index, codec)
        self.of = of

    cdef object enter(self, Frame* frame):
        cdef Block block = (<tuple>frame.held[self.of])[1]
        return self.codec.store(self.point_at_cell(frame), block.count)


@cython.final
cdef class OutAttributes(Selected):
    """An array of pointers, one to the value of each attribute in a list."""

    cdef object enter(self, Frame* frame):
        codecs = [self.codec_for(attribute) for attribute in self.listed(frame, self.selector)]
        sizes = self.listed(frame, self.sizes) if self.sizes else [0] * len(codecs)
        blocks = [room_for(codec, size) for codec, size in zip(codecs, sizes)]
        cdef Block pointers = store_all(ADDRESS, tuple([<uintptr_t>(<Block>block).data for block in blocks]))
        self.point_at(frame, pointers.data)
        return codecs, blocks, pointers

    cdef object leave(self, Frame* frame):
        codecs, blocks, _ = <tuple>frame.held[self.index]
        return [read_attribute(codec, block) for codec, block in zip(codecs, blocks)]


@cython.final
cdef class OptionValues(Selected):
    """An array of `void*`, each of which holds the value of one option in a list."""

    cdef object enter(self, Frame* frame):
        options = self.listed(frame, self.selector)
        given = <object>frame.given[self.index]
        cdef tuple values = () if given is None else as_items(given)
        if len(values) < len(options):
            raise ValueError(f"the call uses {len(options)} options, but this has only {len(values)} values")
        cdef Block block = allocate(len(options), 8)
        cdef Py_ssize_t i = 0
        cdef char* at
        try:
            for i in range(len(options)):
                at = block.data + 8 * i
                block.keep(at, (<Codec?>self.codec_for(options[i])).store(at, values[i]))
        except BAD_INPUT as error:
            raise in_context(error, f"the value of {options[i]!r}") from None
        self.point_at(frame, block.data if options else NULL)
        return block
