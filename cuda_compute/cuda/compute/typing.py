"""The kinds of argument that the algorithms take."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from cuda.compute.iterators import _Iterator
from cuda.compute.op import OpKind, RawOp
from cuda.compute.struct import _Struct

__all__ = ["DeviceArrayLike", "GpuStruct", "IteratorT", "Operator", "StreamLike"]


class DeviceArrayLike(Protocol):
    """An array on a GPU. Arrays that offer only DLPack are taken too."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


class StreamLike(Protocol):
    """A stream of any library."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


GpuStruct = TypeVar("GpuStruct", bound=_Struct)
IteratorT = TypeVar("IteratorT", bound=_Iterator)
Operator = Callable[..., Any] | OpKind | RawOp
