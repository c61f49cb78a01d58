"""Radix sort."""

from __future__ import annotations

import operator
from typing import Any

from cuda.compute._engine import tuning
from cuda.compute._engine.algorithm import OWN_STORAGE, Algorithm
from cuda.compute._engine.builder import Builder, Plan, divide_up, layout
from cuda.compute._engine.items import INT64, Items, zipped
from cuda.compute._engine.survey import survey
from cuda.compute._engine.tuning import Shape
from cuda.compute.algorithms import _sorting
from cuda.compute.algorithms._sorting import Column, DoubleBuffer, SortOrder
from cuda.compute.algorithms._transform import copier
from cuda.core.dispatch import Call, ScalarArgument, Sequence
from cuda.jit import embed
from cuda.jit.embed import Scalar

_RADIX = 256
_PORTION_LIMIT = 2**30 - 1  # What a look-back word can count.


def _passes(begin: int, end: int) -> int:
    return divide_up(end - begin, 8) or 1


class _Sorter:
    """The plan on either target. Passes alternate between two buffers, and the last writes the result."""

    def __init__(self, code: Builder, descending: bool, nan_last: bool) -> None:
        self.columns = self._columns(code)
        self.key = self.columns[0].source.type
        self.ranking = _sorting.ranking(code, "d_in_keys", self.key, descending, nan_last)
        bits = code.arguments.get("bits")
        members = bits.members if isinstance(bits, Sequence) else ()
        self.bit_words = [member.word for member in members if isinstance(member, ScalarArgument)]

    def _columns(self, code: Builder) -> list[Column]:
        return _sorting.columns(code, in_place=False, doubles=True)

    def bits(self, call: Call) -> tuple[int, int]:
        """An empty range moves to bit 0, so that no key is shifted by its whole width."""
        begin, end = map(call.word, self.bit_words) if self.bit_words else (0, 8 * self.key.size)
        return (0, 0) if begin == end else (begin, end)

    @staticmethod
    def address(call: Call, items: Items) -> int:
        return 0 if items.address_word is None else call.word(items.address_word)

    @staticmethod
    def pointer(code: Builder, column: Column, word: str) -> Items:
        return Items(f"Pointer<{code.name(column.source.type)}>{{{word}}}", column.source.type)


class _HostSorter(_Sorter):
    def __init__(self, code: Builder, descending: bool, nan_last: bool) -> None:
        super().__init__(code, descending, nan_last)
        words = [f"result{k}" for k in range(len(self.columns))]
        source = zipped(*(column.source for column in self.columns))
        target = zipped(
            *(
                self.pointer(code, c, w) if c.is_double else c.target
                for c, w in zip(self.columns, words, strict=True)
            )
        )
        expression = f"host::radix_sort<{self.ranking}>({source.text}, {target.text}, n, begin, end)"
        self.entry = code.host_function("run", "radix_sort", expression, ["begin", "end", *words])

    def launch(self, call: Call, n: int) -> None:
        bits = self.bits(call)
        results = [
            self.address(call, column.target if _passes(*bits) % 2 else column.source)
            for column in self.columns
        ]
        call.launch(self.entry, 1, n, *bits, *results)


class _GpuSorter(_Sorter):
    def __init__(self, code: Builder, descending: bool, nan_last: bool) -> None:
        super().__init__(code, descending, nan_last)
        self.clear = code.clear
        self._add_count(code)
        self._add_passes(code)
        self.copies = {
            k: copier(code, self.pointer(code, column, "result"), column.target, ["result"], name=f"copy{k}")
            for k, column in enumerate(self.columns)
            if column.target.address_word is None and column.target.uses
        }

    def _add_count(self, code: Builder) -> None:
        keys = self.columns[0].source
        shape = tuning.streaming("radix_count", keys.widest)
        copies = min(32 // self.key.size, 16)
        function = f"gpu::count_digits<{shape}, {self.ranking}, {copies}>"
        body = f"{function}({keys.text}, n, begin, bits, starts, finished)"
        extra, shared_bytes = ["begin", "bits", "starts", "finished"], 4 * _RADIX * self.key.size * copies
        self.count = code.kernel(
            "count", "radix_sort", body, extra, shape, shared_bytes=shared_bytes, overlapped=True
        )
        self.count_tile = shape.tile
        self.count_grid = code.target.multiprocessors * tuning.SETTINGS["radix_count"].grid

    def _add_passes(self, code: Builder) -> None:
        """One kernel between pointers, and another for the first pass if an input is not a pointer."""
        assert isinstance(self.key, Scalar)
        direct = len(self.columns) == 1 and not self.bit_words and self.key.kind in "iu"
        sizes = [column.source.type.size for column in self.columns]
        name = "radix_keys" if direct else "radix_pairs" if len(sizes) > 1 else "radix_floats"
        setting = tuning.setting_for(name, max(sizes))
        item_bytes = max(sizes) + (0 if direct else 2)  # See PassStorage.
        threads = setting.threads if item_bytes <= 32 else _RADIX
        fixed_bytes = 10 * _RADIX + threads // 32 * 4 * _RADIX + 32
        room = code.target.shared_bytes_per_block - 1024 - fixed_bytes
        held = max(*sizes, 4)
        rows = min(max(setting.thread_bytes // held, 1), room // (threads * item_bytes))
        if not rows:
            raise TypeError(
                f"d_in_values has items of {max(sizes)} bytes, which is too large: sort their indices"
            )
        shape = Shape(threads, 1, rows, setting.blocks if held <= 8 else 1, setting.ahead)
        self.warps, self.warp_items = threads // 32, 32 * rows
        self.multiprocessors = code.target.multiprocessors

        def add(name: str, sources: list[Items]) -> Any:
            targets = [self.pointer(code, column, f"to{k}") for k, column in enumerate(self.columns)]
            ends = self._ends([items.text for pair in zip(sources, targets, strict=True) for items in pair])
            extra = ["first", "tile", "shift", "mask", "starts", "next_starts", "status", "phase"]
            function = f"gpu::radix_pass<{shape}, {self.ranking}, {direct:d}, {setting.window}>"
            body = f"{function}({', '.join([*ends, 'n', *extra])})"
            extra += ["is_last", *(f"{side}{k}" for side in ("from", "to") for k in range(len(self.columns)))]
            shared_bytes = fixed_bytes + shape.tile * item_bytes
            return code.kernel(
                name, "radix_sort", body, extra, shape, shared_bytes=shared_bytes, overlapped=True
            )

        self.first_pass = self.later_pass = add(
            "pass", [self.pointer(code, c, f"from{k}") for k, c in enumerate(self.columns)]
        )
        if self._needs_first_pass():
            self.first_pass = add("first_pass", [column.source for column in self.columns])

    def _needs_first_pass(self) -> bool:
        return any(column.source.address_word is None for column in self.columns)

    def _ends(self, ends: list[str]) -> list[str]:
        """A pass's input and output of keys, and then of values."""
        return ends + ["Discard<Nothing>()"] * (4 - len(ends))

    def _tiling(self, n: int) -> tuple[int, int]:
        """The size of a tile, and a bound on their number that never falls as `n` grows.

        Some warps are left without keys, if that gives every multiprocessor an equal share.
        """
        warps = divide_up(min(n, _PORTION_LIMIT), self.warp_items) or 1
        tiles = divide_up(warps, self.warps * self.multiprocessors) * self.multiprocessors
        tiles = min(tiles, divide_up(warps, tuning.FEWEST_RADIX_WARPS))
        return divide_up(warps, tiles) * self.warp_items, tiles

    def _pieces(self, n: int, passes: int) -> list[int]:
        """The digits' starts, a counter, the look-back words, two rows of later starts, and spare buffers."""
        _, tiles = self._tiling(n)
        spares = []
        for column in self.columns:
            size = 0 if column.is_double else n * column.source.type.size
            spares += [size if column.target.address_word is None else 0, size if passes > 1 else 0]
        return layout(8 * _RADIX * self.key.size, 4, 4 * _RADIX * tiles, 2 * 8 * _RADIX, *spares)

    def scratch(self, call: Call, n: int) -> int:
        return self._pieces(n, _passes(*self.bits(call)))[-1]

    def launch(self, call: Call, n: int) -> None:
        if not n:
            return
        begin, end = self.bits(call)
        passes = _passes(begin, end)
        starts, finished, status, later_starts, *spares = (call.scratch + k for k in self._pieces(n, passes))
        sources, results, others = [], [], []
        for k, column in enumerate(self.columns):
            source, target = (
                self.address(call, column.source),
                self.address(call, column.target) or spares[2 * k],
            )
            other = source if column.is_double else spares[2 * k + 1]
            if column.is_double and passes % 2 == 0:
                target, other = other, target
            sources.append(source)
            results.append(target)
            others.append(other)

        self.clear(call, starts, later_starts - starts)
        grid = max(min(divide_up(n, self.count_tile), self.count_grid), divide_up(n, 2**31))
        call.launch(self.count, grid, n, begin, end - begin, starts, finished)
        tile, _ = self._tiling(n)
        portion = _PORTION_LIMIT // tile * tile
        for done in range(passes):
            entry = self.later_pass if done else self.first_pass
            targets = results if (passes - done) % 2 else others
            shift = begin + 8 * done
            digit = (shift, (1 << min(end - shift, 8)) - 1)
            row, phase = starts + 8 * _RADIX * done, done % 2 * 2
            for number, first in enumerate(range(0, n, portion)):
                if n > portion:  # Portions differ in size, so some words would miss a change of phase.
                    self.clear(call, status, later_starts - status)
                    phase = 0
                next_row = later_starts + 8 * _RADIX * (number % 2)
                grid = divide_up(min(n - first, portion), tile)
                words = (row, next_row, status, phase, done == passes - 1, *sources, *targets)
                call.launch(entry, grid, n, first, tile, *digit, *words)
                row = next_row
            sources = targets
        for k, copy in self.copies.items():
            copy(call, n, results[k])


class _GpuArgSorter(_GpuSorter):
    """Indices are made in the first pass, travel in 32 bits and widen in the last, which writes no keys."""

    def _columns(self, code: Builder) -> list[Column]:
        keys, index = code.input("the input", "num_items"), embed.type_of("uint32")
        indices = Column(Items("Pointer<u32>{}", index), code.output("out", INT64, "num_items"), False)
        return [Column(keys, Items("", keys.type), False), indices]

    def _needs_first_pass(self) -> bool:
        return self.columns[0].source.address_word is None

    def _ends(self, ends: list[str]) -> list[str]:
        keys = f"gpu::unless_last({ends[1]}, is_last)"
        return [ends[0], keys, "gpu::IndexReader{from1}", "gpu::IndexWriter{to1, is_last}"]


class RadixArgSort(Algorithm):
    """On a GPU, for up to 2^32 keys and a contiguous output of int64."""

    _name = "radix_argsort"
    _arguments = ("the input", "out")

    @staticmethod
    def _plan(code: Builder, descending: bool) -> Plan:
        sorter = _GpuArgSorter(code, descending, True)
        return Plan(sorter.launch, sorter.scratch)


class RadixSort(Algorithm):
    """Its options say whether the order is descending, and whether NaN is the largest key."""

    _name = "radix_sort"
    _arguments = ("d_in_keys", "d_out_keys", "d_in_values", "d_out_values", "bits")

    def __call__(
        self,
        *,
        temp_storage: Any,
        d_in_keys: Any,
        d_out_keys: Any,
        d_in_values: Any = None,
        d_out_values: Any = None,
        num_items: Any,
        begin_bit: int | None = None,
        end_bit: int | None = None,
        stream: Any = None,
    ) -> int:
        bits, passes = None, 0
        is_double = isinstance(d_in_keys, DoubleBuffer)
        if is_double or isinstance(d_in_values, DoubleBuffer) or begin_bit is not None or end_bit is not None:
            width = 8 * survey(d_in_keys._arrays()[0] if is_double else d_in_keys, "d_in_keys").type.size
            begin, end = operator.index(begin_bit or 0), operator.index(width if end_bit is None else end_bit)
            if not 0 <= begin <= end <= width:
                raise ValueError(
                    f"begin_bit and end_bit must lie in order from 0 to {width}, got {begin} and {end}"
                )
            bits, passes = None if end - begin == width else (begin, end), _passes(begin, end)
        values = (d_in_keys, d_out_keys, d_in_values, d_out_values, bits)
        size = _sorting.run(self, values, (num_items,), stream, temp_storage)
        if temp_storage is not None and passes % 2:
            _sorting.swap_buffers(d_in_keys, d_in_values)
        return size

    @staticmethod
    def _plan(code: Builder, descending: bool, nan_last: bool) -> Plan:
        if code.on_host:
            return Plan(_HostSorter(code, descending, nan_last).launch)
        sorter = _GpuSorter(code, descending, nan_last)
        return Plan(sorter.launch, sorter.scratch)


def radix_sort(
    *,
    d_in_keys: Any,
    d_out_keys: Any,
    d_in_values: Any = None,
    d_out_values: Any = None,
    num_items: Any,
    order: SortOrder,
    begin_bit: int | None = None,
    end_bit: int | None = None,
    stream: Any = None,
) -> None:
    """Sort real numbers stably, with their values if given, by the bits from `begin_bit` up to `end_bit`.

    -0.0 equals 0.0. A NaN sorts by its bits: after infinity, or with its sign set before minus infinity.
    An input may be a DoubleBuffer, and its output is then None.
    """
    RadixSort._shared(_sorting.is_descending(order), False)(
        temp_storage=OWN_STORAGE,
        d_in_keys=d_in_keys,
        d_out_keys=d_out_keys,
        d_in_values=d_in_values,
        d_out_values=d_out_values,
        num_items=num_items,
        begin_bit=begin_bit,
        end_bit=end_bit,
        stream=stream,
    )


def make_radix_sort(
    *,
    d_in_keys: Any,
    d_out_keys: Any,
    d_in_values: Any,
    d_out_values: Any,
    order: SortOrder,
    compute_capability: Any = None,
) -> RadixSort:
    """Build `radix_sort` for arguments of these types, in this order."""
    values = (d_in_keys, d_out_keys, d_in_values, d_out_values, None)
    return RadixSort(_sorting.is_descending(order), False)._prepare(values, compute_capability)
