"""Python's operators on compiled values: their result types and their C++."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import Any

from cuda.jit._language import ir
from cuda.jit._language.conversion import (
    convert,
    enum_of,
    holds_whole,
    items,
    join,
    make_tuple,
    may_be_negative,
    number,
    promote,
    retype,
    truth,
)
from cuda.jit._language.errors import Rejected
from cuda.jit._language.types import (
    BOOL,
    FLOAT,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    Member,
    Record,
    Scalar,
    Static,
    Tuple,
    Whole,
    as_scalar,
)

# Python operator: (operand kinds, C++ for floats, C++ for integers and complex numbers)
BINARY: dict[Any, tuple[str, str, str]] = {
    operator.add: ("biufc", "+", "keel::py::add"),
    operator.sub: ("biufc", "-", "keel::py::subtract"),
    operator.mul: ("biufc", "*", "keel::py::multiply"),
    operator.truediv: ("biufc", "/", "keel::py::divide"),
    operator.floordiv: ("biuf", "keel::py::floor_divide", "keel::py::floor_divide"),
    operator.mod: ("biuf", "keel::py::remainder", "keel::py::remainder"),
    operator.pow: ("biufc", "keel::py::exact_pow", "keel::py::power"),
    operator.lshift: ("biu", "", "keel::py::shift_left"),
    operator.rshift: ("biu", "", "keel::py::shift_right"),
    operator.and_: ("biu", "", "&"),
    operator.or_: ("biu", "", "|"),
    operator.xor: ("biu", "", "^"),
}
COMPARISONS: dict[Any, str] = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}


def fold(function: Any, *values: ir.Expr) -> ir.Expr | None:
    """The result, as Python computes it, if every operand is known at compile time."""
    known = [value.type.value for value in values if isinstance(value.type, Static)]
    if len(known) < len(values):
        return None
    if any(isinstance(value, int) and value.bit_length() > 4096 for value in known):
        raise Rejected("this integer is far too large for 64 bits")
    if function in (operator.pow, operator.lshift) and isinstance(known[0], int) and abs(known[1]) > 2048:
        return None  # Python would build a huge integer; the 64-bit operation decides instead.
    try:
        return ir.static(function(*known))
    except (ArithmeticError, TypeError, ValueError) as error:
        raise Rejected(f"this always raises {type(error).__name__}: {error}") from None


def widened(scalar: Scalar) -> Scalar:
    """Integer arithmetic is done in 64 bits."""
    return INT64 if scalar.kind in "biu" and scalar.size < 8 else scalar


def as_float(scalar: Scalar) -> Scalar:
    return scalar if scalar.kind in "fc" else FLOAT if scalar.weak else FLOAT64


def working_type(scalar: Scalar) -> Scalar:
    """Narrower floats are computed in 32 bits."""
    return FLOAT32 if scalar.kind == "f" and scalar.size < 4 else scalar


def apply(result: Scalar, function: str, *operands: ir.Expr) -> ir.Expr:
    """`function` of operands that are all converted to `result`."""
    working = working_type(result)
    args = tuple(convert(convert(operand, result), working) for operand in operands)
    return convert(ir.Apply(working, function, args), result)


def _needs_32_unsigned_bits(value: ir.Expr) -> bool:
    if isinstance(value.type, Static):
        return isinstance(value.type.value, int) and value.type.value >= 2**31
    return isinstance(value.type, Scalar) and value.type.name == "uint32"


def binary(function: Any, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if function is operator.add and type(left.type) is Tuple and type(right.type) is Tuple:
        return make_tuple(items(left) + items(right))
    if all(type(getattr(x.type, "value", None)) is int for x in (left, right)) and (
        whole := fold(function, left, right)
    ):
        return whole  # A literal may pass 64 bits on the way, as in 2**64 - 1.
    kinds, for_floats, for_others = BINARY[function]
    a, b = number(left, kinds), number(right, kinds)
    if folded := fold(function, left, right):
        return folded
    if exact := _with_sign(function, left, right):
        return exact
    result = promote(a, b)
    if function in (operator.lshift, operator.rshift):
        result = promote(a, b) if a.weak and b.weak else widened(a.strong)
        return ir.Apply(result, for_others, (convert(left, result), convert(right, UINT64)))
    if function is operator.pow and (special := _power(left, right, result)):
        return special
    if function is operator.truediv:
        result = as_float(result)
    elif not (result == BOOL and for_others in "&|^"):
        result = widened(result)
    return apply(result, for_floats if result.kind == "f" else for_others, left, right)


def _with_sign(function: Any, left: ir.Expr, right: ir.Expr) -> ir.Expr | None:
    """An operation on Whole integers. A true uint64 among the operands makes it an ordinary
    one, which wraps.
    """
    shifts, sides = function in (operator.lshift, operator.rshift), (left.type, right.type)
    starts = function is operator.mul and _needs_32_unsigned_bits(left) and _needs_32_unsigned_bits(right)
    if not (starts or holds_whole(*sides[: 2 - shifts])) or function in (operator.truediv, operator.pow):
        return None
    if UINT64 in sides and not shifts:
        return None
    negative_literal = any(isinstance(side, Static) and may_be_negative(side) for side in sides)
    result = Whole(INT64 if function is operator.sub or negative_literal or Whole(INT64) in sides else UINT64)
    return ir.Apply(
        result, BINARY[function][2], (convert(left, result), convert(right, UINT64 if shifts else result))
    )


def wrapped(function: Any, *operands: ir.Expr) -> ir.Expr | None:
    """An operator as `jit.wrapping` has it: on NumPy's integers it keeps their width."""
    scalars = [as_scalar(operand.type) for operand in operands]
    if not all(scalar and scalar.kind in "biu" for scalar in scalars) or function is operator.truediv:
        return None
    counts = function in (operator.lshift, operator.rshift, operator.pow)
    sized = [scalar for scalar in scalars[: 2 - counts] if scalar and not scalar.weak and scalar != BOOL]
    if not sized:
        return None
    width = functools.reduce(promote, sized)
    given = [convert(operand, width) for operand in operands[: 2 - counts]] + list(operands[2 - counts :])
    result = binary(function, *given) if function in BINARY else unary(function, *given)
    return convert(result, width) if number(result).kind in "iu" else result


def _power(base: ir.Expr, exponent: ir.Expr, result: Scalar) -> ir.Expr | None:
    known = exponent.type.value if isinstance(exponent.type, Static) else None
    if known == 2:
        squared = convert(base, result) if result.kind in "fc" else base
        return binary(operator.mul, squared, squared)
    if result.kind == "c":
        number(exponent, "biu")
        return ir.Apply(result, "keel::py::power", (convert(base, result), convert(exponent, INT64)))
    if known is not None and known < 0:
        return apply(as_float(result), "keel::py::exact_pow", base, exponent)
    return None


def unary(function: Any, value: ir.Expr) -> ir.Expr:
    if function is operator.not_:
        value = truth(value)
        return fold(function, value) or ir.Apply(BOOL, "!", (value,))
    scalar = number(value, "biu" if function is operator.invert else "biufc")
    if folded := fold(function, value):
        return folded
    if isinstance(value.type, Whole) and function is not operator.pos:
        return binary(operator.sub, ir.static(-(function is operator.invert)), value)
    if function is operator.invert:  # A bool in compiled code is NumPy's, for which ~ is `not`.
        return apply(BOOL, "!", value) if scalar == BOOL else apply(widened(scalar), "~", value)
    return apply(widened(scalar), "keel::py::negate", value) if function is operator.neg else value


def logical(symbol: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    """`&&` or `||` of two pure truth values."""
    for known, other in ((left, right), (right, left)):
        if isinstance(known.type, Static):
            return other if known.type.value == (symbol == "&&") else known
    return ir.Apply(BOOL, symbol, (left, right))


def select(test: ir.Expr, then: ir.Expr, otherwise: ir.Expr) -> ir.Expr:
    if isinstance(test.type, Static):
        return then if test.type.value else otherwise
    result = join(then.type, otherwise.type)
    if isinstance(result, Static):
        return then
    if result == UINT64 and (may_be_negative(then.type) or may_be_negative(otherwise.type)):
        result = Whole(UINT64)
    return ir.Apply(result, "?:", (test, convert(then, result), convert(otherwise, result)))


def compare(function: Any, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if folded := fold(function, left, right):
        return folded
    if isinstance(left.type, Tuple | Record) and isinstance(right.type, Tuple | Record):
        return _compare_pairs(function, list(_pairs(left, right)))
    symbol = COMPARISONS[function]
    if symbol in ("==", "!=") and (kind := enum_of(left.type)) and kind is enum_of(right.type):
        return ir.Apply(BOOL, symbol, (convert(left, Member(kind)), convert(right, Member(kind))))
    kinds = "biufc" if symbol in ("==", "!=") else "biuf"
    a, b = number(left, kinds), number(right, kinds)
    common = promote(a, b)
    if common.kind == "c":
        parts = [complex_parts(convert(value, common)) for value in (left, right)]
        return _compare_pairs(function, list(zip(*parts, strict=True)))
    if holds_whole(left.type, right.type):
        wholes = tuple(convert(value, Whole(INT64)) for value in (left, right))
        return ir.Apply(BOOL, symbol, (ir.Apply(INT64, "keel::py::compare", wholes), ir.Const(INT64, 0)))
    if common == UINT64 and "i" in (a.kind, b.kind):
        exact = (convert(left, widened(a)), convert(right, widened(b)))
        return ir.Apply(BOOL, symbol, (ir.Apply(INT64, "keel::py::compare", exact), ir.Const(INT64, 0)))
    operands = tuple(convert(convert(value, common), working_type(common)) for value in (left, right))
    return ir.Apply(BOOL, symbol, operands)


def _pairs(left: ir.Expr, right: ir.Expr) -> Iterator[tuple[ir.Expr, ir.Expr]]:
    """What Python compares of two tuples, nested or not, in its order: their items and then their lengths."""
    if not (isinstance(left.type, Tuple | Record) and isinstance(right.type, Tuple | Record)):
        yield left, right
        return
    for pair in zip(items(left), items(right), strict=False):
        yield from _pairs(*pair)
    if len(left.type.items) != len(right.type.items):
        yield ir.static(len(left.type.items)), ir.static(len(right.type.items))


def _compare_pairs(function: Any, pairs: list[tuple[ir.Expr, ir.Expr]]) -> ir.Expr:
    """The first pair that differs decides. Halving keeps the expression shallow."""
    if len(pairs) < 2:
        return compare(function, *pairs[0]) if pairs else ir.static(function(0, 0))
    front, back = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
    if function in (operator.eq, operator.ne):
        symbol = "&&" if function is operator.eq else "||"
        return logical(symbol, _compare_pairs(function, front), _compare_pairs(function, back))
    tied = _compare_pairs(operator.eq, front)
    return select(tied, _compare_pairs(function, back), _compare_pairs(function, front))


def complex_parts(value: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    scalar = number(value)
    if isinstance(value.type, Static):
        return ir.static(value.type.value.real), ir.static(value.type.value.imag)
    if scalar.kind != "c":
        return value, convert(ir.static(0), scalar)
    part = FLOAT32 if scalar.size == 8 else FLOAT64
    real, imag = ir.Item(part, value, 0), ir.Item(part, value, 1)
    return (retype(real, FLOAT), retype(imag, FLOAT)) if scalar.weak else (real, imag)
