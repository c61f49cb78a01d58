"""Turns a packed array or iterator into a C++ iterator, and notes the memory that it reaches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from cuda.compute._engine import operators
from cuda.core.dispatch import Argument, ArrayArgument, Call, Group, ScalarArgument
from cuda.jit import embed
from cuda.jit.embed import Record, Scalar, Tuple, Type

if TYPE_CHECKING:
    from cuda.jit.embed import Code, Unit

UNBOUNDED = 2**62
BOOL, INT64 = embed.type_of("bool"), embed.type_of("int64")
_CACHES = {"stream": "streaming", "global": "global_only", "volatile": "uncached"}


def summed_in(item: Type) -> Type:
    """Sums of 16-bit floats are taken in 32 bits."""
    is_half = isinstance(item, Scalar) and item.kind == "f" and item.size == 2
    return embed.type_of("float32") if is_half else item


class Use(NamedTuple):
    """One array behind an iterator. Item i is the array's item first + step * i, unless it is `scattered`."""

    array: ArrayArgument
    written: bool
    first_word: int | None = None
    step: int = 1
    scattered: bool = False

    def first(self, call: Call) -> int:
        return 0 if self.first_word is None else call.word(self.first_word)

    def capacity(self, call: Call) -> int:
        """How many items lie within the array."""
        if self.scattered:
            return UNBOUNDED
        size, first = call.size(self.array.number), self.first(call)
        return 0 if not 0 <= first < size else size - first if self.step > 0 else first + 1


class Items(NamedTuple):
    """A C++ iterator. With `holes` its items are Maybe<type>. A bare pointer has an `address_word`."""

    text: str
    type: Type
    uses: tuple[Use, ...] = ()
    holes: bool = False
    address_word: int | None = None

    @property
    def widest(self) -> int:
        """The size of the largest item that is moved to or from memory."""
        return max((use.array.dtype.itemsize for use in self.uses), default=self.type.size)

    def capacity(self, call: Call) -> int:
        return min([use.capacity(call) for use in self.uses], default=UNBOUNDED)


def require_integers(name: str, items: Items) -> Items:
    if not (isinstance(items.type, Scalar) and items.type.kind in "iu"):
        raise TypeError(f"{name} must hold integers, not {items.type!r}")
    return items


class Translator:
    """Translates the argument called `name`. Arrays are accessed with the cache hint `cache`.

    With `whole_records`, the gaps between fields are the algorithm's to overwrite.
    """

    def __init__(self, unit: Unit, name: str, cache: str = "normal", *, whole_records: bool = False) -> None:
        self.unit, self.name, self.cache, self.whole_records = unit, name, cache, whole_records

    def read(self, argument: Argument) -> Items:
        match argument:
            case Group(key=("constant",), members=(value,)):
                code = self.value(value)
                return Items(f"Constant<{self._name(code.type)}>{{{code.text}}}", code.type)
            case Group(key=("counting",), members=(start,)):
                code = self.value(start)
                if not (isinstance(code.type, Scalar) and code.type.kind in "iuf"):
                    raise TypeError(f"{self.name} cannot count in {code.type!r}")
                return Items(f"Counting<{self._name(code.type)}>{{{code.text}}}", code.type)
            case Group(key=("discard", dtype)):
                return Items(f"Discard<{self._name(embed.type_of(dtype))}>()", embed.type_of(dtype))
            case Group(key=("shuffle",), members=(count, seed)):
                return Items(f"Shuffled{{{self.value(count).text}, {self.value(seed).text}}}", INT64)
            case Group(key=("cached", modifier), members=(array,)):
                return Translator(self.unit, self.name, _CACHES[modifier]).read(array)
            case Group(key=("map", dtype), members=(inner, op)):
                source = self.read(inner)
                result = None if dtype is None else embed.type_of(dtype)
                return mapped(source, operators.functor(self.unit, "transform_op", op, [source.type], result))
            case Group(key=("filter",), members=(inner, test)):
                source = self.read(inner)
                return filtered(source, operators.functor(self.unit, "the filter", test, [source.type], BOOL))
            case Group(key=("zero_for_holes",), members=(inner,)):
                source = self.read(inner)
                return Items(f"map({source.text}, ZeroForHoles())", source.type, source.uses)
            case Group(key=("zip",), members=members):
                return zipped(*map(self.read, members))
            case Group(key=("window", step), members=(inner, ScalarArgument() as first)):
                return self._window(self.read(inner), first.word, step)
            case Group(key=("permute",), members=(values, indices)):
                return self._permuted(self.read(values), indices)
            case Group(key=("operand",), members=(base, _)):
                return self.read(base)
            case Group(key=("view", *_)) as view:
                return self._view(view, self.read, written=False)
            case Group(key=("map_out", _)):
                raise TypeError(f"{self.name} is read, but holds an iterator that can only be written")
        return self._array(argument, written=False)

    def write(self, argument: Argument, type_: Type) -> Items:
        """An output that takes items of `type_`, and converts them by value."""
        match argument:
            case Group(key=("discard", _)):
                return Items(f"Discard<{self._name(type_)}>()", type_)
            case Group(key=("map_out", dtype), members=(inner, op)):
                taken = type_ if dtype is None else embed.type_of(dtype)
                code = operators.functor(self.unit, "transform_op", op, [taken], assumed=self.declared(inner))
                return self._taking(type_, self._applying(taken, code, self.write(inner, code.type)))
            case Group(key=("zip",), members=members):
                if not (isinstance(type_, Tuple | Record) and len(type_.items) == len(members)):
                    raise TypeError(f"{self.name} zips {len(members)} outputs, but the items are {type_!r}")
                return self._taking(type_, zipped(*map(self.write, members, type_.items)))
            case Group(key=("window", step), members=(inner, ScalarArgument() as first)):
                return self._window(self.write(inner, type_), first.word, step)
            case Group(key=("permute",), members=(values, indices)):
                return self._permuted(self.write(values, type_), indices)
            case Group(key=("view", *_)) as view:
                return self._taking(
                    type_, self._view(view, lambda inner: self.write(inner, type_), written=True)
                )
            case Group(key=("constant" | "counting" | "shuffle" | "cached" | "map", *_)):
                raise TypeError(f"{self.name} is written, but holds an iterator that can only be read")
        return self._taking(type_, self._array(argument, written=True))

    def storage(self, argument: Argument) -> Items:
        """An output that can also be read back."""
        match argument:
            case Group(key=("zip",), members=members):
                return zipped(*map(self.storage, members))
            case Group(key=("window", step), members=(inner, ScalarArgument() as first)):
                return self._window(self.storage(inner), first.word, step)
            case Group(key=(str(kind), *_)) if kind != "proxy":
                raise TypeError(f"{self.name} is also read back, so it must be an array or a zip of arrays")
        return self._array(argument, written=True)

    def declared(self, argument: Argument) -> Type | None:
        """The type of an output, or None if it takes any."""
        match argument:
            case Group(key=("discard", _)):
                return None
            case Group(key=("map_out", dtype), members=(_, op)):
                return embed.first_annotation(op) if dtype is None else embed.type_of(dtype)
            case Group(key=("zip",), members=members):
                types = [type_ for type_ in map(self.declared, members) if type_]
                return Tuple(tuple(types)) if len(types) == len(members) else None
            case Group(key=("window" | "permute" | "view", *_), members=(inner, *_)):
                return self.declared(inner)
        return self.read(argument).type

    def value(self, argument: Argument, type_: Type | None = None) -> Code:
        match argument:
            case Group(key=("proxy_value",), members=(inner,)):
                argument = inner
        try:
            return self.unit.value(argument, type_)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None

    def converted(self, items: Items, type_: Type) -> Items:
        """An input whose items are converted by value."""
        return items if items.type == type_ else mapped(items, self._converter(items.type, type_))

    def _taking(self, type_: Type, output: Items) -> Items:
        return (
            output
            if output.type == type_
            else self._applying(type_, self._converter(type_, output.type), output)
        )

    def _applying(self, type_: Type, code: Code, output: Items) -> Items:
        return Items(f"map_out<{self._name(type_)}>({output.text}, {code.text})", type_, output.uses)

    def _converter(self, source: Type, result: Type) -> Code:
        try:
            return self.unit.converter(source, result)
        except TypeError as error:
            raise TypeError(f"{self.name} has the wrong type: {error}") from None

    def _array(self, argument: Argument, *, written: bool) -> Items:
        array, type_ = self._checked(argument, written)
        if array.is_contiguous and array.alignment >= type_.alignment:
            return self._by_fields(self._pointer(array, type_, written))
        return self._by_fields(Items(f"strided({self.value(array).text})", type_, (Use(array, written),)))

    def _checked(self, argument: Argument, written: bool) -> tuple[ArrayArgument, Type]:
        match argument:
            case Group(key=("proxy", dtype), members=(ScalarArgument(word=word), *_)):
                argument = ArrayArgument(word, -1, dtype, 1, True, False, 8)
        if not isinstance(argument, ArrayArgument):
            raise TypeError(f"{self.name} must be an array or an iterator")
        if written and argument.is_readonly:
            raise ValueError(f"{self.name} is read-only")
        if argument.dtype.name.startswith("float8"):
            raise TypeError(
                f"{self.name} holds {argument.dtype}, which no algorithm takes; convert it to float16"
            )
        try:
            return argument, embed.type_of(argument.dtype)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None

    def _pointer(self, array: ArrayArgument, type_: Type, written: bool) -> Items:
        pointer = f"Pointer<{self._name(type_)}, Cache::{self.cache}>{{words[{array.word}]}}"
        return Items(pointer, type_, (Use(array, written),), address_word=array.word)

    def _by_fields(self, items: Items) -> Items:
        """Records are written without their gaps, and read with their bools made 0 or 1."""
        (use,), type_ = items.uses, items.type
        fields = list(numbers_in(type_)) if isinstance(type_, Record) and not self.whole_records else []
        if use.written and 0 < sum(field.size for _, field in fields) < type_.size:
            aligned = f"{use.array.alignment >= type_.alignment > 1:d}"
            listed = ", ".join(f"Field<{offset}, {self._name(field)}, {aligned}>" for offset, field in fields)
            return Items(f"field_writer<{listed}>({items.text})", type_, items.uses)
        if not use.written and (bools := [str(offset) for offset, field in fields if field == BOOL]):
            return Items(f"map({items.text}, CleanBools<{', '.join(bools)}>())", type_, items.uses)
        return items

    def _view(self, view: Group, translate: Callable[[Argument], Items], *, written: bool) -> Items:
        """See loop.py. With one group of axes the result is an iterator, and with two a matrix."""
        (_, is_array, in_bytes, repeats, *forms), (base, *numbers) = view.key, view.members
        if is_array:
            array, type_ = self._checked(base, written)
            inner = self._pointer(array, type_, written)
            if in_bytes:
                kind = f"AtBytes<{self._name(type_)}, {array.alignment >= type_.alignment:d}>"
                inner = Items(f"{kind}{{words[{array.word}]}}", type_, inner.uses)
            inner = self._by_fields(inner)
        else:
            inner = translate(base)
        uses = tuple(use._replace(scattered=use.scattered or repeats) for use in inner.uses)
        words = (f"words[{number.word}]" for number in numbers if isinstance(number, ScalarArgument))
        groups = []
        for rank, unit, wide in forms:
            axes = ", ".join(f"{{{next(words)}, {next(words)}, {next(words)}}}" for _ in range(rank))
            groups.append(f"Axes<{rank}, {unit:d}, {wide:d}>{{{{{axes}}}}}")
        self.unit.include("compute/loop.cuh")
        text = f"matrix({inner.text}, " if len(groups) > 1 else f"walk({inner.text}, 0, "
        return Items(f"{text}{', '.join(groups)})", inner.type, uses)

    def _window(self, items: Items, first_word: int, step: int) -> Items:
        uses = tuple(use._replace(first_word=first_word, step=step) for use in items.uses)
        if step == 1 and items.address_word is not None:
            return Items(f"{items.text}.from(words[{first_word}])", items.type, uses)
        return Items(f"shifted<{step}>({items.text}, words[{first_word}])", items.type, uses)

    def _permuted(self, values: Items, indices: Argument) -> Items:
        order = require_integers(f"the indices of {self.name}", self.read(indices))
        uses = (*(use._replace(scattered=True) for use in values.uses), *order.uses)
        return Items(f"permuted({values.text}, {order.text})", values.type, uses)

    def _name(self, type_: Type) -> str:
        return self.unit.type_name(type_)


def numbers_in(type_: Type, start: int = 0) -> Iterator[tuple[int, Type]]:
    """The numbers in a record, and their offsets. A tuple there is a subarray."""
    if isinstance(type_, Record):
        for offset, item in zip(type_.offsets, type_.items, strict=True):
            yield from numbers_in(item, start + offset)
    elif isinstance(type_, Tuple):
        for k, item in enumerate(type_.items):
            yield from numbers_in(item, start + k * item.size)
    else:
        yield start, type_


def mapped(items: Items, code: Code) -> Items:
    applied = f"on_kept({code.text})" if items.holes else code.text
    return Items(f"map({items.text}, {applied})", code.type, items.uses, items.holes)


def filtered(items: Items, test: Code) -> Items:
    return Items(f"map({items.text}, keep_if({test.text}))", items.type, items.uses, holes=True)


def zipped(*members: Items) -> Items:
    uses = tuple(use for member in members for use in member.uses)
    text = f"zip({', '.join(member.text for member in members)})"
    return Items(text, Tuple(tuple(member.type for member in members)), uses)
