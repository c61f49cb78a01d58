"""Copies between global and shared memory that go on while the thread does. For use inside kernels.

Each call starts a copy from the one thread that makes it. Both sides have the same dtype.
"""

from __future__ import annotations

from cuda.jit._language import faults, ir
from cuda.jit._language.conversion import constant_int, items
from cuda.jit._language.errors import Rejected
from cuda.jit._language.frontend import views
from cuda.jit._language.frontend.builder import Builder
from cuda.jit._language.registry import Intrinsic
from cuda.jit._language.types import INT64, NONE, Tuple, View
from cuda.jit.shared import _Barrier

__all__ = ["commit", "fence", "load", "load_tile", "start", "store", "store_tile", "wait", "wait_stores"]

_ZERO = ir.static(0)
_NO_BARRIER = ir.Apply(_Barrier(), "static_cast", (ir.Var(_Barrier(), "nullptr"),), (_Barrier(),))
_BAD_BULK = faults.plain(
    ValueError,
    "cannot copy {1} bytes to {0} in bulk: both sides must be contiguous and of one size, "
    "and their addresses and that size multiples of 16",
)


def _needs(builder: Builder, capability: int) -> None:
    builder.kernel.need(capability, "an asynchronous copy" if capability < 90 else "a bulk or tile copy")
    builder.kernel.include("copies")
    builder.kernel.threads_meet = True


def _sides(near: ir.Expr, far: ir.Expr, *, storing: bool) -> tuple[View, View]:
    """The types of the shared side and of the global side."""
    inner, outer = views.view_type(near), views.view_type(far)
    if inner.space != "shared" or outer.space != "global":
        direction = "from a shared array to an argument" if storing else "from an argument to a shared array"
        raise Rejected(f"this copies {direction}, and the target comes first")
    if (inner.item, inner.ndim) != (outer.item, outer.ndim) or not outer.aligned:
        raise Rejected(
            f"both sides need the same dtype and rank, and aligned items; got a {inner!r} and a {outer!r}"
        )
    if outer.access == "own" or (outer if storing else inner).access != "write":
        raise Rejected(
            "the target of a copy must be Mutable, and its source cannot be a whole Disjoint array"
        )
    return inner, outer


def _checked_barrier(barrier: ir.Expr) -> ir.Expr:
    if not isinstance(barrier.type, _Barrier):
        raise Rejected(f"expected a shared.barrier(), got {barrier.type!r}")
    return barrier


def _waiting(builder: Builder, function: str, pending: ir.Expr) -> ir.Expr:
    if not 0 <= (count := constant_int(pending, "the number of pending copies")) < 64:
        raise Rejected(f"pending must be from 0 to 63, not {count}")
    return builder.keep(ir.Apply(NONE, f"keel::copies::{function}", (), (count,)))


@Intrinsic
def start(builder: Builder, target: ir.Expr, source: ir.Expr) -> ir.Expr:
    """Starts to copy a short 1-D slice into shared memory, from sm_80: `cp.async`.

    Contiguous slices move 16 bytes at a time where they are aligned to that.
    """
    _needs(builder, 80)
    if _sides(target, source, storing=False)[0].ndim != 1:
        raise Rejected("copy.start() takes 1-D slices")
    describe = faults.plain(ValueError, "cannot copy {1} items to {0}")
    return builder.effect(NONE, "keel::copies::start", describe, target, source)


@Intrinsic
def commit(builder: Builder) -> ir.Expr:
    """Makes a group of the copies that this thread has begun with `start` since the last commit."""
    _needs(builder, 80)
    return builder.keep(ir.Apply(NONE, "keel::copies::commit", ()))


@Intrinsic
def wait(builder: Builder, pending: ir.Expr = _ZERO) -> ir.Expr:
    """Waits until at most the newest `pending` of this thread's groups are unfinished."""
    _needs(builder, 80)
    return _waiting(builder, "wait_groups", pending)


@Intrinsic
def load(builder: Builder, target: ir.Expr, source: ir.Expr, barrier: ir.Expr) -> ir.Expr:
    """Starts a bulk copy of contiguous items into shared memory, from sm_90.

    The barrier's phase does not end before it lands, so the thread must make this call before it arrives.
    """
    _needs(builder, 90)
    _sides(target, source, storing=False)
    return builder.effect(NONE, "keel::copies::bulk", _BAD_BULK, target, source, _checked_barrier(barrier))


@Intrinsic
def store(builder: Builder, target: ir.Expr, source: ir.Expr) -> ir.Expr:
    """Starts a bulk copy of contiguous items out of shared memory, from sm_90. See `fence`."""
    _needs(builder, 90)
    _sides(source, target, storing=True)
    builder.kernel.stores_in_bulk = True
    return builder.effect(NONE, "keel::copies::bulk", _BAD_BULK, target, source)


def _tile(
    builder: Builder, tile: ir.Expr, array: ir.Expr, origin: ir.Expr, barrier: ir.Expr, loads: bool
) -> ir.Expr:
    _needs(builder, 90)
    inner, outer = _sides(tile, array, storing=not loads)
    box, size = inner.extents, inner.item.size
    if outer.argument is None or box is None:
        raise Rejected("a tile copy is between a whole argument and a shared array of constant shape")
    if len(box) > 5 or max(box) > 256 or size not in (1, 2, 4, 8) or box[-1] * size % 16:
        raise Rejected(
            "a tile has at most 5 axes of at most 256 items of up to 8 bytes, in rows of a multiple of "
            f"16 bytes; this has shape {box} and items of {size} bytes"
        )
    at = items(origin) if type(origin.type) is Tuple else (origin,)
    if len(at) != len(box):
        raise Rejected(f"the origin of a {len(box)}-D tile needs {len(box)} indices")
    shown = ", ".join(f"{{{axis}}}" for axis in range(len(box)))
    rule = "its last index must be at a multiple of 16 bytes, a stored tile's indices cannot be negative"
    describe = faults.plain(
        ValueError, f"cannot copy a tile at ({shown}): {rule}, and it must be aligned to 128 bytes"
    )
    number = ir.Const(INT64, builder.kernel.tensor_map(outer.argument, box, is_stored=not loads))
    args = (number, tile, array, barrier, *map(views.position, at))
    return builder.effect(NONE, "keel::copies::tile", describe, *args, template=(loads,))


@Intrinsic
def load_tile(builder: Builder, tile: ir.Expr, array: ir.Expr, origin: ir.Expr, barrier: ir.Expr) -> ir.Expr:
    """Starts a TMA copy of the part of an argument that begins at `origin` and has the tile's shape.

    Items outside the array become zeros. The barrier is as for `load`. The launch makes the tensor map.
    """
    return _tile(builder, tile, array, origin, _checked_barrier(barrier), loads=True)


@Intrinsic
def store_tile(builder: Builder, array: ir.Expr, origin: ir.Expr, tile: ir.Expr) -> ir.Expr:
    """Starts a TMA copy of a tile into an argument. Items outside the array are dropped. See `fence`.

    The array's rows must be a multiple of 16 bytes long, since the hardware writes no less.
    """
    builder.kernel.stores_in_bulk = True
    return _tile(builder, tile, array, origin, _NO_BARRIER, loads=False)


@Intrinsic
def fence(builder: Builder) -> ir.Expr:
    """Lets bulk and tile copies see this thread's writes. Each writer calls it, and then `block.sync()`."""
    _needs(builder, 90)
    return builder.keep(ir.Apply(NONE, "keel::copies::fence", ()))


@Intrinsic
def wait_stores(builder: Builder, pending: ir.Expr = _ZERO) -> ir.Expr:
    """Waits until at most the newest `pending` of this thread's stores are unfinished."""
    _needs(builder, 90)
    return _waiting(builder, "wait_stores", pending)
