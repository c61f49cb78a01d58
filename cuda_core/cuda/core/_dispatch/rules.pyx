"""What a LaunchPlan checks or converts at every call, because the key does not hold it."""

cimport cython
from libc.stdint cimport uintptr_t
from libc.string cimport memcmp, memcpy

from cuda.core._dispatch.call cimport Span, shape_of
from cuda.core._driver.api cimport CUresult, cu, error_for

import numpy

cdef enum:
    CU_TENSOR_MAP_L2_PROMOTION_256B = 3  # A box's rows are 128 bytes at most, and the next step wants what follows.
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75

cdef int64_t MOST_MAP_EXTENT = (<int64_t>1 << 31) - 1  # The copy instructions take signed 32-bit coordinates.


cdef class Rule:
    cdef int apply(self, Call call) except -1:
        return 0


@cython.final
cdef class Range(Rule):
    """The values that one packed integer may have."""

    cdef int word
    cdef uint64_t mask, low, span
    cdef str refusal

    def __init__(self, int word, dtype, allowed, name, role=None):
        given, wanted = numpy.iinfo(dtype), numpy.iinfo(allowed)
        low, mask = max(given.min, wanted.min), given.max - given.min
        self.word, self.mask, self.low, self.span = word, mask, low & mask, min(given.max, wanted.max) - low
        self.refusal = f"{name} is {role or 'declared'} {allowed}, so it must be from {wanted.min} to {wanted.max}"

    cdef int apply(self, Call call) except -1:
        if (call.words[self.word] - self.low) & self.mask > self.span:
            raise OverflowError(self.refusal)
        return 0


@cython.final
cdef class ToDouble(Rule):
    """Rewrites an int64, a uint64 or a float32 as the float64 that the kernel reads."""

    cdef int word
    cdef Py_UCS4 kind

    def __init__(self, int word, dtype):
        self.word, self.kind = word, dtype.kind

    cdef int apply(self, Call call) except -1:
        cdef void* word = call.words + self.word
        cdef float single
        cdef double value
        if self.kind == "f":
            memcpy(&single, word, 4)
            value = single
        else:
            value = <double><int64_t>call.words[self.word] if self.kind == "i" else <double>call.words[self.word]
        memcpy(word, &value, 8)
        return 0


@cython.final
cdef class SameShape(Rule):
    """Two arrays of one rank have one shape. `refusal` is formatted with both."""

    cdef int first, second
    cdef str refusal

    def __init__(self, int first, int second, str refusal):
        self.first, self.second, self.refusal = first, second, refusal

    cdef int apply(self, Call call) except -1:
        cdef Span* a = call.span(self.first)
        cdef Span* b = call.span(self.second)
        if a.ndim != b.ndim or memcmp(shape_of(call, a), shape_of(call, b), 8 * a.ndim):
            raise ValueError(self.refusal.format(call.shape(self.first), call.shape(self.second)))
        return 0


@cython.final
cdef class TensorMap(Rule):
    """An array that the kernel copies tiles of. Its map is encoded again only when the array changes."""

    def __init__(self, int array, str name, box, int swizzle, bint is_stored=False, contiguous=None):
        self.array, self.name, self.swizzle, self.is_stored = array, name, swizzle, is_stored
        order = sorted(reversed(range(len(box))), key=lambda axis: axis != contiguous)
        for k, axis in enumerate(order[:MAP_RANK]):
            self.order[k], self.box[k] = axis, box[axis]

    cdef int apply(self, Call call) except -1:
        cdef Span* array = call.span(self.array)
        cdef int64_t* shape = shape_of(call, array)
        cdef int64_t* strides = shape + array.ndim
        cdef bint fits = array.size > 0 and 1 <= array.ndim <= MAP_RANK and array.data % 16 == 0
        cdef int axis, last = self.order[0]
        for axis in range(array.ndim):
            if shape[axis] > 1:
                fits &= strides[axis] == array.itemsize if axis == last else strides[axis] > 0 and strides[axis] % 16 == 0
        if not fits:
            raise ValueError(
                f"Tile copies need {self.name} to be non-empty and contiguous along its last axis, with an address and "
                f"other strides that are multiples of 16 bytes; it has address {array.data:#x} and strides "
                f"{call.strides(self.array)}"
            )
        for axis in range(array.ndim):
            if shape[axis] > MOST_MAP_EXTENT:
                raise ValueError(
                    f"Tile copies need each extent of {self.name} to be below 2**31, but it has shape "
                    f"{call.shape(self.array)}; give it another axis"
                )
        if self.is_stored and shape[last] * array.itemsize % 16:
            raise ValueError(
                f"Tile stores write 16 bytes at a time, so they would pass the end of the rows of {self.name}, which "
                f"have {shape[last] * array.itemsize} bytes; pad them, or store the items one by one"
            )
        return 0

    cdef int encode(self, Call call, char* tensor_map) except -1:
        cdef Span* array = call.span(self.array)
        cdef uint64_t* words = call.words + array.word
        cdef size_t size = 8 * (1 + 2 * array.ndim)
        if not memcmp(words, self.described, size):
            memcpy(tensor_map, self.encoded, MAP_BYTES)
            return 0
        cdef uint64_t[MAP_RANK] extents, strides
        cdef unsigned[MAP_RANK] steps = [1, 1, 1, 1, 1]
        cdef int axis, unsigned_type = 4 if array.itemsize == 8 else array.itemsize // 2
        for axis in range(array.ndim):
            extents[axis] = words[1 + self.order[axis]]
            strides[axis] = words[1 + array.ndim + self.order[axis]] if extents[axis] > 1 else 16
        cdef CUresult status = cu.cuTensorMapEncodeTiled(
            tensor_map, unsigned_type, array.ndim, <void*>array.data, extents, strides + 1, self.box, steps,
            0, self.swizzle, CU_TENSOR_MAP_L2_PROMOTION_256B, 0,
        )
        if status:
            raise error_for(status, f"describing {self.name} for tile copies")
        if is_blackwell_or_later(call.device):
            from cuda.core._arrays.small_maps import mend

            mend(<uintptr_t>tensor_map, array.high - array.low, call.device)
        memcpy(self.described, words, size)
        memcpy(self.encoded, tensor_map, MAP_BYTES)
        return 0


cdef inline bint is_blackwell_or_later(int device_id) noexcept:
    cdef int major = 0
    cu.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device_id)
    return major >= 10
