"""`math`, and NumPy's functions of the same meaning. A float32 argument gives a float32 result.

Where Python would raise, for the root of a negative number say, the result is NaN or an infinity.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from cuda.jit._language import arithmetic, ir
from cuda.jit._language.arguments import literal
from cuda.jit._language.conversion import convert, make_tuple, number, promote
from cuda.jit._language.frontend import access
from cuda.jit._language.frontend.builder import Builder
from cuda.jit._language.intrinsics.builtins import clip, to_int
from cuda.jit._language.registry import Intrinsic, lowers
from cuda.jit._language.types import BOOL, FLOAT32, FLOAT64, INT, INT64, NONE, SCALARS, UINT64

_UNARY = (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "cos", "cosh", "erf", "erfc", "exp", "exp2"),
    *("expm1", "fabs", "lgamma", "log10", "log1p", "log2", "sin", "sinh", "sqrt", "tan", "tanh"),
)
_BINARY = ("atan2", "copysign", "nextafter", "pow")
_EXACT = ("cbrt", "log10", "log2", "pow")  # See powers.cuh.
_MOST_FACTORS = 1000  # Of a product that is worked out at compile time.
_NO_DIGITS = ir.static(None)
_WIDEST_SHIFT = 4096  # It takes any float to zero or to infinity.


def c_function(name: str, builder: Builder, *args: ir.Expr) -> ir.Expr:
    result = arithmetic.as_float(functools.reduce(promote, (number(arg, "biuf") for arg in args)))
    if name in _EXACT:
        return arithmetic.apply(result, f"keel::py::exact_{name}", *args)
    suffix = "f" if arithmetic.working_type(result) == FLOAT32 else ""
    return arithmetic.apply(result, f"KEEL_MATH({name}{suffix})", *args)


def folded(callee: Any, args: tuple[ir.Expr, ...]) -> ir.Expr | None:
    """What a function of `math` gives for literals, so that the result can be a shape."""
    known: list[Any] = [getattr(arg.type, "value", None) for arg in args]
    if getattr(callee, "__module__", None) != "math" or not all(isinstance(v, int | float) for v in known):
        return None
    if callee in (math.factorial, math.perm, math.comb) and max(known, default=0) > _MOST_FACTORS:
        return None
    try:
        return literal(callee(*known))
    except (ArithmeticError, TypeError, ValueError):
        return None


def _twins(name: str) -> list[object]:
    numpy_twin = getattr(np, name, None) if name != "pow" else None
    return [twin for twin in (getattr(math, name, None), numpy_twin) if twin]


def _register(name: str, arity: int, *callables: object) -> None:
    if arity == 1:
        lowers(*callables)(lambda builder, x, /: c_function(name, builder, x))
    elif arity == 2:
        lowers(*callables)(lambda builder, x, y, /: c_function(name, builder, x, y))
    else:
        lowers(*callables)(lambda builder, x, y, z, /: c_function(name, builder, x, y, z))


for _name in _UNARY:
    _register(_name, 1, *_twins(_name))
for _name in _BINARY:
    _register(_name, 2, *_twins(_name))
for _name in ("ceil", "floor", "rint", "trunc", "log"):
    _register(_name, 1, getattr(np, _name))
_register("tgamma", 1, math.gamma)
_register("fmod", 2, math.fmod)
_register("remainder", 2, math.remainder)
_register("hypot", 2, np.hypot)
_register("fma", 3, *_twins("fma"))


@lowers(math.log)
def _log(builder: Builder, x: ir.Expr, base: ir.Expr | None = None, /) -> ir.Expr:
    natural = c_function("log", builder, x)
    return arithmetic.binary(operator.truediv, natural, c_function("log", builder, base)) if base else natural


@Intrinsic
def rsqrt(builder: Builder, x: ir.Expr, /) -> ir.Expr:
    """`1 / math.sqrt(x)` in one step, which on a GPU is several times faster and may be 2 units off in the
    last place.
    """
    return arithmetic.apply(arithmetic.as_float(number(x, "biuf")), "keel::py::inverse_root", x)


@lowers(math.hypot)
def _hypot(builder: Builder, first: ir.Expr, /, *rest: ir.Expr) -> ir.Expr:
    length = first if rest else c_function("fabs", builder, first)
    return functools.reduce(functools.partial(c_function, "hypot", builder), rest, length)


@lowers(math.ldexp, np.ldexp)
def _ldexp(builder: Builder, x: ir.Expr, exponent: ir.Expr, /) -> ir.Expr:
    number(exponent, "biu")
    bounded = clip(builder, exponent, ir.static(-_WIDEST_SHIFT), ir.static(_WIDEST_SHIFT))
    result = arithmetic.as_float(number(x, "biuf"))
    working = arithmetic.working_type(result)
    args = convert(x, working), convert(bounded, SCALARS["int32"])
    return convert(ir.Apply(working, f"KEEL_MATH(ldexp{'f' * (working == FLOAT32)})", args), result)


@lowers(math.frexp, np.frexp)
def _frexp(builder: Builder, x: ir.Expr, /) -> ir.Expr:
    logarithm = builder.keep(c_function("logb", builder, x := builder.simple(x)))
    exponent = arithmetic.binary(operator.add, convert(logarithm, INT), ir.static(1))
    exponent = builder.keep(
        arithmetic.select(_predicate("is_finite", builder, logarithm), exponent, ir.static(0))
    )
    return make_tuple((_ldexp(builder, x, arithmetic.unary(operator.neg, exponent)), exponent))


@lowers(np.signbit)
def _signbit(builder: Builder, x: ir.Expr, /) -> ir.Expr:
    return arithmetic.compare(operator.lt, c_function("copysign", builder, ir.static(1), x), ir.static(0))


@lowers(np.fmod)
def _fmod(builder: Builder, x: ir.Expr, y: ir.Expr, /) -> ir.Expr:
    result = arithmetic.widened(promote(number(x, "biuf"), number(y, "biuf")))
    return arithmetic.apply(result, "keel::py::truncated_remainder", x, y)


def _rounding(name: str, builder: Builder, x: ir.Expr, /) -> ir.Expr:
    """Gives an integer, as in Python."""
    return to_int(builder, c_function(name, builder, x) if number(x, "biuf").kind == "f" else x)


@lowers(round)
def _round(builder: Builder, x: ir.Expr, /, ndigits: ir.Expr = _NO_DIGITS) -> ir.Expr:
    if ndigits.type == NONE:
        return _rounding("rint", builder, x)
    number(ndigits, "biu")
    given = number(x, "biuf")
    working = FLOAT64 if given.kind == "f" else UINT64 if given.strong == UINT64 else INT64
    rounded = ir.Apply(working, "keel::py::to_decimals", (convert(x, working), access.signed(ndigits)))
    return convert(rounded, given if given.kind == "f" or given.size == 8 else INT)


def _predicate(name: str, builder: Builder, x: ir.Expr, /) -> ir.Expr:
    working = arithmetic.working_type(arithmetic.as_float(number(x, "biuf")))
    return ir.Apply(BOOL, f"keel::py::{name}", (convert(x, working),))


def _scaled(factor: float, builder: Builder, x: ir.Expr, /) -> ir.Expr:
    return arithmetic.binary(operator.mul, x, ir.static(factor))


lowers(math.ceil)(functools.partial(_rounding, "ceil"))
lowers(math.floor)(functools.partial(_rounding, "floor"))
lowers(math.trunc)(functools.partial(_rounding, "trunc"))
lowers(math.isnan, np.isnan)(functools.partial(_predicate, "is_nan"))
lowers(math.isinf, np.isinf)(functools.partial(_predicate, "is_infinite"))
lowers(math.isfinite, np.isfinite)(functools.partial(_predicate, "is_finite"))
lowers(math.degrees, np.degrees)(functools.partial(_scaled, 180 / math.pi))
lowers(math.radians, np.radians)(functools.partial(_scaled, math.pi / 180))
