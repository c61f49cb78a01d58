from cuda.core._driver.api cimport CUstream


cdef list current_streams(int device_id)
cdef object owner_of(CUstream stream, int device_id, object given)
cdef bint is_pooled(object owner) noexcept
