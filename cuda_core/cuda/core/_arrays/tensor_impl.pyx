"""Reads PyTorch's TensorImpl in place. Asking PyTorch about three tensors costs a third of a launch.

Nothing is assumed of its layout: `tensors.find_fields` finds each field by experiment. Nor is its dtype or device
decoded. A kind of tensor is read here only after PyTorch has described one of that kind, and the two agreed.
"""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

import sys

cdef enum:
    INLINE_DIMS = 5  # The extents and strides of more axes lie elsewhere.
    KIND_BITS = 6

cdef struct Fields:
    int impl, keys, storage, data, context, ndim, offset, tag, counter, version
    uint64_t lazy_bits

cdef struct Kind:
    uint64_t keys, tag
    DLTensor example

cdef Fields at  # all 0 if any was not found
cdef Kind[1 << KIND_BITS] kinds
cdef uint64_t DTYPE_AND_DEVICE = (<uint64_t>1 << 40) - 1  # Flags and padding follow.


cdef int locate_fields() except -1:
    global at
    from cuda.core._arrays.tensors import find_fields

    if (found := find_fields()) is not None:
        at = found
    return 0


cdef inline uint64_t* impl_of(object tensor) noexcept:
    return (<uint64_t**><PyObject*>tensor)[at.impl]


cdef inline Kind* kind_of(const uint64_t* impl) noexcept:
    return &kinds[(impl[at.keys] ^ impl[at.tag] & DTYPE_AND_DEVICE) * 0x9E3779B97F4A7C15ULL >> 64 - KIND_BITS]


cdef inline bint fill(uint64_t* impl, DLTensor* out) noexcept:
    """An allocation is its own context. Memory that is borrowed, or shared until it is written, has another."""
    cdef uint64_t* storage = <uint64_t*>impl[at.storage]
    if impl[at.ndim] > INLINE_DIMS or not storage or storage[at.data] != storage[at.context]:
        return False
    out.ndim, out.shape = impl[at.ndim], <int64_t*>impl + at.ndim + 1
    out.strides, out.byte_offset = out.shape + INLINE_DIMS, 0
    out.data = <char*>storage[at.data] + impl[at.offset] * (out.dtype.bits >> 3)
    return True


cdef bint describe_tensor(object tensor, DLTensor* out) noexcept:
    if not at.impl:
        return False
    cdef uint64_t* impl = impl_of(tensor)
    cdef Kind* kind = kind_of(impl)
    if kind.keys != impl[at.keys] or kind.tag != impl[at.tag] & DTYPE_AND_DEVICE or not kind.keys:
        return False
    out[0] = kind.example
    return fill(impl, out)


cdef void learn_kind(object tensor, const DLTensor* described) noexcept:
    cdef DLTensor own = described[0]
    cdef uint64_t* impl = impl_of(tensor)
    if at.impl and fill(impl, &own) and own.data == <char*>described.data + described.byte_offset:
        if own.ndim == described.ndim and own.shape == described.shape and own.strides == described.strides:
            kind_of(impl)[0] = Kind(impl[at.keys], impl[at.tag] & DTYPE_AND_DEVICE, own)


cdef bint is_lazy(object tensor) except -1:
    """Whether a tensor is negated or conjugated in name only, which DLPack leaves out."""
    return impl_of(tensor)[at.keys] & at.lazy_bits != 0 if at.impl else tensor.is_neg() or tensor.is_conj()


cdef int raise_version(object tensor) except -1:
    """Tells autograd of a write. A tensor that was made in inference mode has no counter."""
    if not at.impl:
        sys.modules["torch"].autograd.graph.increment_version(tensor)
    elif impl_of(tensor)[at.counter]:
        (<uint32_t**>impl_of(tensor))[at.counter][at.version] += 1
    return 0


def kinds_learnt():
    cdef int k
    return sum([kinds[k].keys != 0 for k in range(1 << KIND_BITS)])
