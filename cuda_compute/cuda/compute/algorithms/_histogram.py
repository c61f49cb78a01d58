"""Histograms."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cuda.compute._engine import tuning
from cuda.compute._engine.algorithm import OWN_STORAGE, Algorithm
from cuda.compute._engine.builder import GATE_BYTES, GATE_KEY, Builder, Plan, divide_up
from cuda.compute._engine.items import BOOL, Items
from cuda.compute._proxy import ProxyValue
from cuda.compute.algorithms._transform import copier
from cuda.compute.op import OpKind
from cuda.core.dispatch import ArrayArgument, Call, ScalarArgument
from cuda.jit import embed
from cuda.jit.embed import Scalar

_SHARED_COUNTERS = 257 * 32  # Room for a copy of 256 bins, and of the samples in none, in every bank.
_MOST_BINS = 2**31 - 1
_UINT64, _FLOAT32, _FLOAT64 = map(embed.type_of, ("uint64", "float32", "float64"))


def _counting(
    code: Builder,
    samples: Items,
    bins: str,
    extra: Sequence[str],
    words: Callable[[Call, int], Sequence[int]],
    few_bins: str | None = None,
) -> Plan:
    """`bins` is C++ over `count` and the `extra` words, which `words` gives for a call and a count.

    `few_bins` is a faster form, for as many as a block can count in shared memory.
    """
    target = code.output("d_histogram", _UINT64, "the number of bins")
    extra = ["count", *extra]
    if code.on_host:
        entry = code.host_function(
            "run", "histogram", f"host::histogram({samples.text}, {target.text}, {bins}, n)", extra
        )
        return Plan(lambda call, n, count: call.launch(entry, 1, n, count, *words(call, count)))

    declared, array = code.declared("d_histogram"), code.arguments["d_histogram"]
    count_bytes, output_word, convert = 8, None, None
    if (
        isinstance(array, ArrayArgument)
        and isinstance(declared, Scalar)
        and declared.kind in "iu"
        and array.is_contiguous
        and array.alignment >= declared.size >= 4
    ):
        count_bytes, output_word = declared.size, array.word
    else:
        convert = copier(code, Items("Pointer<u64>{totals}", _UINT64), target, ["totals"], count="limit")
    shape = tuning.streaming("histogram", samples.widest)
    counter, arguments = f"u{8 * count_bytes}", f"{samples.text}, {few_bins or bins}, n, totals"
    body = f"gpu::histogram<{shape}, {_SHARED_COUNTERS}, {counter}>({arguments}, gate, key)"
    in_shared = code.kernel("histogram", "histogram", body, [*extra, "totals", "gate", "key"], shape)
    body = f"gpu::count_globally<{shape}, {counter}>({samples.text}, {bins}, n, totals)"
    in_global = code.kernel("count", "histogram", body, [*extra, "totals"], shape)
    multiprocessors, setting, tile = code.target.multiprocessors, tuning.SETTINGS["histogram"], shape.tile

    def launch(call: Call, n: int, count: int) -> None:
        """Every block adds to the same totals, so it should have a few tiles to count."""
        blocks = min(n // (multiprocessors * setting.window * tile), setting.grid) or 1
        grid = max(min(divide_up(n, tile), blocks * multiprocessors), divide_up(n, 2**31), 1)
        totals = call.scratch + GATE_BYTES if output_word is None else call.word(output_word)
        if count < _SHARED_COUNTERS:
            call.launch(in_shared, grid, n, count, *words(call, count), totals, call.scratch, GATE_KEY)
        else:
            call.clear(totals, count_bytes * count)
            call.launch(in_global, grid, n, count, *words(call, count), totals)
        if convert:
            convert(call, count, totals)

    return Plan(launch, lambda call, n, count: GATE_BYTES + (8 * count if convert else 0))


def _samples(code: Builder) -> tuple[Items, Scalar]:
    samples = code.input("d_samples", "num_samples", cache=tuning.SETTINGS["histogram"].loads)
    if not (isinstance(samples.type, Scalar) and samples.type.kind != "c"):
        raise TypeError(f"d_samples must hold real numbers, not {samples.type!r}")
    return samples, samples.type


def _bin_count(levels: Any, name: str) -> int:
    if not isinstance(levels := _level(levels, name), int):
        raise TypeError(f"{name} must be an integer, got {levels!r}")
    if not 2 <= levels <= _MOST_BINS + 1:
        raise ValueError(
            f"{name} must be between 2 and 2**31, since it is one more than the bins; got {levels}"
        )
    return levels - 1


def _level(value: Any, name: str) -> Any:
    """A Python int, or a float32 or float64."""
    if isinstance(value, ProxyValue):
        value = np.zeros((), value.dtype)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.reshape(())[()]
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, np.generic) and value.dtype.name in ("float16", "bfloat16", "float32"):
        return np.float32(value)
    raise TypeError(f"{name} must be one real number, got {value!r}")


class _HistogramEven(Algorithm):
    _name = "histogram_even"
    _arguments = ("d_samples", "d_histogram", "lower_level", "upper_level")
    _counts = ("num_samples", "the number of bins")

    def __call__(
        self,
        *,
        temp_storage: Any,
        d_samples: Any,
        d_histogram: Any,
        h_num_output_levels: Any,
        h_lower_level: Any,
        h_upper_level: Any,
        num_samples: Any,
        stream: Any = None,
    ) -> int:
        lower, upper = _level(h_lower_level, "lower_level"), _level(h_upper_level, "upper_level")
        if not (lower < upper and math.isfinite(upper - lower)):
            raise ValueError(
                f"lower_level must be below upper_level, by a finite amount; got {lower} and {upper}"
            )
        counts = (num_samples, _bin_count(h_num_output_levels, "num_output_levels"))
        return self._run((d_samples, d_histogram, lower, upper), counts, stream, temp_storage)

    @staticmethod
    def _plan(code: Builder) -> Plan:
        samples, sample = _samples(code)
        levels = [
            level
            for level in map(code.arguments.get, _HistogramEven._arguments[2:])
            if isinstance(level, ScalarArgument)
        ]
        if sample.kind != "f" and all(level.dtype.kind != "f" for level in levels):
            extra = ["lower", "span", "whole", "rest", "reciprocal", "first", "accepted"]
            bins = f"EvenIntegerBins{{count, {', '.join(extra)}}}"
            return _counting(
                code, samples, bins, extra, lambda call, count: _integer_bins(call, count, sample, levels)
            )
        is_wide = sample.size > (4 if sample.kind == "f" else 2) or any(
            level.dtype == np.float64 for level in levels
        )
        working = edge = _FLOAT64 if is_wide else _FLOAT32
        if all(level.dtype.kind != "f" for level in levels):  # NumPy rounds such edges only at the end.
            working = _FLOAT64
        ends = ", ".join(code.value(name, working).text for name in ("lower_level", "upper_level"))
        bins, few_bins = (
            f"even_float_bins<{code.name(edge)}, {code.name(estimate)}>(count, {ends})"
            for estimate in (_FLOAT64, working)
        )
        samples = code.converted("d_samples", samples, working)
        return _counting(code, samples, bins, [], lambda call, count: (), few_bins)


def _integer_bins(call: Call, count: int, sample: Scalar, levels: list[ScalarArgument]) -> tuple[int, ...]:
    """The members of EvenIntegerBins."""
    lower, upper = (call.word(x.word) % 2**64 if x.dtype.kind == "u" else call.word(x.word) for x in levels)
    if (span := upper - lower) >= 2**64:
        raise ValueError(f"upper_level - lower_level must be below 2**64, got {span}")
    smallest = -(1 << 8 * sample.size - 1) if sample.kind == "i" else 0
    first, end = max(lower, smallest), min(upper, smallest + (1 << 8 * sample.size))
    whole, rest = divmod(count, span)
    return lower, span, whole, rest, (rest << 64) // span, first, max(end - first, 0)


class _HistogramRange(Algorithm):
    _name = "histogram_range"
    _arguments = ("d_samples", "d_histogram", "d_levels", "less")
    _counts = ("num_samples", "the number of bins", "num_output_levels")

    @staticmethod
    def _plan(code: Builder) -> Plan:
        samples, sample = _samples(code)
        levels = code.input("d_levels", "num_output_levels")
        less = code.operator("less", [sample, levels.type], BOOL)
        plan = _counting(
            code, samples, f"range_bins({levels.text}, {less.text}, count)", [], lambda call, count: ()
        )
        return Plan(
            lambda call, n, count, _: plan.launch(call, n, count),
            lambda call, n, count, _: plan.scratch(call, n, count),
        )


def histogram_even(
    *,
    d_samples: Any,
    d_histogram: Any,
    num_output_levels: int,
    lower_level: Any,
    upper_level: Any,
    num_samples: Any,
    stream: Any = None,
) -> None:
    """Count the samples in `num_output_levels - 1` equal bins. Those outside [lower, upper) are left out.

    Integer samples with integer levels are binned exactly. Otherwise bins are found in float64 if a level
    or the samples need it, and else in float32.
    """
    _HistogramEven._shared()(
        temp_storage=OWN_STORAGE,
        d_samples=d_samples,
        d_histogram=d_histogram,
        h_num_output_levels=num_output_levels,
        h_lower_level=lower_level,
        h_upper_level=upper_level,
        num_samples=num_samples,
        stream=stream,
    )


def make_histogram_even(
    *,
    d_samples: Any,
    d_histogram: Any,
    h_num_output_levels: Any,
    h_lower_level: Any,
    h_upper_level: Any,
    num_samples: Any,
    compute_capability: Any = None,
) -> _HistogramEven:
    """Build `histogram_even` for arguments of these types. It serves any number of bins and samples."""
    levels = _level(h_lower_level, "h_lower_level"), _level(h_upper_level, "h_upper_level")
    return _HistogramEven()._prepare((d_samples, d_histogram, *levels), compute_capability)


def histogram_range_into(
    *,
    d_samples: Any,
    d_histogram: Any,
    num_output_levels: int,
    d_levels: Any,
    num_samples: Any,
    stream: Any = None,
) -> None:
    """Count in bin k the samples with d_levels[k] <= sample < d_levels[k + 1]. The levels must be sorted."""
    bins = _bin_count(num_output_levels, "num_output_levels")
    _HistogramRange._shared()._run(
        (d_samples, d_histogram, d_levels, OpKind.LESS), (num_samples, bins, bins + 1), stream
    )
