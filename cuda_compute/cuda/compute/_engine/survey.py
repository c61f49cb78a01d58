"""What can be said of an array or an iterator without running anything."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cuda.compute._engine.items import Items, Translator
from cuda.core.dispatch import Argument, ArrayArgument, Call, describe
from cuda.jit import embed
from cuda.jit.embed import Record, Scalar, Target, Tuple, Type

T = TypeVar("T")


class Survey(NamedTuple):
    """`size` is UNBOUNDED where no array limits it."""

    type: Type
    size: int
    holes: bool
    widest: int
    device_id: int | None

    @property
    def on_gpu(self) -> bool:
        from cuda.compute._engine.algorithm import host_target

        return self.device_id not in (-1, None) or bool(host_target.capability)


class Layout(NamedTuple):
    """Of an array. Strides are in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    item_bytes: int
    is_contiguous: bool
    is_aligned: bool

    @property
    def is_dense(self) -> bool:
        return self.is_contiguous and self.is_aligned


_packer = functools.cache(lambda name: embed.packer([name]))
_known: dict[tuple[Any, ...], Items] = {}
_arrays: dict[tuple[Any, ...], ArrayArgument] = {}
forget = _known.clear


def _translate(value: object, name: str, step: Callable[[Translator, Argument], T]) -> tuple[Call, T]:
    def translate(call: Call) -> T:
        return step(Translator(embed.Unit(Target(), call.word_count), name), describe(call)[0])

    return embed.specialise(_packer(name), (value,), translate)


def survey(value: object, name: str) -> Survey:
    """Of an input."""
    call = _packer(name)(value)
    if (items := _known.get(call.key)) is None:
        call, items = _translate(value, name, Translator.read)
        _known[call.key] = items
    return Survey(items.type, items.capacity(call), items.holes, items.widest, call.device_id)


def layout_of(value: object) -> Layout | None:
    """None unless the value is an array."""
    if isinstance(value, tuple) or hasattr(value, "_expansion"):
        return None
    call = _packer("the array")(value)
    if (array := _arrays.get(call.key)) is None:
        if not isinstance(argument := describe(call)[0], ArrayArgument):
            return None
        _arrays[call.key] = array = argument
    address, *words = map(call.word, range(call.word_count))
    shape, strides = tuple(words[: array.ndim]), tuple(words[array.ndim :])
    is_aligned = array.alignment >= embed.type_of(array.dtype).alignment
    return Layout(address, shape, strides, array.dtype.itemsize, array.is_contiguous, is_aligned)


def initial_type(init: Any, item: Type) -> Type:
    """The type of the totals that start from `init`. A tuple takes that of the items."""
    if isinstance(init, np.number | np.bool_ | tuple):
        return item if isinstance(init, tuple) else embed.type_of(init.dtype)
    from cuda.compute.iterators import ConstantIterator

    is_array = hasattr(init, "__dlpack__") or hasattr(init, "__cuda_array_interface__")
    return survey(
        init if is_array and not isinstance(init, np.generic) else ConstantIterator(init), "init"
    ).type


def declared_dtype(value: object) -> np.dtype[Any]:
    """Of an input or an output."""

    def find(translator: Translator, argument: Argument) -> Type:
        return translator.declared(argument) or translator.read(argument).type

    return dtype_of(_translate(value, "the iterator", find)[1])


def dtype_of(type_: Type) -> np.dtype[Any]:
    """A tuple becomes a record with the fields field_0, field_1 and so on."""
    if isinstance(type_, Scalar | Record):
        return type_.dtype
    if isinstance(type_, Tuple):
        return np.dtype([(f"field_{k}", dtype_of(item)) for k, item in enumerate(type_.items)], align=True)
    return np.dtype((np.void, type_.size))
