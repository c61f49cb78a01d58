"""Reads the address, layout, dtype and stream of any library's array, by the cheapest route that it offers.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcmp

from cuda.core._memory.allocation cimport Allocation, Place, locate
from cuda.core._arrays.array cimport Array, allocation_in
from cuda.core._arrays.transfer cimport home_of
from cuda.core._memory.buffer cimport Buffer
from cuda.core._arrays.dlpack cimport (
    DLDataType,
    DLPackExchangeAPI,
    DLTensor,
    capsule_tensor,
    exchange_table,
    kDLCPU,
    kDLCUDA,
    kDLCUDAHost,
    kDLCUDAManaged,
    numpy_dtype,
)
from cuda.core._arrays.tensor_impl cimport describe_tensor, is_lazy, learn_kind, locate_fields
from cuda.core._driver.api cimport CU_STREAM_LEGACY, CUdeviceptr
from cuda.core._driver.handle cimport current_context

import sys

import numpy

from cuda.core._arrays.array import ArrayView, refuse_masked


cdef extern from "numpy/ndarraytypes.h":  # Only inline accessors, so NumPy's C API needs no import.
    ctypedef struct PyArrayObject
    ctypedef struct PyArray_Descr:
        Py_ssize_t elsize
    int NPY_ARRAY_WRITEABLE
    char* PyArray_BYTES(PyArrayObject*)
    int PyArray_NDIM(PyArrayObject*)
    int PyArray_FLAGS(PyArrayObject*)
    Py_ssize_t* PyArray_DIMS(PyArrayObject*)
    Py_ssize_t* PyArray_STRIDES(PyArrayObject*)
    PyArray_Descr* PyArray_DESCR(PyArrayObject*)

cdef enum Route:
    NOT_AN_ARRAY, OWN_ARRAY, OWN_BUFFER, OWN_VIEW, NUMPY, CUPY, EXCHANGE_TABLE, TORCH, JAX, PROTOCOLS

cdef uint64_t LOWEST_ADDRESS = <uint64_t>1 << 32  # of those that are believed without asking
cdef CUstream UNCHOSEN = <CUstream>-1
cdef object BYTE = numpy.dtype(numpy.uint8)
cdef dict readers = {}
cdef DLDataType latest_code
cdef object latest_dtype = None


@cython.final
cdef class Reader:
    """How the arrays of one Python type are read."""

    cdef Route route
    cdef DLPackExchangeAPI* table
    cdef Origin origin
    cdef bint is_wrapper  # a tensor that handles its own operators, and so may have no memory
    cdef object kind, current_stream

    def __init__(self, kind):  # To Cython, `type kind` would exclude a class that has a metaclass.
        packages = packages_of(kind)
        self.kind, self.table, self.origin = kind, exchange_table(kind), OTHER
        if issubclass(kind, (Array, Buffer, ArrayView)):
            self.origin = OURS
        elif "torch" in packages and issubclass(kind, tensor := sys.modules["torch"].Tensor):
            self.origin = TENSOR
            if self.table:
                locate_fields()
            self.is_wrapper = kind.__torch_dispatch__ is not tensor.__torch_dispatch__
        if issubclass(kind, Array):
            self.route = OWN_ARRAY
        elif issubclass(kind, Buffer):
            self.route = OWN_BUFFER
        elif issubclass(kind, ArrayView):
            self.route = OWN_VIEW
        elif issubclass(kind, numpy.ndarray):
            refuse_masked(kind)
            self.route = NUMPY
        elif issubclass(kind, (int, float, complex, str, bytes, type, type(None), numpy.generic)):
            self.route = NOT_AN_ARRAY
        elif "cupy" in packages and issubclass(kind, sys.modules["cupy"].ndarray):
            self.origin = CUPY_ARRAY
            self.route, self.current_stream = CUPY, sys.modules["cupy"].cuda.get_current_stream
        elif self.table:
            self.route = EXCHANGE_TABLE
        elif self.origin == TENSOR:
            self.route, self.current_stream = TORCH, sys.modules["torch"].cuda.current_stream
        else:
            self.route = JAX if is_jax(kind) else PROTOCOLS


cpdef bint is_jax(kind) except -1:
    return bool(packages_of(kind) & {"jax", "jaxlib"})


cdef set packages_of(kind):
    return {base.__module__.partition(".")[0] for base in kind.__mro__ if isinstance(base.__module__, str)}


cdef Reader latest_reader = Reader(int)


cdef inline Reader reader_of(object obj):
    global latest_reader
    if latest_reader.kind is not type(obj):
        reader = readers.get(type(obj))
        latest_reader = <Reader>(readers.setdefault(type(obj), Reader(type(obj))) if reader is None else reader)
    return latest_reader


cdef object read_array(object obj, ArrayInfo* info):
    return read_array_for(obj, info, UNCHOSEN)


cdef object read_array_for(object obj, ArrayInfo* info, CUstream consumer):
    dtype = read(obj, info, consumer, None)
    cdef Allocation allocation = allocation_in(obj) if consumer == UNCHOSEN and not info.has_stream else None
    if allocation is not None and allocation.place.on_device and not isinstance(obj, ArrayView):
        set_stream(info, <uintptr_t>home_of(allocation).raw)
    return dtype


cdef object read_argument(object obj, ArrayInfo* info, bint wants_stream, list kept):
    return read(obj, info, UNCHOSEN if wants_stream else NULL, kept)


cdef inline object read(object obj, ArrayInfo* info, CUstream consumer, list kept):
    cdef Reader reader = reader_of(obj)
    info.readonly = info.has_stream = False
    info.origin, info.stream, info.stream_is_ambient = reader.origin, NULL, reader.route in (EXCHANGE_TABLE, CUPY)
    if reader.route == OWN_ARRAY:
        return read_own_array(<Array>obj, info)
    if reader.route == EXCHANGE_TABLE:
        return read_through_table(obj, info, reader, consumer == UNCHOSEN)
    if reader.route == NUMPY:
        return read_numpy(<PyArrayObject*>obj, info)
    if reader.route == CUPY:
        return read_cupy(obj, info, reader.current_stream if consumer == UNCHOSEN else None)
    if reader.route == OWN_BUFFER:
        return read_own_buffer(<Buffer>obj, info)
    if reader.route == OWN_VIEW:
        return read_own_view(obj, info)
    if reader.route == NOT_AN_ARRAY:
        return None
    if reader.route == TORCH:  # one from before the exchange table
        refuse_unreadable(obj)
        dtype = read_capsule(request_capsule(obj.detach(), -1 if obj.is_cuda else None), info)
        if obj.is_cuda:
            set_stream(info, reader.current_stream(obj.device).cuda_stream)
        return dtype
    if reader.route != JAX:
        return read_protocols(obj, info, consumer, kept)
    # JAX's arrays are immutable. Asked with no stream, it waits until they are ready. It refuses to donate an array
    # while a capsule of it exists, so the array alone is kept.
    dtype = read_protocols(obj, info, consumer, None)
    info.readonly, info.has_stream = True, False
    return dtype


def refuse_unreadable(obj):
    """Raises for a tensor whose memory does not hold its values."""
    if reader_of(obj).origin == TENSOR:
        from cuda.core._arrays.tensors import check_tensor

        check_tensor(obj)


cdef inline int set_ndim(ArrayInfo* info, Py_ssize_t ndim) except -1:
    if not 0 <= ndim <= MAX_DIMS:
        raise ValueError(f"An array may have at most {MAX_DIMS} dimensions, not {ndim}")
    info.ndim = ndim
    return 0


cdef inline void set_stream(ArrayInfo* info, uintptr_t stream) noexcept:
    info.has_stream, info.stream = True, <CUstream>stream


cdef inline void set_c_strides(ArrayInfo* info) noexcept:
    cdef int64_t stride = info.itemsize
    cdef int axis
    for axis in range(info.ndim - 1, -1, -1):
        info.strides[axis] = stride
        stride *= info.shape[axis] or 1


cdef inline bint has_items(const ArrayInfo* info) noexcept:
    cdef int axis
    for axis in range(info.ndim):
        if not info.shape[axis]:
            return False
    return True


cdef inline int set_layout(ArrayInfo* info, tuple shape, tuple strides) except -1:
    cdef int axis
    set_ndim(info, len(shape))
    for axis in range(info.ndim):
        info.shape[axis] = shape[axis]
        if strides is not None:
            info.strides[axis] = strides[axis]
    if strides is None:
        set_c_strides(info)
    return 0


cdef object read_own_array(Array array, ArrayInfo* info):
    info.data, info.itemsize, info.device_id = array.data, array.itemsize, array.allocation.place.device_id
    set_layout(info, array.shape, array.strides)
    return array.dtype


cdef object read_own_buffer(Buffer buffer, ArrayInfo* info):
    info.device_id = buffer.place().device_id
    info.data, info.ndim, info.itemsize = <char*>buffer._allocation.raw, 1, 1
    info.shape[0], info.strides[0] = buffer._allocation.size, 1
    return BYTE


cdef object read_own_view(object view, ArrayInfo* info):
    address, shape, strides, dtype, info.device_id, info.readonly, stream = view._description
    info.data, info.itemsize = <char*><uintptr_t>address, dtype.itemsize
    info.origin = OTHER if view._allocation is None else OURS
    set_layout(info, shape, strides)
    if stream is not None:
        set_stream(info, stream)
    return dtype


cdef object read_numpy(PyArrayObject* array, ArrayInfo* info):
    cdef int axis
    set_ndim(info, PyArray_NDIM(array))
    for axis in range(info.ndim):
        info.shape[axis], info.strides[axis] = PyArray_DIMS(array)[axis], PyArray_STRIDES(array)[axis]
    info.data, info.itemsize, info.device_id = PyArray_BYTES(array), PyArray_DESCR(array).elsize, -1
    info.readonly = not PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE
    return <object><PyObject*>PyArray_DESCR(array)


cdef object read_cupy(object array, ArrayInfo* info, object current_stream):
    pointer, dtype = array.data, array.dtype
    device_id = pointer.device_id
    info.data, info.device_id, info.itemsize = <char*><uintptr_t>pointer.ptr, device_id, dtype.itemsize
    set_layout(info, array.shape, array.strides)
    if current_stream is not None:
        set_stream(info, current_stream(device_id).ptr)
    return dtype


cdef object read_tensor(const DLTensor* tensor, ArrayInfo* info):
    global latest_code, latest_dtype
    cdef int axis
    cdef Place place
    if latest_dtype is None or memcmp(&tensor.dtype, &latest_code, sizeof(DLDataType)):
        latest_dtype, latest_code = numpy_dtype(tensor.dtype), tensor.dtype
    dtype = latest_dtype
    info.data, info.itemsize = <char*>tensor.data + tensor.byte_offset, tensor.dtype.bits // 8
    if tensor.device_type == kDLCUDA:
        info.device_id = tensor.device_id
    elif tensor.device_type == kDLCPU or tensor.device_type == kDLCUDAHost:
        info.device_id = -1
    elif tensor.device_type == kDLCUDAManaged:  # DLPack gives it no ordinal.
        locate(<CUdeviceptr>info.data, &place)
        info.device_id = max(place.device_id, 0)
    else:
        raise BufferError(f"The array is on DLPack device type {tensor.device_type}, neither a CPU nor CUDA")
    set_ndim(info, tensor.ndim)
    for axis in range(info.ndim):
        info.shape[axis] = tensor.shape[axis]
        if tensor.strides:
            info.strides[axis] = tensor.strides[axis] * info.itemsize
    if not tensor.strides:
        set_c_strides(info)
    return dtype


cdef object read_through_table(object obj, ArrayInfo* info, Reader reader, bint want_stream):
    cdef DLTensor tensor
    cdef DLPackExchangeAPI* table = reader.table
    cdef bint is_plain = reader.origin == TENSOR and not reader.is_wrapper
    cdef bint is_known = is_plain and describe_tensor(obj, &tensor)
    if reader.is_wrapper:
        refuse_unreadable(obj)
    try:
        if not is_known:
            table.dltensor_from_py_object_no_sync(obj, &tensor)
        dtype = read_tensor(&tensor, info)
    except (RuntimeError, BufferError):
        refuse_unreadable(obj)
        raise
    if reader.origin == TENSOR:
        # With no storage, a tensor's address is its offset.
        if not is_known and is_lazy(obj) or <uint64_t>info.data < LOWEST_ADDRESS and has_items(info):
            refuse_unreadable(obj)
        if is_plain and not is_known and info.data:
            learn_kind(obj, &tensor)
    if want_stream and info.device_id >= 0:
        table.current_work_stream(tensor.device_type, tensor.device_id, &info.stream)
        info.has_stream = True
    return dtype


cpdef object request_capsule(object obj, object stream):
    try:
        return obj.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # a producer from before DLPack 1.0
        return obj.__dlpack__(stream=stream)


cdef object read_capsule(object capsule, ArrayInfo* info):
    return read_tensor(capsule_tensor(capsule, &info.readonly), info)


cdef object read_protocols(object obj, ArrayInfo* info, CUstream consumer, list kept):
    if hasattr(obj, "__dlpack__"):
        stream = None
        if consumer != UNCHOSEN and obj.__dlpack_device__()[0] in (kDLCUDA, kDLCUDAManaged):
            stream = <uintptr_t>consumer or CU_STREAM_LEGACY
        try:
            dtype = read_capsule(capsule := request_capsule(obj, stream), info)
        except BufferError:  # DLPack has no records, and no strides of part of an item.
            if not hasattr(obj, "__cuda_array_interface__"):
                raise
        else:
            if kept is not None:  # The producer may have made a copy, which only the capsule holds.
                kept.append(capsule)
            if info.device_id >= 0 and stream is None:  # With no stream named, DLPack means the legacy one.
                set_stream(info, CU_STREAM_LEGACY)
            return dtype
    interface = getattr(obj, "__cuda_array_interface__", None)
    return None if interface is None else read_interface(obj, interface, info)


cdef object read_interface(object obj, object interface, ArrayInfo* info):
    cdef Place place
    if interface.get("mask") is not None:
        raise BufferError("Masked arrays are not supported")
    dtype = interface_dtype(obj, interface)
    address, info.readonly = interface["data"]
    info.data, info.itemsize = <char*><uintptr_t>(address or 0), dtype.itemsize
    strides = interface.get("strides")
    set_layout(info, tuple(interface["shape"]), None if strides is None else tuple(strides))
    if interface.get("stream") is not None:
        set_stream(info, int(interface["stream"]))
    locate(<CUdeviceptr>info.data, &place)
    if info.data and not place.on_device:
        raise BufferError(f"{type(obj).__name__}.__cuda_array_interface__ points to memory unknown to CUDA")
    info.device_id = place.device_id
    if place.device_id < 0:  # Empty, or mapped host memory offered as a device array: any device will do.
        context = current_context()
        info.device_id = 0 if context is None else context.device_id
    return dtype


cdef object interface_dtype(object obj, object interface):
    dtype = numpy.dtype(interface["typestr"])
    if dtype.kind != "V":
        return dtype
    own = getattr(obj, "dtype", None)  # The interface cannot name bfloat16, or say that a record is aligned.
    if isinstance(own, numpy.dtype) and own.itemsize == dtype.itemsize:
        return own
    fields = interface.get("descr")
    return numpy.lib.format.descr_to_dtype(fields) if fields and any([field[0] for field in fields]) else dtype


cdef bint is_dense(const ArrayInfo* info) noexcept nogil:
    """Whether the items fill one block of memory, in C or in Fortran order."""
    cdef int64_t c_stride = info.itemsize, f_stride = info.itemsize
    cdef bint c_order = True, f_order = True
    cdef int axis, mirror
    for axis in range(info.ndim):
        mirror = info.ndim - 1 - axis
        if info.shape[axis] == 0:
            return True
        f_order &= info.shape[axis] == 1 or info.strides[axis] == f_stride
        c_order &= info.shape[mirror] == 1 or info.strides[mirror] == c_stride
        f_stride *= info.shape[axis]
        c_stride *= info.shape[mirror]
    return c_order or f_order


cdef tuple as_tuple(const ArrayInfo* info, object dtype):
    shape = tuple([info.shape[axis] for axis in range(info.ndim)])
    strides = tuple([info.strides[axis] for axis in range(info.ndim)])
    stream = <uintptr_t>info.stream if info.has_stream else None
    return <uintptr_t>info.data, shape, strides, dtype, info.device_id, info.readonly, stream


def describe_array(obj):
    """read_array() for Python: (address, shape, byte strides, dtype, device_id, readonly, stream), or None.
    """
    cdef ArrayInfo info
    dtype = read_array(obj, &info)
    return None if dtype is None else as_tuple(&info, dtype)


def describe_capsule(capsule):
    """describe_array() for a DLPack capsule, which stays unconsumed."""
    cdef ArrayInfo info
    info.has_stream = False
    return as_tuple(&info, read_capsule(capsule, &info))


def describe_interface(obj, interface):
    """describe_array() for the CUDA array interface of `obj`."""
    cdef ArrayInfo info
    info.has_stream = False
    return as_tuple(&info, read_interface(obj, interface, &info))
