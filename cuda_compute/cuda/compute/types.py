"""Descriptions of item types. Wherever one is taken, a NumPy dtype serves as well."""

from __future__ import annotations

import enum
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class _TypeEnum(enum.IntEnum):
    """STORAGE stands for every type that is not named."""

    INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64 = range(8)
    FLOAT16, FLOAT32, FLOAT64, STORAGE, BOOLEAN, BFLOAT16 = range(8, 14)


class _TypeInfo(NamedTuple):
    size: int
    alignment: int
    typenum: _TypeEnum


class TypeDescriptor:
    """A dtype, with its size and alignment in bytes."""

    def __init__(self, dtype: np.dtype[Any] | str, name: str | None = None) -> None:
        self._given, self._name = dtype, name

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype. That of bfloat16 needs `ml_dtypes`."""
        if isinstance(self._given, str) and self._given == "bfloat16":
            import ml_dtypes

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(self._given)

    @property
    def name(self) -> str:
        """The name that the type was given, or else its dtype's."""
        return self._name or self.dtype.name

    @property
    def size(self) -> int:
        """An item's size, in bytes."""
        return self.dtype.itemsize

    @property
    def alignment(self) -> int:
        """An item's alignment, in bytes."""
        return self.dtype.alignment

    @property
    def info(self) -> _TypeInfo:
        """The size, the alignment, and in `typenum` which number this is. Records and complex are STORAGE."""
        name = "BOOLEAN" if self.dtype.kind == "b" else self.dtype.name.upper()
        return _TypeInfo(self.size, self.alignment, _TypeEnum.__members__.get(name, _TypeEnum.STORAGE))

    @property
    def fields(self) -> dict[str, TypeDescriptor]:
        """A record's fields, in order. Empty for a number."""
        return {name: TypeDescriptor(self.dtype[name]) for name in self.dtype.names or ()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TypeDescriptor) and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return f"TypeDescriptor({self._name or self._given})"


def from_numpy_dtype(dtype: Any) -> TypeDescriptor:
    """The descriptor of a dtype. A structured dtype keeps its own layout."""
    return TypeDescriptor(_as_dtype(dtype))


def struct(fields: Mapping[str, Any], name: str = "AnonymousStruct") -> TypeDescriptor:
    """A record with these fields, laid out as C lays out a struct."""
    return TypeDescriptor(
        np.dtype([(key, _as_dtype(kind)) for key, kind in fields.items()], align=True), name
    )


def to_ctypes_type(td: TypeDescriptor) -> Any:
    """The ctypes class of the same layout."""
    return np.ctypeslib.as_ctypes_type(td.dtype)


def _as_dtype(kind: Any) -> np.dtype[Any]:
    """Takes a descriptor, a gpu_struct, or whatever np.dtype does."""
    own = getattr(kind, "dtype", None)
    dtype = own if isinstance(own, np.dtype) else np.dtype(kind)
    if kind is None or dtype.hasobject or dtype.kind in "SUMm":
        raise TypeError(f"{kind!r} is not a type of number or record")
    return dtype


boolean = TypeDescriptor("bool")
int8 = TypeDescriptor("int8")
int16 = TypeDescriptor("int16")
int32 = TypeDescriptor("int32")
int64 = TypeDescriptor("int64")
uint8 = TypeDescriptor("uint8")
uint16 = TypeDescriptor("uint16")
uint32 = TypeDescriptor("uint32")
uint64 = TypeDescriptor("uint64")
float16 = TypeDescriptor("float16")
bfloat16 = TypeDescriptor("bfloat16")
float32 = TypeDescriptor("float32")
float64 = TypeDescriptor("float64")
