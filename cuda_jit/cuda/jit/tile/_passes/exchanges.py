"""Spells out how items move between registers, lanes and warps: conversions, reductions and scans."""

from __future__ import annotations

from collections.abc import Sequence

from cuda.jit._language.types import BOOL, NONE
from cuda.jit.tile._ir.affine import source_bits
from cuda.jit.tile._ir.core import Kernel, Op, Value
from cuda.jit.tile._ir.layout import (
    LANE_BITS,
    SWIZZLE_SPAN,
    WIDEST_ACCESS,
    Bits,
    Layout,
    axis_bits,
    bits,
    broadcast_bits,
    exchange_addresses,
    inverse,
)
from cuda.jit.tile._ir.rewriting import Rewriter, pruned, users_in
from cuda.jit.tile._ir.types import UINT32, Shared, Tile
from cuda.jit.tile._targets import tuning

Tiles = Sequence[Value]


def lower_exchanges(kernel: Kernel) -> Kernel:
    return pruned(_Exchanger(kernel).run())


class _Exchanger(Rewriter):
    def __init__(self, source: Kernel) -> None:
        super().__init__(source)
        self._users = users_in(source.body.walk())

    def _pick(self, tile: Value, layout: Layout, first: int = 0) -> Value:
        """A register bit that the tile lacks repeats its items. One that is left out is zero, unless it is
        `first`.
        """
        return (
            tile
            if tile.layout == layout
            else self.value("pick", tile.tile.laid_out(layout), tile, first=first)
        )

    def _registers(self, tile: Value, registers: Bits, first: int = 0) -> Value:
        return self._pick(tile, Layout(registers, tile.layout.threads), first)

    def _moved_items(self, op: Op) -> Value:
        return self.value("pick", op.result.type, self.values[op.operands[0]], names=source_bits(op))

    on_reshape = on_broadcast = on_permute = _moved_items

    # Conversions

    def on_convert(self, op: Op) -> Value:
        return self._converted(self.values[op.operands[0]], op.result.layout)

    def _converted(self, tile: Value, layout: Layout) -> Value:
        """By renaming, by shuffles, or through shared memory."""
        pairs = enumerate(zip(tile.layout.threads, layout.threads, strict=True))
        changes = [(k, old, new) for k, (old, new) in pairs if old != new]
        if len(changes) > tuning.MOST_TRADES or not all(
            k < LANE_BITS and old in layout.registers and new in tile.layout.registers
            for k, old, new in changes
        ):
            return self._through_shared([tile], layout)[0]
        for k, old, new in changes:
            others, threads = tuple(bit for bit in tile.layout.registers if bit != new), tile.layout.threads
            traded = tile.tile.laid_out(Layout((*others, old), (*threads[:k], new, *threads[k + 1 :])))
            tile = self.value("trade", traded, self._registers(tile, (*others, new)), lane=1 << k)
        return self._pick(tile, layout)

    def _through_shared(self, tiles: Tiles, layout: Layout, flipped: int = 0) -> list[Value]:
        """Each thread reads the items whose number differs from its own by the bit `flipped`."""
        places = []
        for tile in tiles:
            addresses = exchange_addresses(tile.layout, layout, tile.item.size)
            scratch = self.value(
                "scratch", UINT32, bytes=tile.item.size << len(addresses) - 1, alignment=WIDEST_ACCESS
            )
            self.op("put", scratch, tile, address=addresses.__getitem__)
            places.append((scratch, addresses))
        return [
            self.value(
                "take",
                tile.tile.laid_out(layout),
                scratch,
                address=addresses.__getitem__,
                flip=addresses[flipped],
            )
            for tile, (scratch, addresses) in zip(tiles, places, strict=True)
        ]

    def on_share(self, op: Op) -> Value:
        stored = op.result.type
        assert isinstance(stored, Shared)
        scratch = self.value(
            "scratch", stored, bytes=stored.bytes, alignment=SWIZZLE_SPAN if stored.panels else WIDEST_ACCESS
        )
        self.op("put", scratch, self.values[op.operands[0]], address=stored.address)
        if op["for_wgmma"]:
            self.value("effect", NONE, function="tile::publish_to_hardware")
        return scratch

    def on_read(self, op: Op) -> Value:
        stored = op.operands[0].type
        assert isinstance(stored, Shared)
        return self.value("take", op.result.type, self.values[op.operands[0]], address=stored.address, flip=0)

    def on_atomic(self, op: Op) -> Value:
        """Of the threads that hold copies, only one has the result."""
        (old,) = self.copy(op, is_used=bool(self._users[op.result]))
        return (
            self._through_shared([old], old.layout)[0]
            if old.layout.copies and self._users[op.result]
            else old
        )

    # Reductions and scans

    def _combined(self, op: Op, first: Tiles, second: Tiles) -> list[Value]:
        """The region's operations on numbers, done on tiles."""
        shape, layout = first[0].shape, first[0].layout
        self.bind(op.body.arguments, [*first, *second])
        for each in op.body.ops[:-1]:
            operands = self.new(each.operands)
            results = self.copy(each, operands)
            if any(operand.is_tile for operand in operands):
                results[0].type = Tile(results[0].item, shape, layout)
            self.bind(each.results, results)
        results = self.new(op.body.ops[-1].operands)
        return [
            each if each.is_tile else self.value("splat", Tile(each.item, shape, layout), each)
            for each in results
        ]

    def _chosen(self, bit: int, set_: Tiles, clear: Tiles) -> list[Value]:
        test = self.value("has_bit", set_[0].tile.of(BOOL), bit=bit)
        return [self.value("select", a.type, test, a, b) for a, b in zip(set_, clear, strict=True)]

    def _without(self, tiles: Tiles, gone: int) -> list[Value]:
        """Once the threads that differ in a bit hold the same items."""
        threads = tuple(0 if bit == gone else bit for bit in tiles[0].layout.threads)
        return [self._pick(tile, Layout(tile.layout.registers, threads)) for tile in tiles]

    def _halves(self, tiles: Tiles, bit: int) -> tuple[list[Value], list[Value]]:
        rest = tuple(each for each in tiles[0].layout.registers if each != bit)
        return [self._registers(tile, rest) for tile in tiles], [
            self._registers(tile, rest, bit) for tile in tiles
        ]

    def _partners(self, tiles: Tiles, bit: int) -> list[Value]:
        """What the thread holds whose items differ in one bit."""
        if (position := tiles[0].layout.threads.index(bit)) >= LANE_BITS:
            return self._through_shared(tiles, tiles[0].layout, bit)
        return [self.value("shuffle", tile.type, tile, lane=1 << position) for tile in tiles]

    def _reduced(self, op: Op, tiles: Tiles, gone: set[int]) -> Tiles:
        """In registers, across lanes, and across all warps in one exchange."""
        for bit in [bit for bit in tiles[0].layout.registers if bit in gone]:
            tiles = self._combined(op, *self._halves(tiles, bit))
        for bit in [bit for bit in tiles[0].layout.threads[:LANE_BITS] if bit in gone]:
            others = self._partners(tiles, bit)
            if not op["commutes"]:
                tiles, others = self._chosen(bit, others, tiles), self._chosen(bit, tiles, others)
            tiles = self._without(self._combined(op, tiles, others), bit)
        layout = tiles[0].layout
        if warps := tuple(bit for bit in layout.threads if bit in gone):
            # Each warp can finish the whole result, or else a part of it, for one more exchange.
            is_dealt = layout.count * ((1 << len(warps)) - 2) > tuning.MOST_REPEATED_READS
            dealt = dict(zip(warps, layout.registers[::-1] if is_dealt else (), strict=False))
            kept = tuple(bit for bit in layout.registers if bit not in dealt.values())
            threads = tuple(dealt.get(bit, 0) if bit in gone else bit for bit in layout.threads)
            return self._reduced(op, self._through_shared(tiles, Layout(kept + warps, threads)), gone)
        return tiles

    def on_reduce(self, op: Op) -> list[Value]:
        names = broadcast_bits(op.results[0].shape, op.operands[0].shape)
        tiles = self._reduced(op, self.new(op.operands), set(bits(1, op.operands[0].tile.count)) - set(names))
        layout = tiles[0].layout.renamed(names)
        return [
            self._converted(
                self.value("pick", result.tile.laid_out(layout), tile, names=inverse(names)), result.layout
            )
            for tile, result in zip(tiles, op.results, strict=True)
        ]

    def on_scan(self, op: Op) -> Tiles:
        """Doubles the span bit by bit. Beside the prefixes within each span go the spans' totals."""
        prefixes = totals = self.new(op.operands)
        layout, step = prefixes[0].layout, -1 if op["reverse"] else 1
        for bit in axis_bits(prefixes[0].shape)[op["axis"]]:
            if bit in layout.registers:
                before, after = self._halves(totals, bit)[::step]
                totals = self._combined(op, before, after)
            else:
                before = self._partners(totals, bit)
                ordered = (self._chosen(bit, before, totals), self._chosen(bit, totals, before))[::step]
                totals = self._without(self._combined(op, *ordered), bit)
            extended = self._combined(op, [self._pick(each, layout) for each in before], prefixes)
            prefixes = self._chosen(bit, *(extended, prefixes)[::step])
        return prefixes
