"""The streams of PyTorch and CuPy. Neither is imported here: they count once the program has done so."""

from libc.stdint cimport uintptr_t

from cuda.core._driver.handle cimport Handle, find_handle
from cuda.core._queues.stream cimport Stream

import sys

cdef dict modules = sys.modules
cdef object torch_raw_stream = None, cupy_stream = None
cdef set pooled = set()  # PyTorch never destroys the streams of its pool.
cdef uintptr_t latest_external = 0


cdef uintptr_t torch_current(int device_id) except? 0:
    global torch_raw_stream
    if torch_raw_stream is None:
        cuda = modules.get("torch.cuda")
        if not getattr(cuda, "_initialized", False):
            return 0
        torch_raw_stream = modules["torch"]._C._cuda_getCurrentRawStream
    return torch_raw_stream(device_id)


cdef object cupy_current(int device_id):
    global cupy_stream
    if cupy_stream is None:
        cupy_stream = getattr(modules.get("cupy.cuda"), "get_current_stream", None)
    return None if cupy_stream is None else cupy_stream(device_id)


cdef list current_streams(int device_id):
    """The addresses of this thread's current streams in both, but for the legacy default stream."""
    cdef list found = []
    cdef uintptr_t address = torch_current(device_id)
    if address > 1:
        found.append(address)
    if (stream := cupy_current(device_id)) is not None and (address := stream.ptr) > 1:
        found.append(address)
    return found


cdef bint is_pooled(object owner) noexcept:
    return owner is pooled


cdef object owner_of(CUstream stream, int device_id, object given):
    """An object that keeps a stream alive, or None if its owner may destroy it at any time.

    `given` is what the user passed for the stream, if anything.
    """
    global latest_external
    cdef Handle ours = find_handle(stream)
    if ours is not None:
        return ours
    address = <uintptr_t>stream
    if address in pooled:
        return pooled
    while isinstance(given, (Stream, Handle)):  # Ours only borrow it, perhaps from its owner.
        given = (<Stream>given)._handle if isinstance(given, Stream) else (<Handle>given).parents
    if given is None and <uintptr_t>stream != latest_external and torch_current(device_id) == <uintptr_t>stream:
        given, latest_external = modules["torch.cuda"].current_stream(device_id), <uintptr_t>stream
    if getattr(given, "stream_id", address) != address and isinstance(given, getattr(modules.get("torch"), "Stream", ())):
        pooled.add(address)  # The id of a stream that PyTorch merely wraps is its address.
        return pooled
    for candidate in (given, cupy_current(device_id)):
        if type(candidate) is getattr(modules.get("cupy.cuda"), "Stream", None) and candidate.ptr == address:
            return candidate
    return None
