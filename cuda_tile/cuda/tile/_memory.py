"""Loads, stores, gathers, scatters and atomics. What lies outside an array is never touched."""

from __future__ import annotations

from typing import Any

from cuda.jit.tile.embed import Value, accesses
from cuda.tile._arithmetic import require
from cuda.tile._arrays import Array, Slice, TiledView, check_hints, padding
from cuda.tile._dtypes import Category, bool_, named
from cuda.tile._errors import TileTypeError
from cuda.tile._modes import MemoryOrder, MemoryScope, PaddingMode
from cuda.tile._shapes import permute
from cuda.tile._tiles import (
    Tile,
    as_tuple,
    assigned,
    constant_axis,
    constant_shape,
    converted,
    dtype_of,
    integer,
    is_constant,
    member,
)
from cuda.tile._tracing import operation, tracer

_SCOPES = {
    MemoryScope.BLOCK: "block",
    MemoryScope.CLUSTER: "device",
    MemoryScope.DEVICE: "device",
    MemoryScope.SYS: "system",
}
_ATOMIC_ORDERS = tuple(order for order in MemoryOrder if order is not MemoryOrder.WEAK)


def _array(array: Any) -> Array:
    if not isinstance(array, Array):
        raise TileTypeError(f"expected an array, got {array!r}")
    return array


def _order(array: Array, order: Any) -> list[int]:
    axes = list(range(array.ndim))
    if isinstance(order, str):
        given = {"C": axes, "F": axes[::-1]}.get(order)
    else:
        given = [constant_axis(axis, array.ndim) for axis in as_tuple(order)]
    if given is None or sorted(given) != axes:
        raise TileTypeError(f'order must be "C", "F" or an order of the {array.ndim} axes, not {order!r}')
    return given


def _view(
    array: Any, index: Any, shape: Any, order: Any, mode: Any = PaddingMode.UNDETERMINED
) -> tuple[TiledView, Any, list[int]]:
    """The view and the index in the array's own order of axes, and for each of those the tile's axis."""
    axes, shape, index = _order(_array(array), order), constant_shape(shape), as_tuple(index)
    if len(shape) not in (0, len(axes)) or len(index) != len(axes):
        raise TileTypeError(
            f"{array!r} needs {len(axes)} indices and extents, "
            f"but is given {len(index)} and the shape {shape}"
        )
    back = [axes.index(axis) for axis in range(len(axes))]
    view = array.tiled_view(shape and tuple(shape[k] for k in back), padding_mode=mode)
    return view, tuple(index[k] for k in back), back


def _ordering(order: Any, scope: Any, allowed: tuple[MemoryOrder, ...]) -> dict[str, Any]:
    """Empty for a weak access."""
    member(scope, MemoryScope, "memory_scope")
    if member(order, MemoryOrder, "memory_order here", allowed) is MemoryOrder.WEAK:
        return {}
    return {
        "order": order.value,
        "scope": _SCOPES[member(scope, MemoryScope, f"the scope of {order.name}", tuple(_SCOPES))],
    }


@operation
def num_tiles(array: Array, /, axis: int, shape: Any, order: Any = "C") -> Any:
    """How many tiles of a shape cover an array along one of the tile's axes."""
    view, _, back = _view(array, (0,) * _array(array).ndim, shape, order)
    return view.num_tiles(back.index(constant_axis(axis, array.ndim)))


@operation
def load(
    array: Array,
    /,
    index: Any,
    shape: Any,
    *,
    order: Any = "C",
    padding_mode: PaddingMode = PaddingMode.UNDETERMINED,
    check_bounds: bool = True,
    latency: int | None = None,
    allow_tma: bool | None = None,
    memory_order: MemoryOrder = MemoryOrder.WEAK,
    memory_scope: MemoryScope = MemoryScope.NONE,
) -> Tile:
    """One tile of an array. `index` counts tiles, or items if the shape is `()`.

    `order` permutes the array's axes first. `check_bounds`, `latency` and `allow_tma` are hints, which are
    not needed.
    """
    view, index, back = _view(array, index, shape, order, padding_mode)
    if ordering := _ordering(
        memory_order, memory_scope, (MemoryOrder.WEAK, MemoryOrder.RELAXED, MemoryOrder.ACQUIRE)
    ):
        fill, positions = (
            padding(padding_mode, array.dtype)._value,
            [each._value for each in view._positions(index)],
        )
        tile = Tile(
            accesses.atomic(tracer(), "load", array._value, positions, None, fill, fill, **ordering),
            array.dtype,
        )
    else:
        tile = view.load(index, check_bounds=check_bounds, latency=latency, allow_tma=allow_tma)
    return permute(tile, tuple(back.index(axis) for axis in range(tile.ndim)))


@operation
def store(
    array: Array,
    /,
    index: Any,
    tile: Any,
    *,
    order: Any = "C",
    check_bounds: bool = True,
    latency: int | None = None,
    allow_tma: bool | None = None,
    memory_order: MemoryOrder = MemoryOrder.WEAK,
    memory_scope: MemoryScope = MemoryScope.NONE,
) -> None:
    """Writes a tile where `load` with the same index and order would read it."""
    tile = assigned(tile, _array(array).dtype, "the stored tile")
    tile = tile if array.ndim else tile.item()
    view, index, back = _view(array, index, tile.shape, order)
    tile = permute(tile, tuple(back[: tile.ndim]))
    if ordering := _ordering(
        memory_order, memory_scope, (MemoryOrder.WEAK, MemoryOrder.RELAXED, MemoryOrder.RELEASE)
    ):
        positions = [each._value for each in view._positions(index)]
        accesses.atomic(tracer(), "store", array._value, positions, None, tile._value, **ordering)
    else:
        view.store(index, tile, check_bounds=check_bounds, latency=latency, allow_tma=allow_tma)


def _indices(indices: Any) -> list[Value]:
    return [integer(each, "an index", is_scalar=False) for each in as_tuple(indices)]


def _mask(mask: Any) -> Value | None:
    if mask is not None and dtype_of(mask) is not bool_:
        raise TileTypeError(f"a mask must be of bool_, not {dtype_of(mask)}")
    return None if mask is None else converted(mask)._value


@operation
def gather(
    array: Array,
    indices: Any,
    /,
    *,
    mask: Any = None,
    padding_value: Any = 0,
    check_bounds: bool = True,
    latency: int | None = None,
) -> Tile:
    """The items at some indices: a number or a tile for each axis, broadcast together.

    Where `mask` is false, or an index is negative or beyond the array, the result is `padding_value`.
    """
    check_hints(check_bounds, latency)
    dtype = _array(array).dtype
    fill = (
        converted(0, dtype)
        if type(padding_value) is int and not padding_value
        else assigned(padding_value, dtype, "padding_value")
    )
    return Tile(accesses.gather(tracer(), array._value, _indices(indices), _mask(mask), fill._value), dtype)


@operation
def scatter(
    array: Array,
    indices: Any,
    value: Any,
    /,
    *,
    mask: Any = None,
    check_bounds: bool = True,
    latency: int | None = None,
) -> None:
    """Writes the items that `gather` with the same indices and mask would read."""
    check_hints(check_bounds, latency)
    stored = assigned(value, _array(array).dtype, "the stored value")
    accesses.scatter(tracer(), array._value, _indices(indices), _mask(mask), stored._value)


def _advanced(array: Array, indices: Any) -> tuple[Tile, ...]:
    b, given = tracer(), as_tuple(indices)
    sparse = [each for each in given if not isinstance(each, Slice)]
    if (
        len(given) != _array(array).ndim
        or len(given) < 2
        or len(sparse) != 1
        or getattr(sparse[0], "ndim", 0) != 1
    ):
        raise TileTypeError(
            f"{array!r} needs one 1-D tile of integers, and a Slice for each other axis; got {indices!r}"
        )
    found = []
    for axis, each in enumerate(given):
        if isinstance(each, Slice):
            (length,), start = constant_shape(each.length), integer(each.start, "a Slice's start")
            (along,) = accesses.positions(b, (length,), [start], (1,))
        else:
            along = integer(each, "an index", is_scalar=False)
        shape = tuple(along.shape[0] if k == axis else 1 for k in range(len(given)))
        found.append(Tile(b.reshape(along, shape), named(along.item.name)))
    return tuple(found)


@operation
def load_advanced_indexing(
    array: Array,
    indices: Any,
    /,
    *,
    padding_mode: PaddingMode = PaddingMode.UNDETERMINED,
    latency: int | None = None,
    allow_tma: bool | None = None,
) -> Tile:
    """Chosen slices of an array. One of `indices` is a 1-D tile of positions, and each other is a `Slice`."""
    check_hints(True, latency, allow_tma)
    return gather(array, _advanced(array, indices), padding_value=padding(padding_mode, array.dtype))


@operation
def store_advanced_indexing(
    array: Array, indices: Any, tile: Any, /, *, latency: int | None = None, allow_tma: bool | None = None
) -> None:
    """Writes a tile of just the shape that `load_advanced_indexing` would give."""
    check_hints(True, latency, allow_tma)
    positions = _advanced(array, indices)
    if converted(tile).shape != (shape := tuple(each.shape[axis] for axis, each in enumerate(positions))):
        raise TileTypeError(f"these indices cover the shape {shape}, but the tile is {tile!r}")
    scatter(array, positions, tile)


def _atomic(
    name: str, array: Array, indices: Any, values: tuple[Any, ...], check_bounds: Any, order: Any, scope: Any
) -> Tile:
    check_hints(check_bounds, None)
    dtype = _array(array).dtype
    if name in ("and", "or", "xor"):
        require(f"atomic_{name}", dtype, (Category.INTEGER,))
        if not is_constant(values[0]) and (update := dtype_of(values[0])) is not dtype:
            raise TileTypeError(f"atomic_{name} needs an update of the array's dtype, {dtype}, not {update}")
    given = (assigned(each, dtype, "the update")._value for each in values)
    ordering = _ordering(order, scope, _ATOMIC_ORDERS)
    return Tile(
        accesses.atomic(tracer(), name, array._value, _indices(indices), None, *given, **ordering), dtype
    )


@operation
def atomic_cas(
    array: Array,
    indices: Any,
    expected: Any,
    desired: Any,
    /,
    *,
    check_bounds: bool = True,
    memory_order: MemoryOrder = MemoryOrder.ACQ_REL,
    memory_scope: MemoryScope = MemoryScope.DEVICE,
) -> Tile:
    """Replaces each item that equals `expected`. Gives the earlier values, and `expected`
    outside the array.
    """
    return _atomic(
        "compare_exchange", array, indices, (desired, expected), check_bounds, memory_order, memory_scope
    )


def _updating(name: str, operation_name: str, effect: str) -> Any:
    def update(
        array: Array,
        indices: Any,
        update: Any,
        /,
        *,
        check_bounds: bool = True,
        memory_order: MemoryOrder = MemoryOrder.ACQ_REL,
        memory_scope: MemoryScope = MemoryScope.DEVICE,
    ) -> Tile:
        return _atomic(operation_name, array, indices, (update,), check_bounds, memory_order, memory_scope)

    update.__name__ = update.__qualname__ = f"atomic_{name}"
    update.__doc__ = f"{effect}, atomically, at indices as for `gather`. Gives the earlier values."
    return operation(update)


atomic_xchg = _updating("xchg", "exchange", "Replaces each item")
atomic_add = _updating("add", "add", "Adds to each item")
atomic_max = _updating("max", "max", "Keeps the greater of each item and its update")
atomic_min = _updating("min", "min", "Keeps the lesser of each item and its update")
atomic_and = _updating("and", "and", "ANDs each item")
atomic_or = _updating("or", "or", "ORs each item")
atomic_xor = _updating("xor", "xor", "XORs each item")
