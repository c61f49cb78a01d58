"""What is particular to PyTorch's tensors. Nothing here is reached before the program has
imported PyTorch.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Iterable
from typing import Any

_IMPL_WORDS = 26  # PyTorch asserts that a TensorImpl is no longer.
_META = 14  # c10::DeviceType, in which the CPU is 0


def check_tensor(tensor: Any) -> None:
    """Raises unless the tensor's memory holds its values."""
    if hollow := _why_hollow(tensor):
        raise TypeError(
            f"{hollow}, so it has no strided memory of its own to read or write: pass a plain tensor"
        )
    if tensor.is_conj():
        raise BufferError(
            "The tensor is conjugated lazily, so its memory holds other values: call resolve_conj()"
        )
    if tensor.is_neg():
        raise BufferError(
            "The tensor is negated lazily, so its memory holds other values: call resolve_neg()"
        )


def _why_hollow(tensor: Any) -> str | None:
    torch = sys.modules["torch"]
    if tensor._is_zerotensor():
        return "The tensor is a ZeroTensor"
    if tensor.is_nested or tensor.layout != torch.strided:
        return f"The tensor is {'nested' if tensor.is_nested else tensor.layout}"
    try:
        storage = tensor.untyped_storage()
        if storage.device.type != "meta" and (storage.data_ptr() or not tensor.numel()):
            return None
    except RuntimeError:  # NotImplementedError is one too.
        pass
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"The tensor is a {type(tensor).__name__}"
    return (
        "The tensor is on the meta device"
        if tensor.is_meta
        else "The tensor is freed, or wrapped by torch.func"
    )


@functools.cache
def find_fields() -> dict[str, int] | None:
    """Where this PyTorch keeps what tensor_impl.pyx reads, or None if anything is not found.

    Each place is the first at which memory agrees with what PyTorch reports of several tensors. It is counted
    in 64-bit words: `impl` in the Python object, `data` and `context` in the StorageImpl, and the others in
    the TensorImpl. Only `version` is in 32-bit words, of the counter.
    """
    torch = sys.modules["torch"]
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch._C._DisableFuncTorch(),
        torch.inference_mode(False),
    ):
        try:
            return _find_fields(torch)
        except StopIteration:
            return None


def _find_fields(torch: Any) -> dict[str, int]:
    def sample(ndim: int, dtype: Any) -> Any:
        return torch.empty(999, dtype=dtype, device="cpu").as_strided((3,) * ndim, (7,) * ndim, 100 + ndim)

    plain, negated, conjugated = tensors = [sample(ndim, torch.cfloat) for ndim in (2, 4, 5)]
    torch._C._set_neg(negated, True), torch._C._set_conj(conjugated, True)
    keys = [torch._C._dispatch_keys(each).raw_repr() for each in tensors]
    impls, storages = [each._cdata for each in tensors], [each.untyped_storage() for each in tensors]
    addresses = [each.data_ptr() for each in storages]
    found = {
        "impl": _place_of(impls, map(id, tensors), torch.Tensor.__basicsize__ // 8),
        "keys": _place_of(keys, impls),
        "lazy_bits": (keys[1] | keys[2]) & ~keys[0],
        "storage": _place_of([each._cdata for each in storages], impls),
        "data": (data := _place_of(addresses, (each._cdata for each in storages), 4)),
        "context": data + 1 + _place_of(addresses, (each._cdata + 8 * data + 8 for each in storages), 2),
        "ndim": _place_of([each.ndim for each in tensors], impls),
        "offset": _place_of([each.storage_offset() for each in tensors], impls),
    }

    def words(tensor: Any) -> list[int]:
        return (ctypes.c_uint64 * (found["keys"] + 1)).from_address(tensor._cdata)[:]

    # The tag's first five bytes tell the dtype, and the device's type and number.
    with torch.inference_mode():
        uncounted = sample(2, torch.cfloat)
    others = [sample(2, torch.int8), plain.to("meta"), plain.detach(), plain.data, uncounted]
    columns = list(enumerate(zip(words(plain), *map(words, others), strict=True)))
    found["tag"] = next(
        k
        for k, (own, of_bytes, on_meta, *_) in columns
        if k > found["offset"] + 1 and (own ^ of_bytes) & 0xFF and (own ^ on_meta) & 0xFF_FFFF == _META << 16
    )
    found["counter"] = next(
        k
        for k, (own, *_, sharing, apart, none) in columns
        if own == sharing != apart and apart and own and not none
    )
    for count, tensor in enumerate(tensors, 5):
        for _ in range(count):
            torch.autograd.graph.increment_version(tensor)
    counters = (words(each)[found["counter"]] for each in tensors)
    return found | {"version": _place_of([each._version for each in tensors], counters, 6, ctypes.c_uint32)}


def _place_of(
    values: list[int], addresses: Iterable[int], count: int = _IMPL_WORDS, word: Any = ctypes.c_uint64
) -> int:
    """Nothing after it is read, since the objects may end there. Raises StopIteration if there is none."""
    objects = [(word * count).from_address(address) for address in addresses]
    return next(place for place in range(count) if [each[place] for each in objects] == values)


class Segments:
    """Tells which tensors come from a graph's private pool.

    PyTorch keeps that memory for the graph, and reuses it during the capture. If the graph held such a tensor
    too, a model's activations would all be alive at once.
    """

    def __init__(self) -> None:
        self._known: list[tuple[range, bool]] = []

    def is_private(self, address: int) -> bool:
        cuda = sys.modules["torch"].cuda
        if not any(address in span for span, _ in self._known) and cuda.get_allocator_backend() == "native":
            self._known = [
                (range(one["address"], one["address"] + one["total_size"]), any(one["segment_pool_id"]))
                for one in cuda.memory_snapshot()
            ]
        return any(is_private and address in span for span, is_private in self._known)
