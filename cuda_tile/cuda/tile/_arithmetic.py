"""Operations on each item. Two constants give a constant, as Python computes it."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from typing import Any

from cuda.tile._dtypes import Category, DType, bool_, float32
from cuda.tile._errors import TileTypeError, TileValueError
from cuda.tile._modes import RoundingMode
from cuda.tile._tiles import Tile, constant_bool, converted, dtype_of, is_constant, member, promoted
from cuda.tile._tracing import tracer

PTX_ROUNDINGS = {
    **{RoundingMode.RN: "rn", RoundingMode.RZ: "rz", RoundingMode.RM: "rm", RoundingMode.RP: "rp"},
    **{RoundingMode.RA: "ra", RoundingMode.FULL: "full", RoundingMode.APPROX: "approx"},
}
IEEE = (RoundingMode.RN, RoundingMode.RZ, RoundingMode.RM, RoundingMode.RP)
_LOOSE = (RoundingMode.FULL, RoundingMode.APPROX)
_NUMBERS, _INTEGERS = (Category.INTEGER, Category.FLOAT), (Category.INTEGER,)
_BITS, _ANY = (Category.BOOL, Category.INTEGER), tuple(Category)


def require(name: str, dtype: DType, categories: tuple[Category, ...]) -> None:
    if dtype._is_restricted or dtype._category not in categories:
        raise TileTypeError(f"{name} is not defined for {dtype}; convert it with astype()")


def float_options(
    dtype: DType, mode: Any, flush_to_zero: Any, modes: tuple[RoundingMode, ...] = IEEE
) -> dict[str, Any]:
    """As attributes of an operation."""
    if constant_bool(flush_to_zero, "flush_to_zero") and dtype is not float32:
        raise TileTypeError(f"flush_to_zero is only for float32, not {dtype}")
    if mode is None:
        return {"ftz": True} if flush_to_zero else {}
    member(mode, RoundingMode, "rounding_mode here", modes)
    if dtype._category != Category.FLOAT or (mode in _LOOSE and dtype is not float32):
        raise TileTypeError(
            f"the rounding mode {mode.name} is only for {'float32' if mode in _LOOSE else 'floats'}, "
            f"not {dtype}"
        )
    return {"ftz": bool(flush_to_zero), "rounding": PTX_ROUNDINGS[mode]}


def computed(opcode: str, *operands: Tile, **attributes: Any) -> Tile:
    """A 16-bit float is computed in float32, and then rounded in the same direction."""
    b, dtype, values = tracer(), operands[0].dtype, [each._value for each in operands]
    if dtype.bitwidth == 16 and attributes.get("rounding") not in (None, "rn"):
        wide = b.compute(opcode, *(b.cast(each, float32._item) for each in values), **attributes)
        return Tile(b.cast(wide, dtype._item, attributes["rounding"]), dtype)
    return Tile(b.compute(opcode, *values, **attributes), dtype)


def _folded(function: Callable[..., Any], *constants: Any) -> Any:
    try:
        result = function(*constants)
    except (ArithmeticError, ValueError) as error:
        raise TileValueError(f"this always raises {type(error).__name__}: {error}") from None
    except TypeError as error:
        raise TileTypeError(str(error)) from None
    if isinstance(result, complex):
        raise TileValueError("the result is a complex number")
    return result


def _binary(
    opcode: str, fold: Callable[..., Any], x: Any, y: Any, categories: tuple[Category, ...], *options: Any
) -> Any:
    if is_constant(x) and is_constant(y):
        return _folded(fold, x, y)
    x, y = promoted(x, y, to_float=opcode == "div")
    require(fold.__name__.strip("_"), x.dtype, categories)
    return computed(opcode, x, y, **(float_options(x.dtype, *options) if options else {}))


def add(x: Any, y: Any, /, *, rounding_mode: RoundingMode | None = None, flush_to_zero: bool = False) -> Any:
    """`x + y`. Floats may choose their rounding, and float32 may flush subnormal numbers to zero."""
    return _binary("add", operator.add, x, y, _NUMBERS, rounding_mode, flush_to_zero)


def sub(x: Any, y: Any, /, *, rounding_mode: RoundingMode | None = None, flush_to_zero: bool = False) -> Any:
    """`x - y`, with the options of `add`."""
    return _binary("sub", operator.sub, x, y, _NUMBERS, rounding_mode, flush_to_zero)


def mul(x: Any, y: Any, /, *, rounding_mode: RoundingMode | None = None, flush_to_zero: bool = False) -> Any:
    """`x * y`, with the options of `add`."""
    return _binary("mul", operator.mul, x, y, _NUMBERS, rounding_mode, flush_to_zero)


def truediv(
    x: Any, y: Any, /, *, rounding_mode: RoundingMode | None = None, flush_to_zero: bool = False
) -> Any:
    """`x / y`. Integers give float32. Beside the options of `add`, float32 has FULL and APPROX."""
    return _binary("div", operator.truediv, x, y, _NUMBERS, rounding_mode, flush_to_zero, IEEE + _LOOSE)


def floordiv(x: Any, y: Any, /) -> Any:
    """`x // y`. For floats it is `floor(x / y)`."""
    if not (is_constant(x) and is_constant(y)) and promoted(x, y)[0].dtype._category == Category.FLOAT:
        return floor(truediv(x, y))
    return _binary("floordiv", operator.floordiv, x, y, _INTEGERS)


def mod(x: Any, y: Any, /) -> Any:
    """`x % y`, which has the sign of `y`."""
    return _binary("mod", operator.mod, x, y, _NUMBERS)


def divmod(x: Any, y: Any, /) -> tuple[Any, Any]:
    """`(x // y, x % y)`."""
    return floordiv(x, y), mod(x, y)


def cdiv(x: Any, y: Any, /) -> Any:
    """`x / y` rounded up, for integers. Host code can call it too."""
    if not (isinstance(x, Tile) or isinstance(y, Tile)):
        return -(-x // y)
    x, y = promoted(x, y)
    require("cdiv", x.dtype, _INTEGERS)
    return add(floordiv(x, y), converted(not_equal(mod(x, y), 0), x.dtype))


def pow(x: Any, y: Any, /) -> Any:
    """`x ** y`. Integers give float32."""
    if is_constant(x) and is_constant(y):
        return _folded(operator.pow, x, y)
    base, exponent = promoted(x, y, to_float=True)
    require("pow", base.dtype, _NUMBERS)
    return mul(base, base) if is_constant(y) and y == 2 else computed("math", base, exponent, function="pow")


def atan2(x1: Any, x2: Any, /) -> Any:
    """The angle of the point (x2, x1), from -pi to pi."""
    if is_constant(x1) and is_constant(x2):
        return math.atan2(x1, x2)
    x1, x2 = promoted(x1, x2, to_float=True)
    require("atan2", x1.dtype, _NUMBERS)
    return computed("math", x1, x2, function="atan2")


def extreme_options(dtype: DType, flush_to_zero: Any, propagate_nan: Any) -> dict[str, Any]:
    nan_wins = constant_bool(propagate_nan, "propagate_nan") and dtype._category == Category.FLOAT
    return float_options(dtype, None, flush_to_zero) | ({"nan_wins": True} if nan_wins else {})


def _extreme(name: str, x: Any, y: Any, flush_to_zero: Any, propagate_nan: Any) -> Any:
    if is_constant(x) and is_constant(y):
        if x != x or y != y:
            return math.nan if propagate_nan else y if x != x else x
        return getattr(builtins, name)(x, y)
    x, y = promoted(x, y)
    require(name, x.dtype, _NUMBERS)
    return computed(name, x, y, **extreme_options(x.dtype, flush_to_zero, propagate_nan))


def minimum(x: Any, y: Any, /, *, flush_to_zero: bool = False, propagate_nan: bool = False) -> Any:
    """The lesser. A NaN loses, unless `propagate_nan`."""
    return _extreme("min", x, y, flush_to_zero, propagate_nan)


def maximum(x: Any, y: Any, /, *, flush_to_zero: bool = False, propagate_nan: bool = False) -> Any:
    """The greater. A NaN loses, unless `propagate_nan`."""
    return _extreme("max", x, y, flush_to_zero, propagate_nan)


def _wrapping(opcode: str, x: Any, y: Any) -> Tile:
    dtypes = {dtype_of(each) for each in (x, y) if not is_constant(each)}
    if len(dtypes) != 1 or any(dtype_of(each)._category != Category.INTEGER for each in (x, y)):
        raise TileTypeError(
            f"wrapping_{opcode}() takes integers of one dtype, of which one may be a constant; "
            f"got {x!r} and {y!r}"
        )
    (dtype,) = dtypes
    return computed(opcode, converted(x, dtype), converted(y, dtype))


def wrapping_add(x: Any, y: Any, /) -> Tile:
    """`x + y` for integers of one dtype, modulo its range. A constant wraps to that dtype too."""
    return _wrapping("add", x, y)


def wrapping_sub(x: Any, y: Any, /) -> Tile:
    """`x - y`, as `wrapping_add`."""
    return _wrapping("sub", x, y)


def wrapping_mul(x: Any, y: Any, /) -> Tile:
    """`x * y`, as `wrapping_add`."""
    return _wrapping("mul", x, y)


def _bitwise(opcode: str, fold: Callable[..., Any], x: Any, y: Any) -> Any:
    dtypes = [dtype_of(each) for each in (x, y) if not is_constant(each)]
    for dtype in dtypes:
        require(f"bitwise_{opcode}", dtype, _BITS)
    if len(dtypes) == 2 and dtypes[0] is not dtypes[1]:
        raise TileTypeError(
            f"bitwise_{opcode} takes two operands of one dtype, not {dtypes[0]} and {dtypes[1]}"
        )
    return _binary(opcode, fold, x, y, _BITS)


def bitwise_and(x: Any, y: Any, /) -> Any:
    """`x & y`, for bools or integers of one dtype."""
    return _bitwise("and", operator.and_, x, y)


def bitwise_or(x: Any, y: Any, /) -> Any:
    """`x | y`, for bools or integers of one dtype."""
    return _bitwise("or", operator.or_, x, y)


def bitwise_xor(x: Any, y: Any, /) -> Any:
    """`x ^ y`, for bools or integers of one dtype."""
    return _bitwise("xor", operator.xor, x, y)


def bitwise_lshift(x: Any, y: Any, /) -> Any:
    """`x << y`."""
    return _binary("shl", operator.lshift, x, y, _INTEGERS)


def bitwise_rshift(x: Any, y: Any, /) -> Any:
    """`x >> y`. A signed integer keeps its sign."""
    return _binary("shr", operator.rshift, x, y, _INTEGERS)


def bitwise_not(x: Any, /) -> Any:
    """`~x`. For a bool it is `not`."""
    if is_constant(x):
        return (not x) if isinstance(x, bool) else _folded(operator.invert, x)
    require("bitwise_not", dtype_of(x), _BITS)
    return computed("not", x)


def _comparison(opcode: str, x: Any, y: Any) -> Any:
    if is_constant(x) and is_constant(y):
        return getattr(operator, opcode)(x, y)
    x, y = promoted(x, y)
    require("a comparison", x.dtype, _ANY)
    return Tile(computed(opcode, x, y)._value, bool_)


def less(x: Any, y: Any, /) -> Any:
    """`x < y`."""
    return _comparison("lt", x, y)


def less_equal(x: Any, y: Any, /) -> Any:
    """`x <= y`."""
    return _comparison("le", x, y)


def greater(x: Any, y: Any, /) -> Any:
    """`x > y`."""
    return _comparison("gt", x, y)


def greater_equal(x: Any, y: Any, /) -> Any:
    """`x >= y`."""
    return _comparison("ge", x, y)


def equal(x: Any, y: Any, /) -> Any:
    """`x == y`."""
    return _comparison("eq", x, y)


def not_equal(x: Any, y: Any, /) -> Any:
    """`x != y`."""
    return _comparison("ne", x, y)


def where(cond: Any, x: Any, y: Any, /) -> Tile:
    """`x` where `cond` is true, and `y` elsewhere. All three are broadcast together."""
    if is_constant(x) and is_constant(y):
        x = converted(x, max(dtype_of(x), dtype_of(y), key=lambda dtype: (dtype._category, dtype.bitwidth)))
    x, y = promoted(x, y)
    return Tile(tracer().select(converted(cond, bool_)._value, x._value, y._value), x.dtype)


def _signed(opcode: str, x: Any) -> Any:
    if is_constant(x):
        return getattr(operator, opcode)(x)
    x = converted(x, dtype_of(0)) if dtype_of(x) is bool_ else x
    require(opcode, x.dtype, _NUMBERS)
    return computed(opcode, x)


def negative(x: Any, /) -> Any:
    """`-x`."""
    return _signed("neg", x)


def abs(x: Any, /) -> Any:
    """The magnitude."""
    return x if isinstance(x, Tile) and x.dtype is bool_ else _signed("abs", x)


def _as_float(name: str, x: Any) -> Tile:
    tile = converted(x, dtype_of(x) if dtype_of(x)._category == Category.FLOAT else float32)
    require(name, tile.dtype, _NUMBERS)
    return tile


def _function(name: str, x: Any, *options: Any) -> Any:
    """Integers give float32."""
    if is_constant(x):
        return _folded(getattr(math, name, lambda number: number**-0.5), x)
    x = _as_float(name, x)
    attributes = float_options(x.dtype, *options) if options else {}
    if attributes.get("rounding") == "full":
        attributes = {}
    if attributes.get("rounding") and name == "exp":
        return computed("math", mul(x, math.log2(math.e)), function="exp2", rounding="approx")
    return computed("math", x, function=name, **attributes)


def exp(x: Any, /, *, rounding_mode: RoundingMode | None = None) -> Any:
    """e to the power x. float32 may be FULL or APPROX."""
    return _function("exp", x, rounding_mode, False, _LOOSE)


def exp2(x: Any, /, *, flush_to_zero: bool = False) -> Any:
    """2 to the power x. With `flush_to_zero` it is one instruction."""
    return _function("exp2", x, None, flush_to_zero)


def sqrt(x: Any, /, *, rounding_mode: RoundingMode | None = None, flush_to_zero: bool = False) -> Any:
    """The square root. Beside the options of `add`, float32 has APPROX."""
    return _function("sqrt", x, rounding_mode, flush_to_zero, (*IEEE, RoundingMode.APPROX))


def rsqrt(x: Any, /, *, flush_to_zero: bool = False) -> Any:
    """`1 / sqrt(x)` in one step."""
    return _function("rsqrt", x, None, flush_to_zero)


def tanh(x: Any, /, *, rounding_mode: RoundingMode | None = None) -> Any:
    """The hyperbolic tangent. float32 may be FULL or APPROX."""
    return _function("tanh", x, rounding_mode, False, _LOOSE)


def log(x: Any, /) -> Any:
    """The natural logarithm."""
    return _function("log", x)


def log2(x: Any, /) -> Any:
    """The logarithm to base 2."""
    return _function("log2", x)


def sin(x: Any, /) -> Any:
    """The sine, of radians."""
    return _function("sin", x)


def cos(x: Any, /) -> Any:
    """The cosine, of radians."""
    return _function("cos", x)


def tan(x: Any, /) -> Any:
    """The tangent, of radians."""
    return _function("tan", x)


def sinh(x: Any, /) -> Any:
    """The hyperbolic sine."""
    return _function("sinh", x)


def cosh(x: Any, /) -> Any:
    """The hyperbolic cosine."""
    return _function("cosh", x)


def floor(x: Any, /) -> Any:
    """The greatest whole number that is not above x. An integer stays as it is."""
    return _function("floor", x) if dtype_of(x)._category == Category.FLOAT else x


def ceil(x: Any, /) -> Any:
    """The least whole number that is not below x. An integer stays as it is."""
    return _function("ceil", x) if dtype_of(x)._category == Category.FLOAT else x


def isnan(x: Any, /) -> Any:
    """Whether a float is NaN."""
    if not is_constant(x):
        require("isnan", dtype_of(x), (Category.FLOAT,))
    return not_equal(x, x)
