"""Segmented reduce."""

from __future__ import annotations

from typing import Any

from cuda.compute._engine import operators, tuning
from cuda.compute._engine.algorithm import Algorithm
from cuda.compute._engine.builder import GATE_KEY, Builder, Plan, divide_up
from cuda.compute._engine.items import UNBOUNDED, Items, zipped
from cuda.compute.iterators import ConstantIterator
from cuda.core.dispatch import Call, Entry

# As in segmented_reduce.cuh.
_PART_ITEMS, _BLOCK_BUDGET = 32768, 65536
_LIST_HEADER_BYTES, _SLOT_BYTES = 32, 16
_LIST_BYTES = 512 * 1024
_ONE_LAUNCH_ITEMS = 2**17  # One block reduces this many about as soon as a second launch would.


def segment_offsets(code: Builder) -> Items:
    """(start, end) pairs."""
    return zipped(*(code.integers(name, "num_segments") for name in ("start_offsets_in", "end_offsets_in")))


class _SegmentedReduce(Algorithm):
    _name = "segmented_reduce"
    _arguments = ("d_in", "d_out", "start_offsets_in", "end_offsets_in", "op", "h_init")
    _counts = ("num_segments", "max_segment_size")
    _by_value = ("h_init",)
    _counts_in_memory = False

    def __call__(
        self,
        *,
        temp_storage: Any,
        d_in: Any,
        d_out: Any,
        num_segments: int,
        start_offsets_in: Any,
        end_offsets_in: Any,
        op: Any,
        h_init: Any,
        max_segment_size: int | None = None,
        stream: Any = None,
    ) -> int:
        values = (d_in, d_out, start_offsets_in, end_offsets_in, op, h_init)
        return self._run(values, (num_segments, max_segment_size or 0), stream, temp_storage)

    @staticmethod
    def _plan(code: Builder) -> Plan:
        source = code.input("d_in", cache=tuning.SETTINGS["segmented_reduce"].loads)
        setting = tuning.setting_for("segmented_reduce", source.widest)
        init = code.initial("h_init", source.type, "d_out")
        total = init.type
        source = code.converted("d_in", source, total)
        target = code.output("d_out", total, "num_segments", cache=setting.stores)
        op = code.operator("op", [total, total], total)
        arguments = (
            f"{source.text}, {target.text}, {op.text}, {init.text}, {segment_offsets(code).text}, n, size"
        )
        commutes = operators.commutes(code.arguments["op"])
        if code.on_host:
            return code.host_plan(
                "reduce", f"host::segmented_reduce<{commutes:d}>({arguments})", ["hint"], size=source
            )

        shape = tuning.streaming("segmented_reduce", source.widest)
        shape = shape._replace(blocks=shape.blocks if total.size <= 8 else 1)
        slots = (_LIST_BYTES - _LIST_HEADER_BYTES) // (_SLOT_BYTES + total.size)
        tiers = tuning.SEGMENT_TIERS if commutes else tuning.ORDERED_SEGMENT_TIERS
        job = f"gpu::segmented_reduce<{shape}, {tiers}, {commutes:d}>({arguments}, {slots}, list, key)"

        def add(name: str, call: str, *words: str, blocks: int = shape.blocks) -> Entry:
            extra, own = ["size", "list", "key", *words], shape._replace(blocks=blocks)
            return code.kernel(name, "segmented_reduce", f"{job}.{call}", extra, own, overlapped=True)

        by_batch = "batch", "may_post"
        reduce_batch = reduce_medium = add("reduce_batch", "reduce_any_batch(batch, may_post)", *by_batch)
        if shape.blocks > tuning.MEDIUM_SEGMENT_BLOCKS:
            reduce_medium = add(
                "reduce_medium",
                "reduce_batch(batch, may_post)",
                *by_batch,
                blocks=tuning.MEDIUM_SEGMENT_BLOCKS,
            )
        staged = tuning.setting_for("staged_segments", source.widest)
        staging, blocks = (
            f"reduce_staged<{staged.thread_bytes}>(may_post)",
            staged.blocks if total.size <= 8 else 1,
        )
        reduce_staged = add("reduce_staged", staging, *by_batch, blocks=blocks)
        reduce_posted = add("reduce_posted", "reduce_posted()")
        resident = code.target.multiprocessors * setting.grid
        helpers = code.target.multiprocessors * tuning.POSTED_SEGMENT_BLOCKS

        def launch(call: Call, segments: int, hint: int) -> None:
            """The mean length only sizes the batches. Any mix of lengths is balanced whatever it is."""
            if not segments:
                return
            size = source.capacity(call)
            mean = (size + segments // 2) // segments if size < UNBOUNDED else hint or tiers.short + 1
            entry, batch = reduce_batch, 1 if mean > tiers.medium else shape.threads
            if tiers.direct < mean <= tiers.short:
                entry = reduce_staged
            elif tiers.short < mean <= tiers.medium:
                at_once = shape.threads // min(tuning.power_of_two_above(divide_up(mean, tiers.per_lane)), 32)
                rounds = min(setting.window // mean, segments // resident) // at_once
                entry, batch = reduce_medium, min(batch, max(rounds, 1) * at_once)
            words = (segments, size, call.scratch, GATE_KEY)
            may_post = size > _ONE_LAUNCH_ITEMS and (not hint or hint * batch > _BLOCK_BUDGET)
            call.launch(entry, divide_up(segments, batch), *words, batch, may_post)
            if may_post:
                call.launch(reduce_posted, min(helpers, size // _PART_ITEMS), *words)

        return Plan(launch, lambda call, segments, hint: _LIST_BYTES)


def segmented_reduce(
    *,
    d_in: Any,
    d_out: Any,
    num_segments: int,
    start_offsets_in: Any,
    end_offsets_in: Any,
    op: Any,
    h_init: Any,
    max_segment_size: int | None = None,
    stream: Any = None,
) -> None:
    """d_out[s] is the reduction of d_in[start_offsets_in[s]:end_offsets_in[s]], as `reduce_into` does it.

    Segments may overlap, be empty and come in any order. They are cut off at the input's ends.
    `max_segment_size` is never needed and never changes a result, but a small one saves a launch.
    """
    values = (d_in, d_out, start_offsets_in, end_offsets_in, op, h_init)
    _SegmentedReduce._shared()._run(values, (num_segments, max_segment_size or 0), stream)


def fill_with_initial(nothing: Any, out: Any, count: int, op: Any, init: Any, stream: Any) -> None:
    """The totals of `count` empty segments."""
    zeros = ConstantIterator(0)
    _SegmentedReduce._shared()._run((nothing, out, zeros, zeros, op, init), (count, 0), stream)


def make_segmented_reduce(
    *,
    d_in: Any,
    d_out: Any,
    start_offsets_in: Any,
    end_offsets_in: Any,
    op: Any,
    h_init: Any,
    compute_capability: Any = None,
) -> _SegmentedReduce:
    """Build `segmented_reduce` for arguments of these types."""
    return _SegmentedReduce()._prepare(
        (d_in, d_out, start_offsets_in, end_offsets_in, op, h_init), compute_capability
    )
