"""Finds the loads that can go straight to shared memory, and how each would get there."""

from __future__ import annotations

import math
from typing import NamedTuple

from cuda.core.dispatch import Rows
from cuda.jit._simt.context import MOST_TENSOR_MAPS
from cuda.jit.tile._ir import accesses
from cuda.jit.tile._ir.affine import Affine, source_bits
from cuda.jit.tile._ir.core import LOOPS, Kernel, Op, Value
from cuda.jit.tile._ir.folding import is_zero
from cuda.jit.tile._ir.layout import WIDEST_ACCESS, Panels, Shape, bits, memory_order, permuted_bits
from cuda.jit.tile._ir.rewriting import parents_in, written_arrays
from cuda.jit.tile._ir.types import Shared, TensorMap

_MOST_BOX, _MOST_RANK, _LEAST_ROW_BYTES = 256, 5, 32


def in_panels(tile: Value, axis: int) -> Shared:
    """A tile as TMA lays it out, with rows along one of its axes."""
    places = permuted_bits(tile.shape, memory_order(len(tile.shape), axis))
    panels = Panels(tile.tile.count // tile.shape[axis], tile.shape[axis], tile.item.size)
    return Shared(tile.item, tile.shape, places, panels)


def tensor_map_for(kernel: Kernel, array: Value, box: Shape, *, is_stored: bool = False) -> TensorMap | None:
    memory = array.memory
    number, axis = memory.view.argument, memory.strides.contiguous
    if (
        number is None
        or axis is None
        or kernel.capability != 90
        or kernel.is_wide
        or not memory.strides.is_plain
    ):
        return None
    wanted = TensorMap(number, box, box[axis] * memory.item.size, axis, is_stored)
    has_room = len({*kernel.tensor_maps, wanted}) <= MOST_TENSOR_MAPS
    return wanted if has_room and len(box) <= _MOST_RANK and max(box) <= _MOST_BOX else None


class Staged(NamedTuple):
    """A load or a gather, and its tile in a stage."""

    load: Op
    stored: Shared
    axis: int  # Of the tile, along which its rows run.


class Stager:
    def __init__(self, kernel: Kernel) -> None:
        self._affine, self._written, self._parents = Affine(), written_arrays(kernel), parents_in(kernel)
        self._order = {op: position for position, op in enumerate(kernel.body.walk())}
        self._acquires = [
            op for op in kernel.ops("atomic") if op["order"] in ("acquire", "acq_rel", "seq_cst")
        ]

    def loops_around(self, op: Op) -> list[Op]:
        found = []
        while op in self._parents:
            op = self._parents[op]
            found += [op] * (op.name in LOOPS and not op["is_persistent"])
        return found

    def can_run_early(self, op: Op) -> bool:
        """Whether a read gives the same at any earlier time."""
        loops = set(self.loops_around(op))
        return not accesses.array_of(op).memory.roots & self._written and not any(
            self._order[each] < self._order[op] or loops & set(self.loops_around(each))
            for each in self._acquires
        )

    def staged(self, load: Op) -> Staged | str:
        """Or else why it cannot be, and the remedy."""
        if load.name not in ("load", "gather"):
            return ""
        array, size = load.operands[0], load.result.item.size
        if not self.can_run_early(load):
            return "the kernel also writes its array, or waits for other blocks first"
        if not is_zero(load.operands[1 if load.name == "load" else 2]):
            return "its fill is not zero"
        axis = array.memory.strides.contiguous
        if axis is None or not array.memory.view.aligned:
            return "its array is not contiguous along any axis; make it so"
        if load.name == "load" and accesses.rows_of(load) < Rows.START_ALIGNED:
            return "its rows do not start at multiples of 16 bytes; pad them"
        if load.name == "gather":
            run = self._affine.run_of(array, accesses.indices_of(load))
            if not run or size << len(run.bits) < WIDEST_ACCESS:
                return (
                    "its indices along the contiguous axis are not consecutive; use an offset plus arange()"
                )
            axis = run.axis
        if load.result.shape[axis] * size < _LEAST_ROW_BYTES:
            return f"its tile has under {_LEAST_ROW_BYTES} bytes along the array's contiguous axis"
        return Staged(load, in_panels(load.result, axis), axis)

    def operand(self, dot: Op, side: int) -> tuple[Staged, Shared] | str:
        """The load behind a product's operand, and the operand as a view of that load's tile."""
        value = operand = dot.operands[side]
        names = {bit: bit for bit in bits(1, math.prod(operand.shape))}
        while value.op.name in ("reshape", "permute"):
            earlier = source_bits(value.op)
            names, value = {bit: earlier[name] for bit, name in names.items()}, value.op.operands[0]
        if isinstance(staged := self.staged(value.op), str):
            return staged
        places = {bit: staged.stored.places[name] for bit, name in names.items()}
        view = Shared(operand.item, operand.shape, places, staged.stored.panels)
        if view != in_panels(operand, 0 if view.is_transposed else 1):
            return "its tile is reshaped across its rows"
        if view.is_transposed != bool(side) and not dot["instruction"].transposes:
            return "8-bit operands must be contiguous along the summed axis; store this one transposed"
        return staged, view
