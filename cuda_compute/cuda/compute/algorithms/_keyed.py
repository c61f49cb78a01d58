"""Algorithms that are one scan between two adaptors. See keyed.cuh."""

from __future__ import annotations

from typing import Any

from cuda.compute._engine.algorithm import Algorithm
from cuda.compute._engine.builder import NOTHING, Builder, Plan, layout
from cuda.compute._engine.items import BOOL, INT64, Items, summed_in
from cuda.compute.algorithms._scan import scanner
from cuda.compute.algorithms._segmented_reduce import segment_offsets
from cuda.compute.algorithms._transform import copier
from cuda.compute.iterators import ConstantIterator
from cuda.compute.op import OpKind
from cuda.core.dispatch import Call
from cuda.jit.embed import Tuple, Type


def _running_type(code: Builder, result: Type) -> Type:
    return summed_in(result) if getattr(code.arguments["op"], "key", None) is OpKind.PLUS else result


class _ReduceByKey(Algorithm):
    _name = "reduce_by_key"
    _arguments = ("d_in_keys", "d_in_values", "d_out_keys", "d_out_values", "d_num_runs_out", "op", "equal")

    @staticmethod
    def _plan(code: Builder) -> Plan:
        keys, values = code.input("d_in_keys", "num_items"), code.input("d_in_values", "num_items")
        total = _running_type(code, code.declared("d_out_values") or values.type)
        values = code.converted("d_in_values", values, total)
        keys_out, totals = code.output("d_out_keys", keys.type), code.output("d_out_values", total)
        count = code.output("d_num_runs_out", INT64, least=1)
        starts = f"run_starts({keys.text}, {code.operator('equal', [keys.type, keys.type], BOOL).text})"
        outputs = f"bounded({keys_out.text}, key_room), bounded({totals.text}, total_room), {count.text}"
        op = f"within_run({code.operator('op', [total, total], total).text})"
        arguments = (
            f"map(zip({starts}, {values.text}), ToRun()), run_writer({starts}, {outputs}, n), {op}, {NOTHING}"
        )
        widest, held = max(keys.widest, values.widest), Tuple((INT64, total)).size
        scan = scanner(code, True, arguments, widest, held, ["key_room", "total_room"])
        return scan._replace(
            launch=lambda call, n: scan.launch(call, n, keys_out.capacity(call), totals.capacity(call))
        )


class FilteredScan(Algorithm):
    """The inclusive scan of the items that a filter keeps, written with no holes."""

    _name = "filtered_scan"
    _arguments = ("d_in", "d_out", "d_num_selected_out", "op")

    @staticmethod
    def _plan(code: Builder) -> Plan:
        source = code.input("d_in", "num_items")
        total = _running_type(code, code.declared("d_out") or source.type)
        source = code.converted("d_in", source, total)
        target, count = (
            code.output("d_out", total, "num_items"),
            code.output("d_num_selected_out", INT64, least=1),
        )
        op = f"over_kept({code.operator('op', [total, total], total).text})"
        arguments = (
            f"map({source.text}, ToAmongKept()), kept_writer({target.text}, {count.text}, n), {op}, {NOTHING}"
        )
        return scanner(code, True, arguments, source.widest, Tuple((INT64, total, BOOL)).size)


class _SegmentedScan(Algorithm):
    _name = "segmented_scan"
    _arguments = ("d_in", "d_out", "start_offsets_in", "end_offsets_in", "op", "init_value")
    _counts = ("num_items", "num_segments")
    _by_value = ("init_value",)
    _counts_in_memory = False

    @staticmethod
    def _plan(code: Builder, inclusive: bool) -> Plan:
        if not (inclusive or code.given("init_value")):
            raise ValueError("An exclusive scan needs an init_value, which is each segment's first result")
        source = code.input("d_in", "num_items")
        init = code.initial("init_value", source.type, "d_out")
        total = init.type
        source = code.converted("d_in", source, total)
        target = code.output("d_out", total, "num_items", in_place=["d_in"] * inclusive)
        op = code.operator("op", [total, total], total).text
        reader = f"segment_reader<{inclusive:d}>({source.text}, {init.text}, {op}, Marks{{marks}})"
        arguments = f"{reader}, segment_writer({target.text}), within_segment({op}), {NOTHING}"
        scan = scanner(code, True, arguments, source.widest, Tuple((total, BOOL)).size, ["marks"])
        pairs = code.converted("start_offsets_in", segment_offsets(code), Tuple((INT64, INT64)))
        mark = copier(
            code, pairs, Items("MarkWriter{{marks}, size}", pairs.type), ["marks", "size"], name="mark"
        )
        clear = code.clear

        def pieces(call: Call, n: int) -> list[int]:
            return layout(scan.scratch(call, n), 4 * (n // 16 + 1))

        def launch(call: Call, n: int, segments: int) -> None:
            _, marks, end = pieces(call, n)
            clear(call, call.scratch + marks, end - marks)
            mark(call, segments, call.scratch + marks, n)
            scan.launch(call, n, call.scratch + marks)

        return Plan(launch, lambda call, n, segments: pieces(call, n)[-1])


def reduce_by_key_into(
    *,
    d_in_keys: Any,
    d_in_values: Any,
    d_out_keys: Any,
    d_out_values: Any,
    d_num_runs_out: Any,
    op: Any,
    num_items: Any,
    equal: Any = OpKind.EQUAL_TO,
    stream: Any = None,
) -> None:
    """For each run of equal keys, write its first key and the reduction of its values, in the output's type.

    Runs that the outputs have no room for are counted, and not written.
    """
    values = (d_in_keys, d_in_values, d_out_keys, d_out_values, d_num_runs_out, op, equal)
    _ReduceByKey._shared()._run(values, (num_items,), stream)


def run_length_encode_into(
    *,
    d_in: Any,
    d_out: Any,
    d_out_lengths: Any,
    d_num_runs_out: Any,
    num_items: Any,
    equal: Any = OpKind.EQUAL_TO,
    stream: Any = None,
) -> None:
    """For each run of equal items, write its first item and its length."""
    values = (d_in, ConstantIterator(1), d_out, d_out_lengths, d_num_runs_out, OpKind.PLUS, equal)
    _ReduceByKey._shared()._run(values, (num_items,), stream)


def segmented_scan_into(
    *,
    d_in: Any,
    d_out: Any,
    num_items: int,
    num_segments: int,
    start_offsets_in: Any,
    end_offsets_in: Any,
    op: Any,
    init_value: Any = None,
    inclusive: bool = True,
    stream: Any = None,
) -> None:
    """Scan each segment by itself. Segments must not overlap, and items between them are left alone."""
    values = (d_in, d_out, start_offsets_in, end_offsets_in, op, init_value)
    _SegmentedScan._shared(bool(inclusive))._run(values, (num_items, num_segments), stream)
