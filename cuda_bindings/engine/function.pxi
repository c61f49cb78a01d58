# A bound function: a real builtin, so that the interpreter calls it by its fastest route.

cdef extern from "Python.h":
    ctypedef object (*PyCFunction)(object, object)
    ctypedef struct PyMethodDef:
        const char* ml_name
        PyCFunction ml_meth
        int ml_flags
        const char* ml_doc
    enum:
        METH_FASTCALL
        METH_KEYWORDS
        PY_VERSION_HEX
    object PyCFunction_NewEx(PyMethodDef*, object, object)

# Calls a function of one signature with the arguments in `slots`. See shims.hpp.
ctypedef void (*Shim)(void* function, const uint64_t* slots, void* result) noexcept nogil

cdef enum:
    MAX_RESULT_WORDS = 8
    MAX_QUERIES = 8


@cython.final
cdef class Status:
    """What a function's result means.

    With `fail` an error raises what `fail(name, code, detail)` returns; without, the status leads a tuple.
    `too_small` is the code with which a library asks for a larger array.
    """

    cdef Codec codec
    cdef object fail, success
    cdef tuple success_alone
    cdef int too_small

    def __init__(self, Codec codec, fail=None, int too_small=0):
        cdef uint64_t zero = 0
        self.codec, self.fail, self.too_small = codec, fail, too_small
        if fail is None:
            self.success = codec.load(<char*>&zero)
            self.success_alone = (self.success,)


@cython.final
cdef class Function:
    """
    steps      every parameter, in the order in which to fill them
    inputs     the name and parameter index of each Python argument
    defaults   the values of the last arguments
    outputs    the parameters that are returned
    returns    "status", "nothing", or that the C result is an output: "value", "bare" (with no status
               before it) or "count" (an error if negative)
    queried    the count and the arrays of a call that must first be made to learn their size
    """

    cdef PyMethodDef definition
    cdef bytes c_name, c_doc
    cdef str name, module
    cdef Shim shim
    cdef void* address
    cdef object find_address
    cdef tuple steps, names, defaults, outputs, updated, queried
    cdef int[MAX_PARAMS] index_of_input
    cdef Shortcut[MAX_PARAMS] shortcuts  # One for each step.
    cdef Py_ssize_t step_count, input_count, output_count
    cdef bint is_plain  # Whether, if the result is zero, nothing is left but to collect the outputs.
    # `(status, scalar)`, to be filled again once nobody else holds it. None if the result is anything else.
    cdef tuple pair
    cdef Status status
    cdef Codec result
    cdef bint returns_status, returns_count, returns_bare, holds_gil

    def __init__(
        self, str module, str name, str doc, uintptr_t shim, find_address, *, tuple steps, tuple inputs,
        tuple defaults, tuple outputs, Status status not None, str returns, Codec result, bint holds_gil,
        tuple queried,
    ):
        self.module, self.name, self.c_name, self.c_doc = module, name, name.encode(), doc.encode()
        self.shim, self.find_address = <Shim>shim, find_address
        self.steps, self.defaults, self.outputs, self.queried = steps, defaults, outputs, queried
        self.updated = tuple([step for step in steps if isinstance(step, Items) and (<Items>step).updated])
        self.names = tuple([input_name for input_name, _ in inputs])
        for i, (_, index) in enumerate(inputs):
            self.index_of_input[i] = index
        for i, step in enumerate(steps):
            self.shortcuts[i] = shortcut_for(step)
        self.status, self.result, self.holds_gil = status, result, holds_gil
        self.returns_status, self.returns_count = returns == "status", returns == "count"
        self.returns_bare = returns == "bare" or status.fail is not None
        self.step_count, self.input_count, self.output_count = len(steps), len(inputs), len(outputs)
        self.is_plain = not (queried or self.updated or result)
        is_pair = status.fail is None and len(outputs) == 1 and isinstance(outputs[0], Out)
        if is_pair and PY_VERSION_HEX < 0x030E0000:  # From Python 3.14 on, a tuple remembers its hash.
            self.pair = (status.success, None)

    def builtin(self):
        self.definition.ml_name = self.c_name
        self.definition.ml_doc = self.c_doc
        self.definition.ml_meth = <PyCFunction><void*>call
        self.definition.ml_flags = METH_FASTCALL | METH_KEYWORDS
        return PyCFunction_NewEx(&self.definition, self, self.module)

    def __reduce__(self):
        # A builtin pickles as an attribute of its `__self__`.
        import importlib
        return importlib.import_module, (self.module,)

    cdef inline int invoke(self, const uint64_t* slots, void* result) except -1:
        if self.address == NULL:
            self.address = as_address(self.find_address())
        if self.holds_gil:
            self.shim(self.address, slots, result)
        else:
            with nogil:
                self.shim(self.address, slots, result)
        return 0

    cdef int bind(self, Frame* frame, PyObject** args, Py_ssize_t count, tuple keywords) except -1:
        cdef Py_ssize_t i, total = len(self.names), required = total - len(self.defaults)
        if count > total:
            raise TypeError(f"{self.name}({', '.join(self.names)}) takes {total} arguments, got {count}")
        for i in range(total):
            frame.given[self.index_of_input[i]] = args[i] if i < count else NULL
        for i in range(len(keywords)):
            if keywords[i] not in self.names:
                raise TypeError(f"{self.name}({', '.join(self.names)}) has no argument {keywords[i]!r}")
            index = self.index_of_input[self.names.index(keywords[i])]
            if frame.given[index]:
                raise TypeError(f"{self.name}() got two values for the argument {keywords[i]!r}")
            frame.given[index] = args[count + i]
        for i in range(count, total):
            if frame.given[self.index_of_input[i]] == NULL:
                if i < required:
                    raise TypeError(f"{self.name}({', '.join(self.names)}) is missing {self.names[i]!r}")
                frame.given[self.index_of_input[i]] = <PyObject*>self.defaults[i - required]
        return 0

    cdef int enter(self, Frame* frame, Param param) except -1:
        if not frame.holds:
            memset(frame.held, 0, sizeof(frame.held))
            frame.holds = True
        try:
            held = param.enter(frame)
        except BAD_INPUT as error:
            raise in_context(error, f"{self.name}() argument {param.name!r}") from None
        Py_INCREF(held)
        Py_XDECREF(frame.held[param.index])
        frame.held[param.index] = <PyObject*>held
        return 0

    cdef int query_again(self, Frame* frame, int32_t* result) except -1:
        """Repeats the call with arrays of the size that it reported, which can grow in the meantime."""
        cdef Param count = self.queried[0]
        cdef int64_t capacity = 0
        for _ in range(MAX_QUERIES):
            if result[0] != 0 and result[0] != self.status.too_small:
                break
            if count.number(frame) <= capacity:
                result[0] = result[0] if capacity else 0
                break
            capacity = count.number(frame)
            for array in self.queried[1:]:
                self.enter(frame, array)
            self.invoke(frame.slots, result)
        return 0

    cdef inline object run(self, Frame* frame):
        cdef uint64_t[MAX_RESULT_WORDS] result
        cdef Py_ssize_t i
        cdef const Shortcut* shortcuts = self.shortcuts
        for i in range(self.step_count):
            if not take(shortcuts + i, frame):
                self.enter(frame, <Param>self.steps[i])
        result[0] = 0
        self.invoke(frame.slots, result)
        if not self.is_plain or <int32_t>result[0] != 0:
            return self.finish(frame, result)
        return self.collect(frame) if self.pair is None else self.refill(self.output(frame, 0))

    cdef inline object refill(self, value):
        cdef PyObject* previous = PyTuple_GET_ITEM(self.pair, 1)
        if Py_REFCNT(<PyObject*>self.pair) != 1:
            pair = self.status.success, value
            self.pair = pair
            return pair
        set_item(self.pair, 1, value)
        Py_XDECREF(previous)
        return self.pair

    cdef object finish(self, Frame* frame, uint64_t* result):
        """Whatever has to follow a call that failed, or that is not plain."""
        cdef int32_t* code = <int32_t*>result
        if self.queried:
            self.query_again(frame, code)
        if self.returns_status and code[0] != 0:
            if self.status.fail is not None:
                raise self.status.fail(self.name, code[0], code[1])
            return (self.status.codec.load(<char*>result),) + (None,) * len(self.outputs)
        if self.returns_count and <int64_t>result[0] < 0:
            raise self.status.fail(self.name, <int64_t>result[0], errno)
        for step in self.updated:
            (<Param>step).leave(frame)
        if self.result is not None:
            value = self.result.load(<char*>result)
            return value if self.returns_bare else (self.status.success, value)
        return self.collect(frame)

    cdef inline object collect(self, Frame* frame):
        cdef Py_ssize_t i, first = self.status.fail is None
        if self.output_count == 0:
            return self.status.success_alone
        if self.output_count == 1 and not first:
            return self.output(frame, 0)
        values = PyTuple_New(first + self.output_count)
        if first:
            set_item(values, 0, self.status.success)
        for i in range(self.output_count):
            set_item(values, first + i, self.output(frame, i))
        return values

    cdef inline object output(self, Frame* frame, Py_ssize_t i):
        return (<Param>PyTuple_GET_ITEM(self.outputs, i)).leave(frame)


cdef inline void set_item(values, Py_ssize_t i, value) noexcept:
    Py_INCREF(value)
    PyTuple_SET_ITEM(values, i, value)


cdef object call(Function function, PyObject** args, Py_ssize_t count, PyObject* keywords):
    cdef Frame frame
    cdef Py_ssize_t i
    if keywords == NULL and count == function.input_count:
        for i in range(count):
            frame.given[function.index_of_input[i]] = args[i]
    else:
        function.bind(&frame, args, count, <tuple>keywords if keywords else ())
    frame.holds = frame.has_kernel_arguments = False
    try:
        return function.run(&frame)
    finally:
        for i in range(function.step_count if frame.holds else 0):
            Py_XDECREF(frame.held[i])


cdef extern from "loader.h":
    void* find_symbol(void* library, const char* name) nogil


def symbol_address(uintptr_t library, bytes name):
    """The address of a loaded library's function, or 0."""
    cdef const char* c_name = name
    cdef void* address
    with nogil:
        address = find_symbol(<void*>library, c_name)
    return <uintptr_t>address
