"""Numba's names for use inside kernels, over those of cuda.jit."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from cuda.jit import atomic as keel_atomic
from cuda.jit import block, warp
from cuda.jit import grid as keel_grid
from cuda.jit import local as keel_local
from cuda.jit import shared as keel_shared
from cuda.jit._language import arithmetic, faults, ir
from cuda.jit._language.conversion import constant_int, convert, make_tuple, number, retype, truth
from cuda.jit._language.errors import Rejected
from cuda.jit._language.frontend import views
from cuda.jit._language.frontend.builder import Builder, Template
from cuda.jit._language.intrinsics import mathematics
from cuda.jit._language.registry import Intrinsic, Lowering, reading
from cuda.jit._language.types import BOOL, INT, INT64, NONE, SCALARS, UINT64, Scalar, Tuple, Type
from cuda.jit._simt import groups
from cuda.jit.numba._missing import Names

_MASK = SCALARS["uint32"]
_ALL_LANES, _ZERO = ir.static(2**32 - 1), ir.static(0)


def _named(name: str, lowering: Lowering, kind: Callable[[Lowering], Intrinsic] = Intrinsic) -> Intrinsic:
    own = functools.partial(lowering)
    vars(own).update(__name__=name, __module__=__name__, __doc__=f"Numba's cuda.{name}.")
    return kind(own)


def _coordinates(name: str, along: Callable[[Builder, int], ir.Expr]) -> Names:
    axes = {
        letter: _named(f"{name}.{letter}", functools.partial(along, axis=axis), reading)  # type: ignore[call-arg]
        for axis, letter in enumerate("xyz")
    }
    return Names(name, **axes)


def _threads(builder: Builder, axis: int) -> ir.Expr:
    return ir.static(builder.kernel.block[axis])


def _blocks(builder: Builder, axis: int) -> ir.Expr:
    return groups.coordinate(builder, "grid_extent", axis)


threadIdx = _coordinates(
    "threadIdx", lambda builder, axis: groups.coordinate(builder, "thread_position", axis)
)
blockIdx = _coordinates("blockIdx", lambda builder, axis: groups.coordinate(builder, "block_position", axis))
blockDim, gridDim = _coordinates("blockDim", _threads), _coordinates("gridDim", _blocks)
laneid, warpsize = warp.lane, 32


def _per_axis(ndim: ir.Expr, along: Callable[[int], ir.Expr]) -> ir.Expr:
    if (count := constant_int(ndim, "the number of axes")) not in (1, 2, 3):
        raise Rejected(f"a grid has 1, 2 or 3 axes, not {count}")
    return along(0) if count == 1 else make_tuple(tuple(map(along, range(count))))


@Intrinsic
def grid(builder: Builder, ndim: ir.Expr) -> ir.Expr:
    """The thread's place in the whole grid: x, (x, y) or (x, y, z)."""
    return _per_axis(ndim, lambda axis: groups.coordinate(builder, "global_position", axis, False))


@Intrinsic
def gridsize(builder: Builder, ndim: ir.Expr) -> ir.Expr:
    """The threads of the whole grid along each axis."""
    return _per_axis(
        ndim, lambda k: arithmetic.binary(operator.mul, _blocks(builder, k), _threads(builder, k))
    )


# Memory


def _shared_array(builder: Builder, shape: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    is_dynamic = type(shape.type) is not Tuple and constant_int(shape, "the shape of a shared array") == 0
    return (
        keel_shared.dynamic.lowering(builder, dtype)
        if is_dynamic
        else keel_shared.empty.lowering(builder, shape, dtype)
    )


def _constant_array(builder: Builder, array: ir.Expr) -> ir.Expr:
    type_ = views.view_type(array)
    return retype(array, type_.derived(access="read", frozen=True, argument=type_.argument))


shared = Names("shared", array=_named("shared.array", _shared_array))
local = Names("local", array=_named("local.array", keel_local.zeros.lowering))
const = Names("const", array_like=_named("const.array_like", _constant_array))


def _atomic(operation: str, builder: Builder, array: ir.Expr, index: ir.Expr, value: ir.Expr, /) -> ir.Expr:
    return keel_atomic._apply(
        builder, operation, array, index, value, scope=ir.static("device"), order=ir.static("relaxed")
    )


def _extreme(
    of_integers: str, of_floats: str, builder: Builder, array: ir.Expr, index: ir.Expr, value: ir.Expr, /
) -> ir.Expr:
    """An item that is NaN stays so."""
    item = views.view_type(array).item
    is_float = isinstance(item, Scalar) and item.kind == "f"
    return _atomic(of_floats if is_float else of_integers, builder, array, index, value)


def _compare_and_swap(builder: Builder, array: ir.Expr, old: ir.Expr, value: ir.Expr, /) -> ir.Expr:
    return keel_atomic.compare_exchange.lowering(builder, array, _ZERO, old, value)


atomic = Names(
    "atomic",
    **{name: getattr(keel_atomic, name) for name in ("add", "sub", "and_", "or_", "xor")},
    min=_named("atomic.min", functools.partial(_extreme, "MIN", "IF_LESS")),
    max=_named("atomic.max", functools.partial(_extreme, "MAX", "IF_GREATER")),
    nanmin=keel_atomic.min,
    nanmax=keel_atomic.max,
    exch=keel_atomic.exchange,
    cas=keel_atomic.compare_exchange,
    compare_and_swap=_named("atomic.compare_and_swap", _compare_and_swap),
    inc=_named("atomic.inc", functools.partial(_atomic, "INCREMENT")),
    dec=_named("atomic.dec", functools.partial(_atomic, "DECREMENT")),
)


def _fence(name: str, scope: str) -> Intrinsic:
    return _named(name, lambda builder: keel_atomic.fence.lowering(builder, scope=ir.static(scope)))


threadfence = _fence("threadfence", "device")
threadfence_block = _fence("threadfence_block", "block")
threadfence_system = _fence("threadfence_system", "system")

# Barriers and warps

syncthreads = block.sync
syncthreads_and = _named(
    "syncthreads_and", lambda builder, test: convert(block.all.lowering(builder, test), INT)
)
syncthreads_or = _named(
    "syncthreads_or", lambda builder, test: convert(block.any.lowering(builder, test), INT)
)
_WHOLE_GRID = Names("cg.this_grid()", sync=keel_grid.sync)
cg = Names("cg", this_grid=_named("cg.this_grid", lambda builder: ir.static(_WHOLE_GRID)))


def _together(
    builder: Builder,
    result: Type,
    function: str,
    *args: ir.Expr,
    template: Template = (),
    group: str = "warp's mask",
) -> ir.Expr:
    builder.kernel.include("lanes")
    builder.kernel.threads_meet = True
    builder.program.meetings += 1
    return builder.effect(result, f"keel::lanes::{function}", faults.stalled(group), *args, template=template)


def _mask(mask: ir.Expr) -> ir.Expr:
    number(mask, "iu")
    return convert(mask, _MASK)


def _one_word(value: ir.Expr) -> ir.Expr:
    return convert(value, number(value, "biuf").strong)


@Intrinsic
def syncthreads_count(builder: Builder, predicate: ir.Expr) -> ir.Expr:
    """A barrier that counts the threads in which the predicate holds."""
    return _together(builder, INT, "count_in_block", convert(truth(predicate), BOOL), group="block")


@Intrinsic
def syncwarp(builder: Builder, mask: ir.Expr = _ALL_LANES) -> ir.Expr:
    """Waits for the lanes of the mask."""
    return _together(builder, NONE, "sync", _mask(mask))


@Intrinsic
def activemask(builder: Builder) -> ir.Expr:
    """The lanes that happen to be here together."""
    return _together(builder, _MASK, "active")


@Intrinsic
def lanemask_lt(builder: Builder) -> ir.Expr:
    """The lanes below this one."""
    own = arithmetic.binary(operator.lshift, ir.static(1), warp.lane.lowering(builder))
    return convert(arithmetic.binary(operator.sub, own, ir.static(1)), _MASK)


@Intrinsic
def ballot_sync(builder: Builder, mask: ir.Expr, predicate: ir.Expr) -> ir.Expr:
    """The lanes of the mask in which the predicate holds."""
    return _together(builder, _MASK, "ballot", _mask(mask), convert(truth(predicate), BOOL))


@Intrinsic
def any_sync(builder: Builder, mask: ir.Expr, predicate: ir.Expr) -> ir.Expr:
    """Whether the predicate holds in any lane of the mask."""
    return truth(ballot_sync.lowering(builder, mask, predicate))


@Intrinsic
def all_sync(builder: Builder, mask: ir.Expr, predicate: ir.Expr) -> ir.Expr:
    """Whether it holds in all of them."""
    return arithmetic.unary(
        operator.not_, any_sync.lowering(builder, mask, arithmetic.unary(operator.not_, predicate))
    )


@Intrinsic
def eq_sync(builder: Builder, mask: ir.Expr, predicate: ir.Expr) -> ir.Expr:
    """Whether it holds in all of them or in none."""
    return arithmetic.compare(
        operator.eq, *(vote.lowering(builder, mask, predicate) for vote in (any_sync, all_sync))
    )


@Intrinsic
def match_any_sync(builder: Builder, mask: ir.Expr, value: ir.Expr) -> ir.Expr:
    """The lanes of the mask that have the same value as this one."""
    return _together(builder, _MASK, "matching", _mask(mask), _one_word(value))


@Intrinsic
def match_all_sync(builder: Builder, mask: ir.Expr, value: ir.Expr) -> ir.Expr:
    """(the running lanes of the mask, True) if they all have the same value, and otherwise (0, False)."""
    alike = match_any_sync.lowering(builder, mask, value)
    agree = builder.keep(
        arithmetic.compare(operator.eq, alike, ballot_sync.lowering(builder, mask, ir.static(True)))
    )
    return make_tuple((arithmetic.select(agree, alike, convert(_ZERO, _MASK)), agree))


def _shuffle(kind: str, builder: Builder, mask: ir.Expr, value: ir.Expr, lanes: ir.Expr, /) -> ir.Expr:
    number(lanes, "biu")
    args = _mask(mask), _one_word(value), convert(lanes, INT64)
    return _together(builder, args[1].type, "shuffle", *args, template=(f"keel::groups::{kind}",))


shfl_sync = _named("shfl_sync", functools.partial(_shuffle, "FROM"))
shfl_up_sync = _named("shfl_up_sync", functools.partial(_shuffle, "UP"))
shfl_down_sync = _named("shfl_down_sync", functools.partial(_shuffle, "DOWN"))
shfl_xor_sync = _named("shfl_xor_sync", functools.partial(_shuffle, "XOR"))


@Intrinsic
def nanosleep(builder: Builder, nanoseconds: ir.Expr) -> ir.Expr:
    """Pauses the thread for about so long."""
    builder.kernel.include("groups")
    builder.kernel.threads_meet = True
    return builder.keep(ir.Apply(NONE, "keel::pause", (_mask(nanoseconds),)))


# Numbers


def _bits(value: ir.Expr) -> tuple[ir.Expr, Scalar]:
    """An integer's own bits, with zeros above them, and its type."""
    type_ = number(value, "iu").strong
    return convert(convert(value, SCALARS[f"uint{8 * type_.size}"]), UINT64), type_


def _length(bits: ir.Expr) -> ir.Expr:
    return ir.Apply(INT, "keel::py::bit_length", (bits,))


@Intrinsic
def popc(builder: Builder, x: ir.Expr) -> ir.Expr:
    """The number of bits that are set."""
    return ir.Apply(INT, "keel::py::bit_count", (_bits(x)[0],))


@Intrinsic
def clz(builder: Builder, x: ir.Expr) -> ir.Expr:
    """The number of leading zeros."""
    bits, type_ = _bits(x)
    return arithmetic.binary(operator.sub, ir.static(8 * type_.size), _length(bits))


@Intrinsic
def ffs(builder: Builder, x: ir.Expr) -> ir.Expr:
    """The place of the lowest bit that is set, counted from 1, or 0."""
    bits = builder.keep(_bits(x)[0])
    return _length(arithmetic.binary(operator.and_, bits, arithmetic.unary(operator.neg, bits)))


@Intrinsic
def brev(builder: Builder, x: ir.Expr) -> ir.Expr:
    """The bits in reverse order."""
    builder.kernel.include("lanes")
    bits, type_ = _bits(x)
    whole = ir.Apply(UINT64, "keel::lanes::reversed_bits", (bits,))
    return convert(arithmetic.binary(operator.rshift, whole, ir.static(64 - 8 * type_.size)), type_)


fma = _named("fma", lambda builder, a, b, c: mathematics.c_function("fma", builder, a, b, c))
cbrt = _named("cbrt", lambda builder, a: mathematics.c_function("cbrt", builder, a))
selp = _named("selp", lambda builder, test, a, b: arithmetic.select(truth(test), a, b))


def _in_type(name: str, type_: Scalar, builder: Builder, *args: ir.Expr) -> ir.Expr:
    if len(args) != (arity := _LIBDEVICE[name]):
        raise Rejected(f"{name}() takes {arity} argument(s)")
    converted = [convert(arg, type_) for arg in args]
    if name == "rsqrt":
        return mathematics.rsqrt.lowering(builder, *converted)
    return mathematics.c_function(name, builder, *converted)


_LIBDEVICE = dict.fromkeys(
    (*mathematics._UNARY, "ceil", "floor", "log", "rint", "round", "rsqrt", "tgamma", "trunc"), 1
)
_LIBDEVICE |= dict.fromkeys(
    (*mathematics._BINARY, "fdim", "fmax", "fmin", "fmod", "hypot", "remainder"), 2
) | {"fma": 3}
libdevice = Names(
    "libdevice",
    **{
        name + suffix: _named(f"libdevice.{name}{suffix}", functools.partial(_in_type, name, SCALARS[type_]))
        for name in _LIBDEVICE
        for suffix, type_ in (("", "float64"), ("f", "float32"))
    },
)

__all__ = [
    *(
        "activemask",
        "all_sync",
        "any_sync",
        "atomic",
        "ballot_sync",
        "blockDim",
        "blockIdx",
        "brev",
        "cbrt",
        "cg",
    ),
    *(
        "clz",
        "const",
        "eq_sync",
        "ffs",
        "fma",
        "grid",
        "gridDim",
        "gridsize",
        "laneid",
        "lanemask_lt",
        "libdevice",
    ),
    *("local", "match_all_sync", "match_any_sync", "nanosleep", "popc", "selp", "shared", "shfl_down_sync"),
    *("shfl_sync", "shfl_up_sync", "shfl_xor_sync", "syncthreads", "syncthreads_and", "syncthreads_count"),
    *(
        "syncthreads_or",
        "syncwarp",
        "threadIdx",
        "threadfence",
        "threadfence_block",
        "threadfence_system",
        "warpsize",
    ),
]
