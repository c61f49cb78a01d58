"""What the sorts share."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

import numpy as np

from cuda.compute._engine import addresses, survey
from cuda.compute._engine.algorithm import Algorithm, Values
from cuda.compute._engine.builder import Builder
from cuda.compute._engine.items import BOOL, Items, Translator, numbers_in, zipped
from cuda.core.dispatch import Argument, ArrayArgument, Group
from cuda.jit.embed import Scalar, Type


class SortOrder(enum.Enum):
    """Whether a sort puts the least key first, or the greatest."""

    ASCENDING = 0
    DESCENDING = 1


class DoubleBuffer:
    """Two arrays that a sort may both overwrite, in place of temporary storage.

    Afterwards `current()` is the one that holds the result. One of the two may be only an address, an object
    with `data.ptr`. It is taken to be like the other, and is not looked at by a call that asks for a size.
    """

    def __init__(self, d_current: Any, d_alternate: Any) -> None:
        self.d_buffers = [d_current, d_alternate]
        self.selector = 0

    def current(self) -> Any:
        """The array that holds the data: the input before a sort, and the result after it."""
        return self.d_buffers[self.selector]

    def alternate(self) -> Any:
        """The other array, which a sort uses as scratch memory."""
        return self.d_buffers[1 - self.selector]

    def __keel_expand__(self) -> tuple[Any, ...]:
        return ("double",), *self._arrays()

    def _arrays(self) -> tuple[Any, Any]:
        """The current and the alternate."""
        current, alternate = self.current(), self.alternate()
        return _like(current, alternate), _like(alternate, current)


def _is_address(buffer: Any) -> bool:
    return addresses.has_only_a_pointer(buffer) and not hasattr(buffer, "dtype")


def _like(buffer: Any, other: Any) -> Any:
    if not _is_address(buffer):
        return buffer
    if _is_address(other):
        raise TypeError("One of the two buffers of a DoubleBuffer must be an array")
    found = survey.survey(other, "the array of a DoubleBuffer")
    return addresses.ItemsAt(buffer, survey.dtype_of(found.type), found.size)


def _stand_in(value: Any) -> Any:
    """CuPy asks for the storage's size before it allocates the alternate, whose address is then made up."""
    if isinstance(value, DoubleBuffer) and _is_address(value.alternate()):
        return DoubleBuffer(value.current(), value.current())
    return value


def run(sort: Algorithm, values: Values, counts: Values, stream: Any, storage: Any) -> int:
    """`Algorithm._run`, for a sort that takes DoubleBuffers."""
    if storage is None and any(_stand_in(value) is not value for value in values):
        return sort._unchecked_size(tuple(map(_stand_in, values)), counts, stream)
    return sort._run(values, counts, stream, storage)


def swap_buffers(*inputs: Any) -> None:
    for buffers in inputs:
        if isinstance(buffers, DoubleBuffer):
            buffers.selector ^= 1


def is_descending(order: Any) -> bool:
    if not isinstance(order, SortOrder):
        raise TypeError(f"order must be a SortOrder, got {order!r}")
    return order is SortOrder.DESCENDING


class Column(NamedTuple):
    """Keys or values. If `is_double`, the source can be written too."""

    source: Items
    target: Items
    is_double: bool


def columns(code: Builder, *, in_place: bool, doubles: bool) -> list[Column]:
    """The keys, and the values if there are any."""
    kinds = ["keys", "values"] if code.given("d_in_values") or code.given("d_out_values") else ["keys"]
    return [_column(code, f"d_in_{kind}", f"d_out_{kind}", in_place, doubles) for kind in kinds]


def _column(code: Builder, name_in: str, name_out: str, in_place: bool, doubles: bool) -> Column:
    match code.arguments[name_in]:
        case Group(key=("double",), members=members) if doubles:
            names = (name_in, f"the alternate buffer of {name_in}")
            source, target = (
                code.note(
                    name, Translator(code.unit, name, whole_records=True).storage(member), ["num_items"]
                )
                for name, member in zip(names, members, strict=True)
            )
            if source.type != target.type or None in (source.address_word, target.address_word):
                raise TypeError(f"{name_in} must be two contiguous arrays of one dtype")
            return Column(source, target, True)
    source = code.input(name_in, "num_items")
    target = Translator(code.unit, name_out).storage(code.arguments[name_out])
    code.note(name_out, target, ["num_items"], in_place=[name_in] * in_place)
    if isinstance(source.type, Scalar) and source.type != target.type:
        raise TypeError(f"{name_out} holds {target.type!r}, but {name_in} holds {source.type!r}")
    return Column(code.converted(name_in, source, target.type), target, False)


def with_their_bytes(code: Builder, keys: Column) -> Column:
    """Has bools travel as the bytes that they are, for a comparison that sees only memory.

    Keys that are converted on their way stay as they are.
    """
    reader, writer = Translator(code.unit, "d_in_keys"), Translator(code.unit, "d_out_keys")
    given, wanted = code.arguments["d_in_keys"], code.arguments["d_out_keys"]
    written = [number for _, number in numbers_in(keys.target.type)]
    if BOOL not in written or written != [number for _, number in numbers_in(reader.read(given).type)]:
        return keys
    target = writer.storage(_bools_as_bytes(wanted))
    return Column(reader.converted(reader.read(_bools_as_bytes(given)), target.type), target, False)


def _bools_as_bytes(keys: Argument) -> Argument:
    match keys:
        case Group(key=("zip",), members=members):
            return keys._replace(members=tuple(map(_bools_as_bytes, members)))
        case Group(key=("proxy", dtype)):
            return keys._replace(key=("proxy", _byte_dtype(dtype)))
        case ArrayArgument(dtype=dtype):
            return keys._replace(dtype=_byte_dtype(dtype))
    return keys


def _byte_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.subdtype:
        return np.dtype((_byte_dtype(dtype.base), dtype.shape))
    if dtype.fields is None:
        return np.dtype(np.uint8) if dtype.kind == "b" else dtype
    formats, offsets = zip(
        *((_byte_dtype(field[0]), field[1]) for field in dtype.fields.values()), strict=True
    )
    layout: Any = {
        "names": list(dtype.fields),
        "formats": formats,
        "offsets": offsets,
        "itemsize": dtype.itemsize,
    }
    return np.dtype(layout, align=dtype.isalignedstruct)


def together(parts: list[Items]) -> Items:
    """Keys alone, or (key, value) pairs."""
    return parts[0] if len(parts) == 1 else zipped(*parts)


def ranking(code: Builder, name: str, key: Type, descending: bool, nan_last: bool) -> str:
    """The C++ type that orders numbers by their bits."""
    if not (isinstance(key, Scalar) and key.kind != "c"):
        raise TypeError(f"{name} must hold real numbers, not {key!r}; merge_sort takes any type")
    code.unit.include("compute/order.cuh")
    return f"Ranking<{code.name(key)}, {descending:d}, {nan_last:d}>"
