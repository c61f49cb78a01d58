from cuda.core._arrays.dlpack cimport DLTensor

cdef int locate_fields() except -1
# False if the tensor is not of a kind that has been learnt.
cdef bint describe_tensor(object tensor, DLTensor* out) noexcept
# `described` is what PyTorch says of a tensor that has been found readable.
cdef void learn_kind(object tensor, const DLTensor* described) noexcept
cdef bint is_lazy(object tensor) except -1
cdef int raise_version(object tensor) except -1
