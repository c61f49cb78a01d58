"""Scans."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cuda.compute._engine import tuning
from cuda.compute._engine.algorithm import Algorithm
from cuda.compute._engine.builder import Builder, Plan, divide_up
from cuda.core.dispatch import Call


def look_back_bytes(tiles: int, value_bytes: int) -> int:
    """See lookback.cuh."""
    return 0 if tiles <= 1 else divide_up(33 * divide_up(tiles, 32) * divide_up(value_bytes, 4), 2) * 16


def scanner(
    code: Builder, inclusive: bool, arguments: str, widest: int, value_bytes: int, extra: Sequence[str] = ()
) -> Plan:
    """A scan on either target, at the start of the scratch memory. Its launch also takes the `extra` words.

    `arguments` are the input, the output, the operator and the initial value.
    """
    if code.on_host:
        entry = code.host_function("scan", "scan", f"host::scan<{inclusive:d}>({arguments}, n)", extra)
        return Plan(lambda call, n, *words: call.launch(entry, 1, n, *words))
    shape = tuning.streaming("scan", widest, value_bytes)
    body = f"gpu::scan<{shape}, {inclusive:d}>({arguments}, n, status)"
    entry = code.kernel("scan", "scan", body, ["status", *extra], shape, overlapped=True)
    clear, tile = code.clear, shape.tile

    def scratch(call: Call, n: int) -> int:
        return look_back_bytes(divide_up(n, tile), value_bytes)

    def launch(call: Call, n: int, *words: int) -> None:
        clear(call, call.scratch, scratch(call, n))
        call.launch(entry, divide_up(n, tile) or 1, n, call.scratch, *words)

    return Plan(launch, scratch)


class _Scan(Algorithm):
    _name = "scan"
    _arguments = ("d_in", "d_out", "op", "init_value")
    _by_value = ("init_value",)

    def __call__(
        self,
        *,
        temp_storage: Any,
        d_in: Any,
        d_out: Any,
        op: Any,
        init_value: Any = None,
        num_items: Any,
        stream: Any = None,
    ) -> int:
        return self._run((d_in, d_out, op, init_value), (num_items,), stream, temp_storage)

    @staticmethod
    def _plan(code: Builder, inclusive: bool) -> Plan:
        if not (inclusive or code.given("init_value")):
            raise ValueError("An exclusive scan needs an init_value, which is its first result")
        setting = tuning.SETTINGS["scan"]
        source = code.input("d_in", "num_items", cache=setting.loads)
        init = code.initial("init_value", source.type, "d_out")
        total = init.type
        source = code.converted("d_in", source, total)
        target = code.output("d_out", total, "num_items", in_place=["d_in"], cache=setting.stores)
        op = code.operator("op", [total, total], total)
        arguments = f"{source.text}, {target.text}, {op.text}, {init.text}"
        return scanner(code, inclusive, arguments, max(source.widest, target.widest), total.size)


def inclusive_scan(
    *, d_in: Any, d_out: Any, op: Any, init_value: Any = None, num_items: Any, stream: Any = None
) -> None:
    """d_out[i] = init_value op d_in[0] op ... op d_in[i]. `op` must be associative, and need not commute.

    The total has the type of `init_value`, which may be in device memory, or with none that of the items.
    The output may be the input.
    """
    _Scan._shared(True)._run((d_in, d_out, op, init_value), (num_items,), stream)


def exclusive_scan(
    *, d_in: Any, d_out: Any, op: Any, init_value: Any, num_items: Any, stream: Any = None
) -> None:
    """As `inclusive_scan`, but d_out[i] leaves d_in[i] out, so d_out[0] is `init_value`."""
    _Scan._shared(False)._run((d_in, d_out, op, init_value), (num_items,), stream)


def make_inclusive_scan(
    *, d_in: Any, d_out: Any, op: Any, init_value: Any = None, compute_capability: Any = None
) -> _Scan:
    """Build `inclusive_scan` for arguments of these types."""
    return _Scan(True)._prepare((d_in, d_out, op, init_value), compute_capability)


def make_exclusive_scan(
    *, d_in: Any, d_out: Any, op: Any, init_value: Any, compute_capability: Any = None
) -> _Scan:
    """Build `exclusive_scan` for arguments of these types."""
    return _Scan(False)._prepare((d_in, d_out, op, init_value), compute_capability)
