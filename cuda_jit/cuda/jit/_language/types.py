"""The types of compiled values, and their layout in memory."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from cuda.jit._language import limits as _limits
from cuda.jit._language.errors import Rejected

if TYPE_CHECKING:
    from cuda.jit._language.captures import Recipe

Origin = tuple["Recipe", str]

EXTRA_FLOATS = {"bfloat16": 2, "float8_e4m3fn": 1, "float8_e5m2": 1}  # The sizes of those that NumPy lacks.


class Type:
    """Types are equal when their keys are. `size` and `alignment` are those of the C++ type."""

    key: tuple[Any, ...]
    size = 1
    alignment = 1
    advice = ""  # For a value of this type that stands where a number must.

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.key == self.key

    def __hash__(self) -> int:
        return hash(self.key)


class Scalar(Type):
    """A number. `kind` is NumPy's: b, i, u, f or c.

    A weak scalar is a Python number, which takes the other operand's width. Its `origins` are the
    captures that it was computed from, in case it turns out to be needed at compile time.
    """

    def __init__(
        self, name: str, kind: str, size: int, *, weak: bool = False, origins: frozenset[Origin] = frozenset()
    ) -> None:
        self.name, self.kind, self.size, self.weak, self.origins = name, kind, size, weak, origins
        self.alignment = size // 2 if kind == "c" else size
        self.key = (name, weak)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype. Those of bfloat16 and the 8-bit floats need `ml_dtypes`."""
        if self.name in EXTRA_FLOATS:
            import ml_dtypes

            return np.dtype(getattr(ml_dtypes, self.name))
        return np.dtype(self.name)

    @property
    def strong(self) -> Scalar:
        """The same type as a NumPy scalar has it, which does not give way to another operand's."""
        return SCALARS[self.name]

    def weakened(self, origins: frozenset[Origin] = frozenset()) -> Scalar:
        """The same type as a Python number has it, which gives way to another operand's."""
        return Scalar(self.name, self.kind, self.size, weak=True, origins=origins)

    def __repr__(self) -> str:
        return self.name.rstrip("0123456789").removeprefix("u") if self.weak else self.name


SCALARS = {
    name: Scalar(name, np.dtype(name).kind, np.dtype(name).itemsize)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "float32", "float64", "complex64", "complex128"),
    )
} | {name: Scalar(name, "f", size) for name, size in EXTRA_FLOATS.items()}
BOOL, INT64, UINT64 = SCALARS["bool"], SCALARS["int64"], SCALARS["uint64"]
FLOAT32, FLOAT64 = SCALARS["float32"], SCALARS["float64"]
INT, FLOAT, COMPLEX = INT64.weakened(), FLOAT64.weakened(), SCALARS["complex128"].weakened()


class Own(Scalar):
    """One coordinate of a thread's own index. Nothing converts to this type, and no arithmetic gives it."""

    def __init__(self, axis: int, rank: int) -> None:
        super().__init__("int64", "i", 8, weak=True)
        self.key = (axis, rank)


class Whole(Type):
    """An integer that may need the range of both int64 and uint64: the product of two uint32 values and what
    is computed from it, or a choice between a uint64 and a signed integer. It is 64 bits and a sign.

    To all but the operators of `arithmetic` it is a number of the type that it is `stored` as.
    """

    size, alignment = 16, 8

    def __init__(self, stored: Scalar) -> None:
        self.stored, self.key = stored, (stored,)

    def __repr__(self) -> str:
        return repr(self.stored)


class Member(Type):
    """A member, chosen at run time, of an enum whose members are not numbers. It is held as its position."""

    size = alignment = 8

    def __init__(self, kind: type[enum.Enum]) -> None:
        self.kind, self.key = kind, (kind,)

    def __repr__(self) -> str:
        return self.kind.__name__


class Native(Type):
    """A C++ type of the run-time headers, which compiled code only passes around."""

    size = alignment = 8

    def __init__(self, spelling: str, description: str = "") -> None:
        self.spelling, self.description = self.key = spelling, description

    def __repr__(self) -> str:
        return self.description or self.spelling


class Storage(Type):
    """The items of a local array."""

    def __init__(self, item: Type, count: int) -> None:
        self.item, self.count = self.key = item, count
        self.size = item.size * count


class Static(Type):
    """A value known at compile time: a literal, None, a module, a class or a built-in function."""

    def __init__(self, value: Any) -> None:
        self.value = value
        # By repr, 0.0 differs from -0.0 and NaN equals itself.
        self.key = (type(value), repr(value) if isinstance(value, float | complex) else value)

    def __repr__(self) -> str:
        return getattr(self.value, "__name__", None) or repr(self.value)


NONE = Static(None)


def round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


class Tuple(Type):
    """Laid out as a C++ struct of the first item and a tuple of the rest. A named one has `fields`."""

    def __init__(self, items: tuple[Type, ...], fields: tuple[str, ...] = ()) -> None:
        self.items, self.fields, self.key = items, fields, (fields, *items) if fields else items
        self.leaves: int = sum(item.leaves if isinstance(item, Tuple) else 1 for item in items) + 1
        if len(items) > _limits.TUPLE_ITEMS or self.leaves > _limits.TUPLE_PARTS + 1:
            limits = f"{_limits.TUPLE_ITEMS} items, or {_limits.TUPLE_PARTS} with nested ones"
            raise Rejected(f"a tuple can have at most {limits}; use an array")
        size, alignment = 0, 1
        for item in reversed(items):
            end = round_up(item.size, alignment) + size
            alignment = max(alignment, item.alignment)
            size = round_up(end, alignment)
        self.size, self.alignment = max(size, 1), alignment

    def __repr__(self) -> str:
        return f"({', '.join(map(repr, self.items))}{',' if len(self.items) == 1 else ''})"


class Namespace(Tuple):
    """The attributes that a function reads from an object that it captures."""

    def __init__(self, names: tuple[str, ...], items: tuple[Type, ...]) -> None:
        super().__init__(items)
        self.names, self.key = names, (names, items)

    def __repr__(self) -> str:
        return f"an object with attributes {', '.join(self.names)}"


class Slice(Tuple):
    """A start, a stop and a step, each an integer or None."""

    def __repr__(self) -> str:
        return "a slice"


class Stride(Tuple):
    """The bounds of a loop over a thread's own indices."""

    def __repr__(self) -> str:
        return "thread.indices(), which can only be looped over directly"


class Text(Tuple):
    """An f-string. Each item has a format specification, which is None for the literal parts."""

    def __init__(self, formats: tuple[str | None, ...], items: tuple[Type, ...]) -> None:
        super().__init__(items)
        self.formats, self.key = formats, (formats, items)

    def __repr__(self) -> str:
        return "an f-string, which only print and assert can take"


class Closure(Tuple):
    """A Python function. The items are its captures, in the order of `recipe.names`."""

    def __init__(self, recipe: Recipe, items: tuple[Type, ...]) -> None:
        super().__init__(items)
        self.recipe, self.key = recipe, (recipe, items)

    def __repr__(self) -> str:
        return f"function {self.recipe.source.name}"


class Bound(Tuple):
    """A `functools.partial`. The items are the function, then the arguments given so far."""

    def __init__(self, positional: int, keywords: tuple[str, ...], items: tuple[Type, ...]) -> None:
        super().__init__(items)
        self.positional, self.keywords, self.key = positional, keywords, (positional, keywords, items)

    def __repr__(self) -> str:
        return f"partial({self.items[0]!r})"


class Record(Type):
    """A structured dtype, with that dtype's own offsets and size."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        assert dtype.names is not None
        self.dtype, self.names, self.size = dtype, dtype.names, dtype.itemsize
        self.items = tuple(from_dtype(dtype[name]) for name in self.names)
        self.offsets: tuple[int, ...] = tuple(dtype.fields[name][1] for name in self.names)  # type: ignore[index]
        self.key = (self.names, self.items, self.offsets, self.size)
        end = 0
        for offset, item in sorted(zip(self.offsets, self.items, strict=True), key=lambda field: field[0]):
            if offset < end:
                raise Rejected(f"the fields of {dtype} overlap")
            end = offset + item.size
        widest = max(item.alignment for item in self.items)
        self.packed = self.size % widest != 0 or any(
            offset % item.alignment for offset, item in zip(self.offsets, self.items, strict=True)
        )
        self.alignment = 1 if self.packed else widest

    def __repr__(self) -> str:
        fields = (f"{name}: {item!r}" for name, item in zip(self.names, self.items, strict=True))
        return f"record({', '.join(fields)})"


class Bytes(Type):
    """Raw bytes, which compiled code can move but not look into."""

    def __init__(self, size: int) -> None:
        self.size, self.key = size, (size,)

    def __repr__(self) -> str:
        return f"{self.size} raw bytes"


class Array(Type):
    """`aligned` says that every item lies at a multiple of its type's alignment."""

    alignment = 8

    def __init__(self, item: Type, ndim: int, contiguous: bool, aligned: bool, writable: bool) -> None:
        self.item, self.ndim = item, ndim
        self.contiguous, self.aligned, self.writable = contiguous, aligned, writable
        self.key = (item, ndim, contiguous, aligned, writable)
        self.size = 8 + 16 * max(ndim, 1)

    def __repr__(self) -> str:
        return f"{self.ndim}-D array of {self.item!r}"


class View(Type):
    """An array in a kernel: an argument, shared or local memory, or a part of one of those.

    `access` is "read", "write", or "own" for an array that a thread may touch only at its own index. `space`
    is "global", "shared", "cluster" or "local". Nothing writes a `frozen` array while the kernel runs.
    `extents` is the shape if that is a constant, and `argument` numbers a whole array of the call.
    """

    alignment = 8

    def __init__(
        self,
        item: Type,
        ndim: int,
        access: str,
        space: str,
        *,
        aligned: bool = True,
        frozen: bool = False,
        extents: tuple[int, ...] | None = None,
        argument: int | None = None,
    ) -> None:
        self.item, self.ndim, self.access, self.space = item, ndim, access, space
        self.aligned, self.frozen, self.extents, self.argument = aligned, frozen, extents, argument
        self.key = (item, ndim, space, aligned, access, frozen, extents, argument)

    def derived(self, **changes: Any) -> View:
        """The type of other items of the same memory."""
        kept = {
            name: getattr(self, name) for name in ("item", "ndim", "access", "space", "aligned", "frozen")
        }
        return View(**(kept | changes))

    def __repr__(self) -> str:
        where = "" if self.space == "global" else f"{self.space} "
        return f"{self.ndim}-D {where}array of {self.item!r}"


def parts_of(type_: Type) -> Iterator[Type]:
    """A type, and all the types inside it."""
    yield type_
    for item in type_.items if isinstance(type_, Tuple) else ():
        yield from parts_of(item)


@functools.cache
def from_dtype(dtype: np.dtype[Any]) -> Type:
    if dtype.names:
        return Record(dtype)
    if dtype.subdtype:
        base, shape = dtype.subdtype
        return functools.reduce(lambda item, count: Tuple((item,) * count), reversed(shape), from_dtype(base))
    if dtype.name in SCALARS and dtype.isnative:
        return SCALARS[dtype.name]
    if dtype.type is np.void and dtype.itemsize:
        return Bytes(dtype.itemsize)
    hint = "" if dtype.isnative else "; convert it to native byte order"
    raise Rejected(f"the dtype {dtype} cannot be used in compiled code{hint}")


def named_by(value: object) -> Type | None:
    """The type that a NumPy scalar class, a dtype or an object with a `dtype` stands for."""
    if isinstance(value, type) and issubclass(value, np.generic):
        try:
            return from_dtype(np.dtype(value))
        except TypeError:  # An abstract class, such as np.floating.
            return None
    if type(value).__module__.startswith(
        "numba"
    ):  # Its types are known by name, so that it is never imported.
        return SCALARS.get(getattr(value, "name", ""))
    dtype = value if isinstance(value, np.dtype) else getattr(value, "dtype", None)
    return from_dtype(dtype) if isinstance(dtype, np.dtype) else None


def of_number(value: object) -> Scalar | None:
    """The type of a Python number."""
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise Rejected(f"an integer of {value.bit_length()} bits does not fit in 64 bits")
        return INT if value < 2**63 else UINT64
    return FLOAT if isinstance(value, float) else COMPLEX if isinstance(value, complex) else None


def as_scalar(type_: Type) -> Scalar | None:
    if isinstance(type_, Static):
        return of_number(type_.value)
    if isinstance(type_, Whole):
        return type_.stored
    return INT if isinstance(type_, Own) else type_ if isinstance(type_, Scalar) else None


def storable(type_: Type) -> Type:
    """The type that a value has once it is kept in memory: no literals and no weak numbers."""
    if scalar := as_scalar(type_):
        return scalar.strong
    if type(type_) is Tuple:
        return Tuple(tuple(map(storable, type_.items)))
    if isinstance(type_, Record | Bytes):
        return type_
    raise Rejected(f"expected a number, a tuple or a record, got {type_!r}")
