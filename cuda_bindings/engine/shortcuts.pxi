# The common arguments, converted with no virtual call, allocation or reference count.
#
# A shortcut either does exactly what its Param would, or declines. It never raises: the Param then runs,
# and says what is wrong.

cdef enum Kind:
    NO_SHORTCUT
    CELL  # An output.
    INTEGER  # An int in range.
    HANDLE  # That, or an instance of exactly the declared class.
    POINTER  # An int in range, or None.
    KERNEL_ARGUMENTS  # That, or `(values, types)` of ints, floats and handles.

cdef struct Shortcut:
    Kind kind
    int index
    PyObject* integer  # The Integer that gives the range. Both objects are owned through the Param.
    PyObject* cls
    int64_t lowest, highest  # That range, as far as an int64 reaches.


cdef Shortcut shortcut_for(Param param) noexcept:
    cdef Shortcut shortcut = Shortcut(NO_SHORTCUT, param.index, <PyObject*>ADDRESS_RANGE, NULL, 0, 0)
    cdef Codec codec = param.codec
    if isinstance(param, Out) and not (<Out>param).given:
        shortcut.kind = CELL
    elif isinstance(param, Buffer):
        shortcut.kind = INTEGER
    elif not isinstance(param, Value):
        pass
    elif isinstance(codec, Integer):
        shortcut.kind, shortcut.integer = INTEGER, <PyObject*>codec
    elif isinstance(codec, HandleCodec):
        shortcut.kind = HANDLE
        shortcut.integer = <PyObject*>(<HandleCodec>codec).integer
        shortcut.cls = <PyObject*>(<HandleCodec>codec).cls
    elif isinstance(codec, Address):
        shortcut.kind = POINTER
    elif isinstance(codec, KernelArguments):
        shortcut.kind = KERNEL_ARGUMENTS
    shortcut.lowest = (<Integer>shortcut.integer).lowest
    shortcut.highest = min((<Integer>shortcut.integer).highest, <uint64_t>INT64_MAX)
    return shortcut


cdef inline bint take(const Shortcut* shortcut, Frame* frame) noexcept:
    cdef uint64_t* slot = &frame.slots[shortcut.index]
    cdef int overflow
    cdef int64_t number
    if shortcut.kind < INTEGER:
        if shortcut.kind == CELL:
            frame.cells[shortcut.index] = 0
            slot[0] = <uintptr_t>&frame.cells[shortcut.index]
        return shortcut.kind == CELL
    cdef PyObject* value = frame.given[shortcut.index]
    if PyLong_Check(<object>value):
        slot[0] = number = as_int64(value, &overflow)
        return not overflow and shortcut.lowest <= number <= shortcut.highest
    if <PyObject*>value.ob_type == shortcut.cls:
        slot[0] = (<Integer>shortcut.integer).read((<Handle>value).at)
        return True
    if value == <PyObject*>None and shortcut.kind != INTEGER:
        slot[0] = 0
        return True
    return shortcut.kind == KERNEL_ARGUMENTS and take_kernel_arguments(value, frame, slot)


cdef inline bint take_integer(PyObject* integer, PyObject* value, uint64_t* out) noexcept:
    cdef int overflow
    cdef int64_t number = as_int64(value, &overflow)
    out[0] = number
    return not overflow and (<Integer>integer).holds(number)


cdef inline bint take_kernel_arguments(PyObject* pair, Frame* frame, uint64_t* slot) noexcept:
    if frame.has_kernel_arguments or not PyTuple_CheckExact(<object>pair) or len(<tuple>pair) != 2:
        return False
    cdef PyObject* values = PyTuple_GET_ITEM(<object>pair, 0)
    cdef PyObject* types = PyTuple_GET_ITEM(<object>pair, 1)
    if not (PyTuple_CheckExact(<object>values) and PyTuple_CheckExact(<object>types)):
        return False
    cdef Py_ssize_t i, count = len(<tuple>values)
    if count > MAX_KERNEL_ARGUMENTS or count != len(<tuple>types):
        return False
    for i in range(count):
        frame.kernel_pointers[i] = &frame.kernel_values[i]
        if not take_kernel_argument(
            PyTuple_GET_ITEM(<object>values, i), PyTuple_GET_ITEM(<object>types, i), &frame.kernel_values[i]
        ):
            return False
    frame.has_kernel_arguments = True
    slot[0] = <uintptr_t>frame.kernel_pointers
    return True


# Borrowed from CODEC_OF_CTYPE, in front of which this stands: a look-up there costs as much as the conversion.
cdef PyObject* recent_ctypes[16]
cdef PyObject* recent_codecs[16]


cdef inline PyObject* known_codec(PyObject* ctype) noexcept:
    cdef size_t place = <uint64_t><uintptr_t>ctype * 0x9E3779B97F4A7C15ULL >> 60
    cdef PyObject* codec
    if recent_ctypes[place] != ctype:
        codec = PyDict_GetItem(CODEC_OF_CTYPE, <object>ctype)
        if codec == NULL:
            return NULL
        recent_ctypes[place], recent_codecs[place] = ctype, codec
    return recent_codecs[place]


cdef inline bint take_kernel_argument(PyObject* value, PyObject* ctype, uint64_t* out) noexcept:
    cdef PyObject* codec = <PyObject*>ADDRESS
    if ctype != <PyObject*>None:
        codec = known_codec(ctype)
        if codec == NULL:
            return False
        if PyLong_Check(<object>value):
            if codec == <PyObject*>ADDRESS:
                codec = <PyObject*>ADDRESS_RANGE
            return isinstance(<object>codec, Integer) and take_integer(codec, value, out)
        if PyFloat_CheckExact(<object>value):
            number = PyFloat_AS_DOUBLE(<object>value)
            return isinstance(<object>codec, Float) and (<Float>codec).write(<char*>out, number)
    if codec == <PyObject*>ADDRESS and isinstance(<object>value, Handle):
        if (<Handle>value).codec is not None and (<Handle>value).codec.size == 8:
            memcpy(out, (<Handle>value).at, 8)
            return True
    return False
