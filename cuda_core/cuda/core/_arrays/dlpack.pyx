"""DLPack: its data types, and making and reading its capsules."""

from cpython.exc cimport PyErr_SetString
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport uintptr_t

cimport cuda.core._driver.api as api

import numpy

# NumPy's name, or that of ml_dtypes -> (type code, bits)
CODES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "complex64": (kDLComplex, 64),
    "complex128": (kDLComplex, 128),
    "bool": (6, 8),
    **{
        f"float8_{layout}": (code, 8)
        for code, layout in enumerate("e3m4 e4m3 e4m3b11fnuz e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu".split(), 7)
    },
}
cdef list dtypes = [None] * (32 * 32)  # by code and size in bytes, filled as they are met


cdef object numpy_dtype(DLDataType dtype):
    cdef int slot = dtype.code * 32 + dtype.bits // 8
    if dtype.lanes == 1 and dtype.code < 32 and dtype.bits % 8 == 0:
        found = dtypes[slot]
        if found is not None:
            return found
        for name, code in CODES.items():
            if code == (dtype.code, dtype.bits):
                found = dtypes[slot] = named_dtype(name)
                return found
    raise TypeError(f"No NumPy dtype matches DLPack type code {dtype.code}, {dtype.bits} bits, {dtype.lanes} lanes")


cdef object named_dtype(str name):
    if not name.startswith(("bfloat", "float8")):
        return numpy.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(f"Arrays of {name} need the ml_dtypes package: pip install ml-dtypes") from None
    return numpy.dtype(getattr(ml_dtypes, name))


cdef DLTensor* capsule_tensor(object capsule, bint* readonly) except NULL:
    """Looks into a capsule without consuming it. The tensor lives as long as the capsule."""
    cdef DLManagedTensorVersioned* versioned
    readonly[0] = False
    if PyCapsule_IsValid(capsule, "dltensor"):
        return &(<DLManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor")).dl_tensor
    if not PyCapsule_IsValid(capsule, "dltensor_versioned"):
        raise BufferError(f"__dlpack__ returned {capsule!r}, which is not an unused DLPack capsule")
    versioned = <DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
    if versioned.major != 1:
        raise BufferError(f"DLPack {versioned.major}.{versioned.minor} is not supported; version 1 is")
    readonly[0] = versioned.flags & DLPACK_FLAG_READ_ONLY
    return &versioned.dl_tensor


cdef DLPackExchangeAPI* exchange_table(object kind) except? NULL:
    """A type's C exchange table of version 1, if it has one that can describe a tensor in place."""
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    if not PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
        return NULL
    cdef DLPackExchangeAPI* table = <DLPackExchangeAPI*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
    while table and table.major != 1:
        table = table.previous
    return table if table and table.dltensor_from_py_object_no_sync else NULL


# Export. One block holds the managed tensor, then its shape, then its strides.


cdef void release(void* block, void* owner) noexcept nogil:
    if not api.abandoned:
        with gil:
            Py_DECREF(<object>owner)
    PyMem_RawFree(block)


cdef void delete_plain(DLManagedTensor* tensor) noexcept nogil:
    release(tensor, tensor.manager_ctx)


cdef void delete_versioned(DLManagedTensorVersioned* tensor) noexcept nogil:
    release(tensor, tensor.manager_ctx)


cdef void delete_unconsumed(object capsule) noexcept:
    if PyCapsule_IsValid(capsule, "dltensor"):
        delete_plain(<DLManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor"))
    elif PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(<DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned"))


def export(owner, uintptr_t address, tuple shape, tuple byte_strides, dtype, tuple device, bint readonly,
           max_version, dl_device, copy, bint is_copy=False):
    """The capsule for a `__dlpack__` call. It keeps `owner` alive."""
    if copy:
        raise BufferError("copy=True is not supported here: export an Array, which can copy")
    if dl_device is not None and tuple(dl_device) != device:
        raise BufferError(f"The memory is on DLPack device {device} and cannot be exported to {dl_device}")
    if max_version is not None and len(max_version) != 2:
        raise BufferError(f"max_version is a major and a minor number, not {max_version}")
    if dtype.name not in CODES or not dtype.isnative:
        raise BufferError(f"DLPack cannot describe dtype {dtype}")
    itemsize = dtype.itemsize
    if any([stride % itemsize and extent > 1 for extent, stride in zip(shape, byte_strides)]):
        raise BufferError(f"DLPack counts strides in items, and {byte_strides} are not multiples of {itemsize}")
    cdef bint versioned = max_version is not None and max_version[0] >= 1
    if readonly and not versioned:
        raise BufferError("Read-only memory can be exported only with max_version=(1, 0) or later")

    cdef DLTensor tensor
    cdef int ndim = len(shape)
    tensor.data, tensor.byte_offset, tensor.ndim, tensor.dtype.lanes = <void*>address, 0, ndim, 1
    tensor.device_type, tensor.device_id = device
    tensor.dtype.code, tensor.dtype.bits = CODES[dtype.name]
    cdef DLManagedTensorVersioned* block = <DLManagedTensorVersioned*>PyMem_RawCalloc(
        1, sizeof(DLManagedTensorVersioned) + 2 * ndim * sizeof(int64_t)
    )
    if not block:
        raise MemoryError
    tensor.shape = <int64_t*>(block + 1)
    tensor.strides = tensor.shape + ndim
    for axis in range(ndim):
        tensor.shape[axis], tensor.strides[axis] = shape[axis], byte_strides[axis] // itemsize

    Py_INCREF(owner)
    if versioned:
        block.major, block.flags = 1, DLPACK_FLAG_READ_ONLY * readonly | DLPACK_FLAG_IS_COPIED * is_copy
        block.dl_tensor, block.manager_ctx, block.deleter = tensor, <void*>owner, delete_versioned
        return PyCapsule_New(block, "dltensor_versioned", delete_unconsumed)
    cdef DLManagedTensor* plain = <DLManagedTensor*>block
    plain.dl_tensor, plain.manager_ctx, plain.deleter = tensor, <void*>owner, delete_plain
    return PyCapsule_New(plain, "dltensor", delete_unconsumed)


# The C exchange table of StridedMemoryView. Each entry hands its work to a method of that class.

ctypedef void (*SetError)(void* context, const char* kind, const char* message) noexcept nogil

cdef DLPackExchangeAPI view_table
cdef object view_type


cdef int take_from(object capsule, DLManagedTensorVersioned** out) except -1:
    out[0] = <DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
    return PyCapsule_SetName(capsule, "used_dltensor_versioned")


cdef int allocate_like(
    DLTensor* like, DLManagedTensorVersioned** out, void* context, SetError set_error
) noexcept with gil:
    out[0] = NULL
    if not like:
        PyErr_SetString(NotImplementedError, "Allocation is not supported without a prototype")
        return -1
    try:
        shape = tuple([like.shape[axis] for axis in range(like.ndim)])
        view = view_type._empty(shape, numpy_dtype(like.dtype), (like.device_type, like.device_id))
        return export_view(view, out)
    except Exception as error:
        kind, message = type(error).__name__.encode(), str(error).encode()
        if set_error:
            set_error(context, kind, message)
        return -1


cdef object as_view(object given):
    if not isinstance(given, view_type):
        raise TypeError(f"This table exchanges a StridedMemoryView, not a {type(given).__name__}")
    return given


cdef int export_view(object view, DLManagedTensorVersioned** out) except -1:
    return take_from(as_view(view).__dlpack__(stream=-1, max_version=(1, 0)), out)


cdef int import_view(DLManagedTensorVersioned* tensor, void** out) except -1:
    if not tensor:
        raise RuntimeError("The tensor is a null pointer")
    view = view_type._from_capsule(PyCapsule_New(tensor, "dltensor_versioned", delete_unconsumed))
    Py_INCREF(view)
    out[0] = <void*>view
    return 0


cdef int describe_view(object view, DLTensor* out) except -1:
    cdef bint readonly
    out[0] = capsule_tensor(as_view(view)._own_capsule, &readonly)[0]
    return 0


cdef int no_current_stream(int32_t device_type, int32_t device_id, void** out) except -1:
    out[0] = NULL
    return 0


def exchange_capsule(kind):
    """The `__dlpack_c_exchange_api__` of StridedMemoryView, which is `kind`."""
    global view_type
    view_type = kind
    view_table.major, view_table.minor = 1, 3
    view_table.managed_tensor_allocator = <void*>allocate_like
    view_table.managed_tensor_from_py_object_no_sync = <void*>export_view
    view_table.managed_tensor_to_py_object_no_sync = <void*>import_view
    view_table.dltensor_from_py_object_no_sync = describe_view
    view_table.current_work_stream = no_current_stream
    return PyCapsule_New(&view_table, "dlpack_exchange_api", NULL)
