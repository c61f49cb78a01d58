"""Device memory that is given by its `data.ptr` alone, as CuPy gives a workspace or a sort's alternate."""

from __future__ import annotations

from typing import Any

import numpy as np

_PROTOCOLS = ("__cuda_array_interface__", "__dlpack__", "__array_interface__")
array_classes: set[type] = set()  # Those seen so far, whose instances need no second look.


def has_only_a_pointer(value: object) -> bool:
    if type(value) in array_classes:
        return False
    if any(hasattr(type(value), name) for name in _PROTOCOLS):
        array_classes.add(type(value))
        return False
    return hasattr(getattr(value, "data", None), "ptr") and not hasattr(value, _PROTOCOLS[0])


class ItemsAt:
    """`size` items in a row, at `owner.data.ptr`."""

    def __init__(self, owner: Any, dtype: np.dtype[Any], size: int) -> None:
        self._owner, self.dtype, self._size = owner, dtype, size

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        items = {"shape": (self._size,), "typestr": self.dtype.str, "descr": self.dtype.descr}
        return items | {"version": 3, "data": (self._owner.data.ptr, False)}


def as_storage(value: Any) -> Any:
    if not has_only_a_pointer(value):
        return value
    if not hasattr(value, "nbytes"):
        raise TypeError("temp_storage has a data.ptr, but no nbytes to give its size")
    return ItemsAt(value, np.dtype(np.uint8), value.nbytes)
