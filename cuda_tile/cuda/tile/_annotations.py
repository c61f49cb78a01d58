"""What the annotations of a kernel's parameters ask for."""

from __future__ import annotations

import dataclasses
import math
import typing
from typing import Annotated, Any, TypeVar

import numpy as np

from cuda.core.dispatch import Tagged
from cuda.core.utils import StridedMemoryView
from cuda.tile._arrays import Statics
from cuda.tile._dtypes import DType, int32, int64

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class ConstantAnnotation:
    """In `typing.Annotated`, makes a parameter a constant. The kernel is compiled for each of its values."""

    __module__ = "cuda.tile"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ArrayAnnotation:
    """In `typing.Annotated`: the dtype of an array's shape and strides, and the axes along which they are
    constants.
    """

    __module__ = "cuda.tile"

    index_dtype: DType = int32
    static_shape_dims: tuple[int, ...] = ()
    static_stride_dims: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.index_dtype not in (int32, int64):
            raise ValueError(f"index_dtype must be int32 or int64, not {self.index_dtype!r}")
        for axes in (self.static_shape_dims, self.static_stride_dims):
            if type(axes) is not tuple or any(type(axis) is not int for axis in axes):
                raise TypeError(f"Static axes are a tuple of ints, not {axes!r}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListAnnotation:
    """In `typing.Annotated`, gives each array of a list an `ArrayAnnotation`, or a type that holds one."""

    __module__ = "cuda.tile"

    element: Any

    def __post_init__(self) -> None:
        if not isinstance(self.element, ArrayAnnotation) and not Hint.of(self.element).array:
            raise TypeError(f"The element of a list must be annotated as an array, not as {self.element!r}")


class _Int64:
    pass


Constant = Annotated[T, ConstantAnnotation()]
IndexedWithInt64 = Annotated[T, ArrayAnnotation(index_dtype=int64)]
ScalarInt64 = Annotated[T, _Int64()]


class Frozen:
    """A constant argument in a key, where 1, 1.0 and True must differ."""

    __slots__ = ("_key", "value")

    def __init__(self, value: Any) -> None:
        self.value, self._key = (
            value,
            (
                type(value),
                repr(value) if isinstance(value, float | tuple) or dataclasses.is_dataclass(value) else value,
            ),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def _holds_array(value: Any) -> bool:
    return (
        any(map(_holds_array, value))
        if isinstance(value, tuple)
        else isinstance(value, list)
        or (hasattr(value, "__dlpack__") and not isinstance(value, type | np.generic))
    )


@dataclasses.dataclass(frozen=True)
class Hint:
    """`items` are those of a tuple. With `repeats` its one item stands for all."""

    is_constant: bool = False
    is_int64: bool = False
    array: ArrayAnnotation | None = None
    items: tuple[Hint, ...] = ()
    repeats: bool = False

    @staticmethod
    def of(annotation: Any) -> Hint:
        if typing.get_origin(annotation) is tuple:
            given = typing.get_args(annotation)
            return Hint(items=tuple(Hint.of(each) for each in given if each is not ...), repeats=... in given)
        if typing.get_origin(annotation) is not Annotated:
            return Hint()
        hint = Hint.of(annotation.__origin__)
        for note in annotation.__metadata__:
            note = note.element if isinstance(note, ListAnnotation) else note
            changes = {
                "is_constant": isinstance(note, ConstantAnnotation),
                "is_int64": isinstance(note, _Int64),
                "array": note if isinstance(note, ArrayAnnotation) else Hint.of(note).array,
            }
            hint = dataclasses.replace(hint, **{name: value for name, value in changes.items() if value})  # type: ignore[arg-type]
        return hint

    def item(self, position: int) -> Hint:
        """That of a tuple's or a list's item."""
        return self.items[0 if self.repeats else position] if self.items else self

    @property
    def changes_key(self) -> bool:
        has_statics = self.array and (self.array.static_shape_dims or self.array.static_stride_dims)
        return bool(self.is_constant or has_statics or self.items)

    def tagged(self, name: str, value: Any) -> Any:
        """The argument, with what is to be constant of it put in the key."""
        if self.is_constant:
            if _holds_array(value):
                raise TypeError(f"{name} is declared Constant, but holds an array")
            return Tagged(value if type(value) is int else Frozen(value), None)
        if isinstance(value, tuple | list):
            if self.items and not self.repeats and len(value) != len(self.items):
                raise TypeError(
                    f"{name} is declared a tuple of {len(self.items)}, but has {len(value)} items"
                )
            return type(value)(self.item(k).tagged(f"{name}[{k}]", each) for k, each in enumerate(value))
        if not (self.array and self.changes_key):
            return value
        view = StridedMemoryView.from_any_interface(value, stream_ptr=-1)
        strides = view.strides or tuple(math.prod(view.shape[axis + 1 :]) for axis in range(len(view.shape)))
        rank, found = len(view.shape), []
        for axes, values in (
            (self.array.static_shape_dims, view.shape),
            (self.array.static_stride_dims, strides),
        ):
            if any(not -rank <= axis < rank for axis in axes) or len({axis % rank for axis in axes}) < len(
                axes
            ):
                raise ValueError(f"{name} has {rank} axes, so its static ones cannot be {axes}")
            found.append(tuple(sorted((axis % rank, values[axis]) for axis in axes)))
        return Tagged(Statics(self.array.index_dtype, *found), value)
