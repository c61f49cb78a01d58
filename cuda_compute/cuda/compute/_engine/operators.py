"""Turns a packed operator into a C++ function object."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cuda.compute.op import OpKind
from cuda.core.dispatch import Argument, ArrayArgument, Group, ScalarArgument, describe
from cuda.jit import embed
from cuda.jit.embed import Scalar, Type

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


def commutes(argument: Argument) -> bool:
    """Whether the operands may be swapped. That is known only of built-in operators."""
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
            (argument,) = describe(embed.packer([name])(function))
        case Group(key=("raw", symbol, links, alignment), members=state):
            return _raw(unit, symbol, links, alignment, state, parameters, result or assumed or parameters[0])
        case None | ScalarArgument() | ArrayArgument():
            raise TypeError(f"{name} must be a function, an OpKind or a RawOp")
    return unit.functor(argument, parameters, result)


def order(unit: Unit, name: str, argument: Argument, first: Type, second: Type) -> Code:
    """A comparison to sort or search by. `<` is no order among NaNs, so LESS and GREATER put them on top."""
    kind, result = argument.key if isinstance(argument, Group) else None, embed.type_of("bool")
    is_built_in = first == second and (kind is OpKind.LESS or kind is OpKind.GREATER)
    sides = "ab" if kind is OpKind.LESS else "ba"
    a, b = (unit.real_parts(embed.Code(side, first)) if is_built_in else [] for side in sides)
    if not a or not all(isinstance(part.type, Scalar) for part in a):
        return functor(unit, name, argument, [first, second], result)
    unit.include("compute/order.cuh")
    test = f"below({a.pop().text}, {b.pop().text})"
    for (x, _), (y, _) in zip(reversed(a), reversed(b), strict=True):
        test = f"below({x}, {y}) || (!below({y}, {x}) && ({test}))"
    struct, item = unit.fresh_name("Order"), unit.type_name(first)
    call = f"KEEL_INLINE bool operator()({item} a, {item} b) const {{ return {test}; }}"
    unit.declare(f"struct {struct} {{\n  {call}\n}};")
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
