"""Turns a packed operator into a C++ function object."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from cuda.compute.op import OpKind
from cuda.core.dispatch import Argument, ArrayArgument, Group, ScalarArgument, describe
from cuda.jit import embed
from cuda.jit.embed import Record, Scalar, Tuple, Type

if TYPE_CHECKING:
    from cuda.jit.embed import Code, Unit


def _identity(x: Any) -> Any:
    return x


def _truncated_quotient(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


_BUILT_IN: dict[OpKind, Any] = {
    OpKind.PLUS: operator.add,
    OpKind.MINUS: operator.sub,
    OpKind.MULTIPLIES: operator.mul,
    OpKind.DIVIDES: operator.truediv,
    OpKind.MODULUS: np.fmod,
    OpKind.EQUAL_TO: operator.eq,
    OpKind.NOT_EQUAL_TO: operator.ne,
    OpKind.GREATER: operator.gt,
    OpKind.LESS: operator.lt,
    OpKind.GREATER_EQUAL: operator.ge,
    OpKind.LESS_EQUAL: operator.le,
    OpKind.LOGICAL_AND: np.logical_and,
    OpKind.LOGICAL_OR: np.logical_or,
    OpKind.LOGICAL_NOT: operator.not_,
    OpKind.BIT_AND: operator.and_,
    OpKind.BIT_OR: operator.or_,
    OpKind.BIT_XOR: operator.xor,
    OpKind.BIT_NOT: operator.invert,
    OpKind.IDENTITY: _identity,
    OpKind.NEGATE: operator.neg,
    OpKind.MINIMUM: np.fmin,
    OpKind.MAXIMUM: np.fmax,
}
_COMMUTATIVE = {
    *(operator.add, operator.mul, operator.and_, operator.or_, operator.xor),
    *(np.add, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.logical_and, np.logical_or),
    *(np.fmin, np.fmax, np.minimum, np.maximum),
}
_pack = embed.packer(["op"])


class _Wrapper:
    def __init__(self, *expansion: Any) -> None:
        self._expansion = expansion

    def __keel_expand__(self) -> tuple[Any, ...]:
        return self._expansion


class Spread(_Wrapper):
    """Takes a tuple, and calls a function with its items."""

    def __init__(self, function: Any) -> None:
        super().__init__(("spread",), function)


class WithShortcut(_Wrapper):
    """An operator that commutes, and a cheaper one for operands in order. See folds.cuh."""

    def __init__(self, op: Any, in_order: Any) -> None:
        super().__init__(("with_shortcut",), op, in_order)


class Moments(_Wrapper):
    """Merges the states of a variance: see folds.cuh. With `of_items`, each input is that of one item."""

    def __init__(self, *, of_items: bool) -> None:
        super().__init__(("moments", of_items))


def on_totals(op: Any) -> Any:
    """The form of an operator that takes any partial totals, in any order that the operator allows."""
    if isinstance(op, WithShortcut):
        return WithShortcut(op._expansion[1], op._expansion[1])
    return Moments(of_items=False) if isinstance(op, Moments) else op


def has_own_fold(op: Any) -> bool:
    return isinstance(op, WithShortcut | Moments)


def is_commutative(op: Any) -> bool:
    """Whether the operands may be swapped. That is known only of built-in operators."""
    if isinstance(op, OpKind | np.ufunc):
        return _BUILT_IN.get(cast(OpKind, op), op) in _COMMUTATIVE
    return has_own_fold(op) or (isinstance(op, BuiltinFunctionType) and op in _COMMUTATIVE)


def commutes(argument: Argument) -> bool:
    """The same, of a packed operator."""
    match argument:
        case Group(key=("with_shortcut" | "moments", *_)):
            return True
    return isinstance(argument, Group) and _BUILT_IN.get(argument.key, argument.key) in _COMMUTATIVE


def functor(
    unit: Unit,
    name: str,
    argument: Argument,
    parameters: Sequence[Type],
    result: Type | None = None,
    *,
    assumed: Type | None = None,
) -> Code:
    """The result is converted to `result`. Without one, a RawOp is taken to return `assumed`."""
    match argument:
        case Group(key=OpKind() as kind):
            if kind not in _BUILT_IN:
                raise ValueError(f"{name} is OpKind.{kind.name}, which is not an operation")
            integers = all(isinstance(type_, Scalar) and type_.kind in "biu" for type_ in parameters)
            function = _truncated_quotient if kind is OpKind.DIVIDES and integers else _BUILT_IN[kind]
            (argument,) = describe(_pack(function))
        case Group(key=("raw", symbol, links, alignment), members=state):
            return _raw(unit, symbol, links, alignment, state, parameters, result or assumed or parameters[0])
        case Group(key=("spread",), members=(function,)) if isinstance(whole := parameters[0], Tuple):
            code = functor(unit, name, function, whole.items, result, assumed=assumed)
            return code._replace(text=f"spread({code.text})")
        case Group(key=("with_shortcut",), members=members):
            unit.include("compute/folds.cuh")
            both = [functor(unit, name, member, parameters, result) for member in members]
            return both[0]._replace(text=f"with_shortcut({both[0].text}, {both[1].text})")
        case Group(key=("moments", of_items)):
            unit.include("compute/folds.cuh")
            return embed.Code("moments::MergeItems()" if of_items else "moments::Merge()", parameters[0])
        case None | ScalarArgument() | ArrayArgument():
            raise TypeError(f"{name} must be a function, an OpKind or a RawOp")
    return unit.functor(argument, parameters, result)


def _below(a: Any, b: Any) -> bool:
    return (a < b) | ((a == a) & (b != b))


def _sort_keys(unit: Unit, a: Code, b: Code) -> list[tuple[Code, Code]]:
    """The pairs of real numbers that order two items, the weightiest first. Empty if their forms differ."""
    if isinstance(a.type, Scalar) and isinstance(b.type, Scalar):
        if "c" not in (a.type.kind, b.type.kind):
            return [(a, b)]
        common = a.type if a.type == b.type else embed.type_of("complex128")
        a, b = (embed.Code(f"cast<{unit.type_name(common)}>({side.text})", common) for side in (a, b))
        nans = [embed.Code(f"nan_parts({side.text})", embed.type_of("int32")) for side in (a, b)]
        return [(nans[0], nans[1]), *zip(unit.real_parts(a), unit.real_parts(b), strict=True)]
    if not all(isinstance(side.type, Tuple | Record) for side in (a, b)):
        return []
    first, second = _members(unit, a), _members(unit, b)
    groups = [_sort_keys(unit, *pair) for pair in zip(first, second, strict=False)]
    return [pair for group in groups for pair in group] if len(first) == len(second) and all(groups) else []


def _members(unit: Unit, whole: Code) -> list[Code]:
    """Fields are copied, since a packed one has no reference."""
    assert isinstance(whole.type, Tuple | Record)
    access = "{item}({whole}.field{k})" if isinstance(whole.type, Record) else "get<{k}>({whole})"
    return [
        embed.Code(access.format(item=unit.type_name(item), whole=whole.text, k=k), item)
        for k, item in enumerate(whole.type.items)
    ]


def order(unit: Unit, name: str, argument: Argument, first: Type, second: Type) -> Code:
    """A comparison to sort or search by. `<` is no order among NaNs, so LESS and GREATER put them on top."""
    kind, result = argument.key if isinstance(argument, Group) else None, embed.type_of("bool")
    sides = [embed.Code("a", first), embed.Code("b", second)][:: 1 if kind is OpKind.LESS else -1]
    if not (keys := _sort_keys(unit, *sides) if kind is OpKind.LESS or kind is OpKind.GREATER else []):
        return functor(unit, name, argument, [first, second], result)

    def below(x: Code, y: Code) -> str:
        if x.type == y.type:
            return f"below({x.text}, {y.text})"
        return (
            f"{unit.functor(describe(_pack(_below))[0], [x.type, y.type], result).text}({x.text}, {y.text})"
        )

    unit.include("compute/order.cuh")
    test = below(*keys.pop())
    for x, y in reversed(keys):
        test = f"{below(x, y)} || (!{below(y, x)} && ({test}))"
    struct, parameters = unit.fresh_name("Order"), f"{unit.type_name(first)} a, {unit.type_name(second)} b"
    unit.declare(
        f"struct {struct} {{\n  KEEL_INLINE bool operator()({parameters}) const {{ return {test}; }}\n}};"
    )
    return embed.Code(f"{struct}()", result)


def _raw(
    unit: Unit,
    symbol: str,
    links: Sequence[bytes],
    alignment: int,
    state: tuple[Argument, ...],
    parameters: Sequence[Type],
    result: Type,
) -> Code:
    held = [unit.value(member) for member in state]
    addresses = [*(["&copy"] if held else []), *(f"&x{k}" for k in range(len(parameters))), "&result"]
    declared = ", ".join(f"{unit.type_name(type_)} x{k}" for k, type_ in enumerate(parameters))
    name = unit.fresh_name("Raw")
    lines = [
        f'extern "C" __device__ void {symbol}({", ".join(["void*"] * len(addresses))});',
        f"struct {name} {{",
        *(f"  {unit.type_name(value.type)} state;" for value in held),
        f"  KEEL_INLINE auto operator()({declared}) const {{",
        *(f"    alignas({alignment}) auto copy = state;" for _ in held),
        f"    {unit.type_name(result)} result;",
        f"    ::{symbol}({', '.join(addresses)});",
        "    return result;\n  }\n};",
    ]
    unit.declare("\n".join(lines), links)
    return embed.Code(f"{name}{{{', '.join(value.text for value in held)}}}", result)
