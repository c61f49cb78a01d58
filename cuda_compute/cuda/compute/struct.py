"""Record types that operators can take, build and return."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from cuda.compute import types

__all__ = ["gpu_struct"]


class _Struct:
    """One record on the host. It serves as an initial value, a constant or a capture."""

    dtype: ClassVar[np.dtype[Any]]
    _nested: ClassVar[dict[str, type[_Struct]]]
    _record: np.ndarray[Any, Any]

    def __init__(self, *args: Any, **fields: Any) -> None:
        names = self.dtype.names or ()
        if len(args) == 1 and isinstance(mapping := args[0], Mapping):
            args, fields = (), {**mapping, **fields}
        given = dict(zip(names, args, strict=False)) | fields
        if len(args) + len(fields) != len(names) or set(given) != set(names):
            raise TypeError(f"{type(self).__name__}() takes exactly its fields: {', '.join(names)}")
        object.__setattr__(self, "_record", np.zeros((), self.dtype))
        for name, value in given.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name not in (self.dtype.names or ()):
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        if name not in self._nested:
            return self._record[name][()]
        inner = object.__new__(self._nested[name])
        object.__setattr__(inner, "_record", self._record[name])
        return inner

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in (self.dtype.names or ()):
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        if name in self._nested and isinstance(value, Mapping):
            value = self._nested[name](**value)
        self._record[name][()] = value._record if isinstance(value, _Struct) else value

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._record.__array_interface__

    def __keel_expand__(self) -> tuple[None, Any]:
        return None, self._record[()]

    def __repr__(self) -> str:
        fields = (f"{name}={getattr(self, name)}" for name in self.dtype.names or ())
        return f"{type(self).__name__}({', '.join(fields)})"


def gpu_struct(field_dict: Mapping[str, Any] | np.dtype[Any] | type, name: str = "AnonymousStruct") -> Any:
    """Make a record class from a mapping of names to types, a structured dtype or an annotated class.

    Arrays of such records have the class's `dtype`. Fields may be other records.
    """
    layout = None
    if isinstance(field_dict, type):
        name, field_dict = field_dict.__name__, typing.get_type_hints(field_dict)
    elif isinstance(field_dict, np.dtype):
        layout, field_dict = field_dict, {key: field_dict[key] for key in field_dict.names or ()}
    if not (isinstance(field_dict, Mapping) and field_dict):
        raise TypeError("gpu_struct() needs at least one field, from a dict, a structured dtype or a class")
    fields, nested = dict(field_dict), {}
    for key, kind in fields.items():
        if not (isinstance(key, str) and key.isidentifier()) or key in ("dtype", "_record", "_nested"):
            raise ValueError(f"{key!r} cannot name a field: it is reserved, or not a valid Python identifier")
        if isinstance(kind, type) and issubclass(kind, _Struct):
            nested[key] = kind
        elif isinstance(kind, Mapping):
            fields[key] = nested[key] = gpu_struct(kind, key)
        elif (dtype := types.from_numpy_dtype(kind).dtype).names:
            nested[key] = gpu_struct(dtype, key)
    dtype = types.struct(fields).dtype if layout is None else layout
    return type(name, (_Struct,), {"dtype": dtype, "_nested": nested})
