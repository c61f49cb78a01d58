"""Segmented sort."""

from __future__ import annotations

from typing import Any

from cuda.compute._engine import tuning
from cuda.compute._engine.algorithm import OWN_STORAGE, Algorithm
from cuda.compute._engine.builder import GATE_KEY, Builder, Plan, divide_up, layout
from cuda.compute._engine.items import Items
from cuda.compute.algorithms import _sorting
from cuda.compute.algorithms._segmented_reduce import segment_offsets
from cuda.compute.algorithms._sorting import SortOrder
from cuda.core.dispatch import Call

_LIST_HEADER_BYTES, _SLOT_BYTES = 32, 24  # As in segmented_sort.cuh.


class _SegmentedSort(Algorithm):
    _name = "segmented_sort"
    _arguments = (
        "d_in_keys",
        "d_out_keys",
        "d_in_values",
        "d_out_values",
        "start_offsets_in",
        "end_offsets_in",
    )
    _counts = ("num_items", "num_segments")
    _counts_in_memory = False

    def __call__(
        self,
        *,
        temp_storage: Any,
        d_in_keys: Any,
        d_out_keys: Any = None,
        d_in_values: Any = None,
        d_out_values: Any = None,
        num_items: int,
        num_segments: int,
        start_offsets_in: Any,
        end_offsets_in: Any,
        stream: Any = None,
    ) -> int:
        values = (d_in_keys, d_out_keys, d_in_values, d_out_values, start_offsets_in, end_offsets_in)
        size = _sorting.run(self, values, (num_items, num_segments), stream, temp_storage)
        if temp_storage is not None:
            _sorting.swap_buffers(d_in_keys, d_in_values)
        return size

    @staticmethod
    def _plan(code: Builder, descending: bool) -> Plan:
        columns = _sorting.columns(code, in_place=True, doubles=True)
        source = _sorting.together([column.source for column in columns])
        target = _sorting.together([column.target for column in columns]).text
        ranking = _sorting.ranking(code, "d_in_keys", columns[0].source.type, descending, False)
        less = f"{ranking}()" if code.on_host else f"RecodedLess<{descending:d}>()"
        less = f"by_key({less})" if len(columns) > 1 else less
        segments = f"{segment_offsets(code).text}, segments, n"
        if code.on_host:
            expression = f"host::segmented_sort({source.text}, {target}, {less}, {segments})"
            return code.host_plan("merge_sort", expression, ["segments"])

        shape = tuning.sorting("segmented_sort", source.type.size)
        spare_words = [f"spare{k}" for k in range(len(columns))]
        spare = _sorting.together(
            [
                c.source
                if c.is_double
                else Items(f"Pointer<{code.name(c.source.type)}>{{{word}}}", c.source.type)
                for c, word in zip(columns, spare_words, strict=True)
            ]
        ).text

        def add(name: str, arguments: str, shape: tuning.Shape, *words: str) -> Any:
            ends = f"recoded({source.text}), recoded({target})"
            body = f"gpu::{name}<{shape}>({ends}, {arguments}, list, slots, key)"
            extra = [*words, "list", "slots", "key", *spare_words]
            return code.kernel(name, "segmented_sort", body, extra, shape, overlapped=True)

        sort_short = add("sort_short_segments", f"{less}, {segments}, batch", shape, "segments", "batch")
        long_shape = shape._replace(blocks=tuning.SETTINGS["segmented_sort"].grid if shape.blocks > 1 else 1)
        sort_long = add("sort_long_segments", f"recoded({spare}), {less}", long_shape)
        tile = shape.tile
        resident = code.target.multiprocessors * tuning.SETTINGS["segmented_sort"].grid

        def pieces(n: int) -> list[int]:
            spares = (0 if column.is_double else n * column.source.type.size for column in columns)
            return layout(_LIST_HEADER_BYTES + _SLOT_BYTES * (2 * n // tile), *spares)

        def launch(call: Call, n: int, segments: int) -> None:
            if not (n and segments):
                return
            posted, *spares, _ = (call.scratch + offset for offset in pieces(n))
            words = (posted, 2 * n // tile, GATE_KEY, *spares)
            # A batch should fill a few tiles, and there should be enough batches to fill the GPU.
            batch = max(min(shape.threads, min(4 * tile, max(n // resident, tile // 2)) * segments // n), 1)
            call.launch(sort_short, divide_up(segments, batch), n, segments, batch, *words)
            if n > tile:
                call.launch(sort_long, min(2 * n // tile, resident), n, *words)

        return Plan(launch, lambda call, n, segments: pieces(n)[-1] if n > tile else 0)


def segmented_sort(
    *,
    d_in_keys: Any,
    d_out_keys: Any = None,
    d_in_values: Any = None,
    d_out_values: Any = None,
    num_items: int,
    num_segments: int,
    start_offsets_in: Any,
    end_offsets_in: Any,
    order: SortOrder,
    stream: Any = None,
) -> None:
    """Sort each segment stably, in the order of `radix_sort`. An input may be a DoubleBuffer or the output.

    Segments must not overlap. They are cut off at `num_items`, and items between them are left alone.
    """
    _SegmentedSort._shared(_sorting.is_descending(order))(
        temp_storage=OWN_STORAGE,
        d_in_keys=d_in_keys,
        d_out_keys=d_out_keys,
        d_in_values=d_in_values,
        d_out_values=d_out_values,
        num_items=num_items,
        num_segments=num_segments,
        start_offsets_in=start_offsets_in,
        end_offsets_in=end_offsets_in,
        stream=stream,
    )


def make_segmented_sort(
    *,
    d_in_keys: Any,
    d_out_keys: Any = None,
    d_in_values: Any = None,
    d_out_values: Any = None,
    start_offsets_in: Any,
    end_offsets_in: Any,
    order: SortOrder,
    compute_capability: Any = None,
) -> _SegmentedSort:
    """Build `segmented_sort` for arguments of these types, in this order."""
    values = (d_in_keys, d_out_keys, d_in_values, d_out_values, start_offsets_in, end_offsets_in)
    return _SegmentedSort(_sorting.is_descending(order))._prepare(values, compute_capability)
