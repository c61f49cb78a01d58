"""Merge sort, and the merge of two sorted inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cuda.compute._engine import tuning
from cuda.compute._engine.algorithm import Algorithm
from cuda.compute._engine.builder import Builder, Plan, divide_up, layout
from cuda.compute.algorithms import _sorting
from cuda.compute.op import OpKind
from cuda.core.dispatch import Call, Group

_LARGE = 2**25  # From here, a pass through memory costs more than the larger tiles that save one.
_OWN_PATHS_TILES = 1024  # Up to here, a block finds its own merge path sooner than another launch would.


class MergeSorter:
    """The kernels of a merge sort on a GPU. The arguments are C++, which may use the `extra` words."""

    def __init__(
        self,
        code: Builder,
        source: str,
        target: str,
        less: str,
        item: tuple[str, int],
        *,
        count: str = "n",
        extra: Sequence[str] = (),
    ) -> None:
        """`item` is the items' C++ type and their size."""
        type_name, self._item_bytes = item
        shape, room = tuning.sorting("merge", self._item_bytes), code.target.shared_bytes_per_block - 4096
        blocks = [
            tuning.sorting("block_sort", self._item_bytes),
            tuning.sorting("block_sort_large", self._item_bytes, room),
        ]
        blocks = [
            block
            for block in blocks[: 1 + (self._item_bytes <= 4)]
            if block.rows == shape.rows and not block.threads % shape.threads
        ]
        self._shape = shape
        spare, extra = f"Pointer<{type_name}>{{spare}}", ["spare", *extra]

        def add(
            name: str, call: str, words: list[str], launch_shape: tuning.Shape = shape, shared_bytes: int = 0
        ) -> Any:
            return code.kernel(
                name,
                "merge_sort",
                f"gpu::{call}",
                [*words, *extra],
                launch_shape,
                shared_bytes=shared_bytes,
                overlapped=True,
            )

        self._sort_tiles = []  # Each tile's size and kernel.
        for k, block in enumerate(blocks or [shape]):
            call = f"sort_tiles<{block}>({source}, {target}, {spare}, {less}, {count}, into_spare)"
            tile_bytes = (block.tile + block.rows + block.threads // 32) * self._item_bytes  # See SortTile.
            self._sort_tiles.append(
                (block.tile, add(f"sort_tiles{k}", call, ["into_spare"], block, tile_bytes))
            )
        self._find_paths, self._merge_runs = [], []  # Into the output, and into the spare buffer.
        for side, (runs, merged) in enumerate([(spare, target), (target, spare)]):
            call = f"find_paths<{shape}>({runs}, {less}, {count}, run_tiles, paths)"
            self._find_paths.append(add(f"find_paths{side}", call, ["run_tiles", "paths"]))
            call = (
                f"merge_runs<{shape}>({runs}, {merged}, {less}, {count}, run_tiles, paths, use_paths, {side})"
            )
            self._merge_runs.append(add(f"merge_runs{side}", call, ["run_tiles", "paths", "use_paths"]))

    def _pieces(self, n: int) -> list[int]:
        return layout(n * self._item_bytes, 8 * (divide_up(n, self._shape.tile) + 1))

    def scratch(self, call: Call, n: int) -> int:
        return self._pieces(n)[-1] if n > self._sort_tiles[0][0] else 0

    def sort(self, call: Call, n: int, scratch: int, *words: int) -> None:
        if not n:
            return
        paths, words = scratch + self._pieces(n)[1], (scratch, *words)
        block_tile, sort_tiles = self._sort_tiles[-1 if n >= _LARGE else 0]
        runs, tiles = divide_up(n, block_tile), divide_up(n, self._shape.tile)
        passes, run_tiles = (runs - 1).bit_length(), block_tile // self._shape.tile
        use_paths = tiles > _OWN_PATHS_TILES
        call.launch(sort_tiles, runs, n, passes % 2, *words)
        for left in reversed(range(passes)):
            if use_paths:
                call.launch(
                    self._find_paths[left % 2],
                    divide_up(tiles, self._shape.threads),
                    n,
                    run_tiles,
                    paths,
                    *words,
                )
            call.launch(self._merge_runs[left % 2], tiles, n, run_tiles, paths, use_paths, *words)
            run_tiles *= 2


class _MergeSort(Algorithm):
    _name = "merge_sort"
    _arguments = ("d_in_keys", "d_in_values", "d_out_keys", "d_out_values", "op")

    def __call__(
        self,
        *,
        temp_storage: Any,
        d_in_keys: Any,
        d_in_values: Any = None,
        d_out_keys: Any,
        d_out_values: Any = None,
        num_items: Any,
        op: Any,
        stream: Any = None,
    ) -> int:
        return self._run(
            (d_in_keys, d_in_values, d_out_keys, d_out_values, op), (num_items,), stream, temp_storage
        )

    @staticmethod
    def _plan(code: Builder) -> Plan:
        columns = _sorting.columns(code, in_place=True, doubles=False)
        match code.arguments["op"]:
            case Group(key=("raw", *_)):
                columns[0] = _sorting.with_their_bytes(code, columns[0])
        source = _sorting.together([column.source for column in columns])
        target = _sorting.together([column.target for column in columns])
        less = code.order("op", *[columns[0].source.type] * 2).text
        less = f"by_key({less})" if len(columns) > 1 else less
        if code.on_host:
            return code.host_plan("merge_sort", f"host::merge_sort({source.text}, {target.text}, {less}, n)")
        sorter = MergeSorter(code, source.text, target.text, less, (code.name(source.type), source.type.size))
        return Plan(lambda call, n: sorter.sort(call, n, call.scratch), sorter.scratch)


class _Merge(Algorithm):
    _name = "merge"
    _arguments = (
        "d_in_keys1",
        "d_in_values1",
        "d_in_keys2",
        "d_in_values2",
        "d_out_keys",
        "d_out_values",
        "op",
    )
    _counts = ("num_items1", "num_items2")
    _counts_in_memory = False

    @classmethod
    def _plan(cls, code: Builder) -> Plan:
        has_values = any(code.given(name) for name in cls._arguments if "values" in name)
        columns = []
        for kind in ("keys", "values")[: 1 + has_values]:
            first, second = (code.input(f"d_in_{kind}{side}", f"num_items{side}") for side in (1, 2))
            if first.type != second.type:
                raise TypeError(f"d_in_{kind}2 holds {second.type!r}, but d_in_{kind}1 holds {first.type!r}")
            columns.append((first, second, code.output(f"d_out_{kind}", first.type, *cls._counts)))
        first, second, target = (_sorting.together(list(parts)) for parts in zip(*columns, strict=True))
        less = code.order("op", *[columns[0][0].type] * 2).text
        less = f"by_key({less})" if has_values else less
        inputs = f"merge_inputs({first.text}, n, {second.text}, other, {less})"
        if code.on_host:
            return code.host_plan("merge_sort", f"host::merge({inputs}, {target.text})", ["other"])
        shape = tuning.sorting("merge", first.type.size)
        entry = code.kernel(
            "merge", "merge_sort", f"gpu::merge<{shape}>({inputs}, {target.text})", ["other"], shape
        )
        return Plan(
            lambda call, n, other: call.launch(entry, divide_up(n + other, shape.tile) or 1, n, other)
        )


def merge_sort(
    *,
    d_in_keys: Any,
    d_in_values: Any = None,
    d_out_keys: Any,
    d_out_values: Any = None,
    num_items: Any,
    op: Any,
    stream: Any = None,
) -> None:
    """Sort keys of any type stably, with their values if given. `op(a, b)` says that a goes before b.

    The outputs may be the inputs.
    """
    _MergeSort._shared()._run((d_in_keys, d_in_values, d_out_keys, d_out_values, op), (num_items,), stream)


def make_merge_sort(
    *,
    d_in_keys: Any,
    d_in_values: Any = None,
    d_out_keys: Any,
    d_out_values: Any = None,
    op: Any,
    compute_capability: Any = None,
) -> _MergeSort:
    """Build `merge_sort` for arguments of these types."""
    return _MergeSort()._prepare((d_in_keys, d_in_values, d_out_keys, d_out_values, op), compute_capability)


def merge_into(
    *,
    d_in_keys1: Any,
    d_in_values1: Any = None,
    num_items1: int,
    d_in_keys2: Any,
    d_in_values2: Any = None,
    num_items2: int,
    d_out_keys: Any,
    d_out_values: Any = None,
    op: Any = OpKind.LESS,
    stream: Any = None,
) -> None:
    """Merge two inputs that are sorted by `op`. Among equal keys, those of the first input go first."""
    values = (d_in_keys1, d_in_values1, d_in_keys2, d_in_values2, d_out_keys, d_out_values, op)
    _Merge._shared()._run(values, (num_items1, num_items2), stream)
