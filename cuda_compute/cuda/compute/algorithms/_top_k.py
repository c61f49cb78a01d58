"""Top-k."""

from __future__ import annotations

import enum
import math
import numbers
from typing import Any

from cuda.compute._engine import tuning
from cuda.compute._engine.algorithm import OWN_STORAGE, Algorithm
from cuda.compute._engine.builder import GATE_KEY, Builder, Plan, divide_up, layout
from cuda.compute._engine.items import INT64
from cuda.compute._engine.tuning import Shape
from cuda.compute.algorithms import _sample_sort, _sorting
from cuda.compute.algorithms._merge_sort import MergeSorter
from cuda.compute.algorithms._sample_sort import SampleSorter
from cuda.compute.iterators import DiscardIterator
from cuda.core.dispatch import Call, Entry

_WHOLE = Shape(1024, 1, 1, 1)  # For the kernels in which one block makes a selection.
_STATE_BYTES = 64
_FINALISTS = 2048
_LARGEST_TILE = 256 * 64  # Of `list_best`.
_DISCARD = DiscardIterator()


def _samplers(n: int, k: int) -> int:
    """More samples let fewer items through, but one block must rank those near the cut-off."""
    if n <= 2**17:  # One block alone needs no gate.
        return 1
    return min(n >> 16, 256 if k > _FINALISTS else 128, max(n // (k + 1), 16))


def _capacity(n: int, k: int) -> int:
    """Room for all the items that can plausibly be listed. See `sample_cut_off` and `list_best`."""
    stretch = divide_up(n, _samplers(n, k) * _WHOLE.threads) or 1
    place = (k / stretch + 6 * math.sqrt(k / stretch) + 7) * 1.105
    return min(int((place + 6 * math.sqrt(place) + 20) * stretch) + _LARGEST_TILE, n)


class _Method(enum.Enum):
    """The winners come from a list of the items that pass a sampled cut-off, unless that would drop few."""

    PICK_FROM_LIST = enum.auto()
    SAMPLE_SORT_LIST = enum.auto()
    MERGE_SORT_LIST = enum.auto()
    SAMPLE_SORT_INPUT = enum.auto()


def _method(n: int | None, k: int) -> _Method:
    """`n` is None if only the device knows it."""
    if k <= _FINALISTS:
        return _Method.PICK_FROM_LIST
    if n is not None and n <= min(2**18 + 4 * k, _sample_sort.MOST_ITEMS):
        return _Method.SAMPLE_SORT_INPUT
    if n is not None and _capacity(n, k) <= _sample_sort.MOST_ITEMS:
        return _Method.SAMPLE_SORT_LIST
    return _Method.MERGE_SORT_LIST


class _TopK(Algorithm):
    _name = "top_k"
    _arguments = ("d_in", "d_out", "d_out_indices", "d_num_selected_out")
    _counts = ("num_items", "k")

    @staticmethod
    def _plan(code: Builder, *options: Any) -> Plan:
        return code.giving_positions(_TopK._select(code, *options), "d_out_indices", lambda n, k: n - 1)

    @staticmethod
    def _select(code: Builder, largest: bool, wide_indices: bool, method: _Method) -> Plan:
        setting = tuning.SETTINGS["top_k"]
        reads_once = method is not _Method.SAMPLE_SORT_INPUT
        source = code.input("d_in", "num_items", cache=setting.loads if reads_once else "normal")
        ranking = _sorting.ranking(code, "d_in", source.type, largest, True)
        outputs = (
            f"{code.output('d_out', source.type, 'k').text}, {code.output('d_out_indices', INT64, 'k').text}"
        )
        count = code.output("d_num_selected_out", INT64, least=1).text
        if code.on_host:
            return code.host_plan(
                "top_k", f"host::top_k<{ranking}>({source.text}, {outputs}, {count}, n, k)", ["k"]
            )

        code.unit.include("compute/gpu/top_k.cuh")
        ranked = f"Ranked<{ranking}::Bits, {'u64' if wide_indices else 'u32'}>"
        ranked_bytes = 16 if wide_indices or source.type.size == 8 else 8
        item, writer = (ranked, ranked_bytes), f"gpu::winner_writer({source.text}, {outputs})"
        if method is _Method.SAMPLE_SORT_INPUT:
            items = f"gpu::ranked_items<{ranked}, {ranking}>({source.text})"
            whole = SampleSorter(code, items, f"{writer}, {count}, k", item, extra=["k"])
            return Plan(
                lambda call, n, k: whole.sort(call, n, call.scratch, k),
                lambda call, n, k: whole.scratch(call, n),
            )

        shape = tuning.streaming("top_k", source.widest)
        state, listed = f"(gpu::TopKState<{ranked}>*)state", f"({ranked}*)list"
        words = ["k", "state", "list", "capacity", "key"]

        def add(name: str, parameters: str, arguments: str, shape: Shape) -> Entry:
            body = f"gpu::{name}<{parameters}>({arguments})"
            return code.kernel(name, "top_k", body, words, shape, overlapped=True)

        arguments = f"{source.text}, n, k, {state}, {listed}, key"
        sample = add("sample_cut_off", f"{_WHOLE.threads}, {ranking}", arguments, _WHOLE)
        arguments = f"{source.text}, n, {state}, {listed}, capacity"
        list_best = add("list_best", f"{shape}, {ranking}", arguments, shape)
        arguments = f"{source.text}, {writer}, {count}, n, k, {state}, {listed}, capacity"
        pick = add("pick_winners", f"{_WHOLE.threads}, {_FINALISTS}, {ranking}", arguments, _WHOLE)
        sorter: SampleSorter | MergeSorter | None = None
        items, found = f"Pointer<{ranked}>{{list}}", f"i64(({state})->listed)"
        if method is _Method.SAMPLE_SORT_LIST:
            results = f"{writer}, Discard<i64>(), k"
            sorter = SampleSorter(code, items, results, item, count=found, extra=words)
        elif method is _Method.MERGE_SORT_LIST:
            sorter = MergeSorter(code, items, items, "RankedLess()", item, count=found, extra=words)
            write = add(
                "write_winners", str(shape.threads), f"{writer}, {listed}, least<i64>(k, {found})", shape
            )
        resident = code.target.multiprocessors * setting.grid

        def pieces(call: Call, n: int, k: int) -> list[int]:
            """The samples lie where the list will."""
            capacity = _capacity(n, k)
            room = max(capacity, _samplers(n, k) * _WHOLE.threads)
            return layout(_STATE_BYTES, ranked_bytes * room, sorter.scratch(call, capacity) if sorter else 0)

        def launch(call: Call, n: int, k: int) -> None:
            state, listed, spare, _ = (call.scratch + offset for offset in pieces(call, n, k))
            capacity = _capacity(n, k)
            values = (k, state, listed, capacity, GATE_KEY)
            call.launch(sample, _samplers(n, k), n, *values)
            call.launch(list_best, min(divide_up(n, shape.tile), resident) or 1, n, *values)
            call.launch(
                pick, 1 if sorter else min(divide_up(k, 8), code.target.multiprocessors) or 1, n, *values
            )
            if sorter:
                sorter.sort(call, capacity, spare, *values)
            if method is _Method.MERGE_SORT_LIST:
                call.launch(write, divide_up(k, shape.threads), n, *values)

        return Plan(launch, lambda call, n, k: pieces(call, n, k)[-1])


def top_k_into(
    *,
    d_in: Any,
    d_out: Any,
    d_out_indices: Any = None,
    k: int,
    num_items: Any,
    largest: bool = True,
    d_num_selected_out: Any = None,
    stream: Any = None,
) -> None:
    """Write the k largest or smallest items, best first, and their indices. Equal items keep their order.

    NaN is larger than any number. Where `num_items` is an array there may turn out to be fewer than k
    items, and `d_num_selected_out` gets the number written.
    """
    run_top_k(d_in, d_out, d_out_indices, d_num_selected_out, num_items, k, largest, stream)


def run_top_k(
    source: Any,
    values: Any,
    indices: Any,
    count: Any,
    n: Any,
    k: int,
    largest: bool,
    stream: Any,
    storage: Any = OWN_STORAGE,
) -> int:
    if not isinstance(k, numbers.Integral):
        raise TypeError(f"k must be an integer, not {type(k).__name__}")
    known = isinstance(n, numbers.Integral)
    if known and k > n >= 0:
        raise ValueError(f"k is {k}, but there are only {n} items")
    outputs = (_DISCARD if output is None else output for output in (values, indices, count))
    method = _method(max(int(n), 0) if known else None, int(k))
    algorithm = _TopK._shared(bool(largest), not (known and n < 2**32 - 1), method)
    return algorithm._run((source, *outputs), (n, k), stream, storage)
