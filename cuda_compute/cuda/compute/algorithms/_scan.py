"""Scans."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cuda.compute._engine import tuning
from cuda.compute._engine.algorithm import Algorithm
from cuda.compute._engine.builder import GATE_KEY, Builder, Plan, divide_up
from cuda.core.dispatch import Call, Entry

_INBOX, _MOST_INBOXES = 40, 256  # As in lookback.cuh.
_MAIL_BYTES = 512 * 1024


class LookBack:
    """The scratch memory of lookback.cuh."""

    def __init__(self, code: Builder, tile: int, value_bytes: int) -> None:
        self._clear, self._tile, self._words = code.clear, tile, divide_up(value_bytes, 4)
        self._inbox_bytes = _INBOX * 16 * divide_up(value_bytes, 8)
        self._inboxes = min(_MOST_INBOXES, _MAIL_BYTES // self._inbox_bytes)

    def _slot_bytes(self, tiles: int) -> int:
        return divide_up(33 * divide_up(tiles, 32) * self._words, 2) * 16

    def scratch(self, call: Call, n: int) -> int:
        """It never falls as `n` grows, so storage for many items serves for fewer."""
        tiles = divide_up(n, self._tile)
        return (
            0 if tiles <= 1 else max(min(tiles, self._inboxes) * self._inbox_bytes, self._slot_bytes(tiles))
        )

    def launch(self, call: Call, entry: Entry, n: int, *words: int) -> None:
        """The kernel's first words are `status` and `key`."""
        tiles, key = divide_up(n, self._tile) or 1, GATE_KEY
        if tiles > max(self._inboxes, 1):
            self._clear(call, call.scratch, self._slot_bytes(tiles))
            key = 0
        call.launch(entry, tiles, n, call.scratch, key, *words)


def scanner(
    code: Builder,
    inclusive: bool,
    arguments: str,
    widest: int,
    value_bytes: int,
    extra: Sequence[str] = (),
    name: str = "scan",
) -> Plan:
    """A scan on either target, at the start of the scratch memory. Its launch also takes the `extra` words.

    `arguments` are the input, the output, the operator and the initial value. `name` is that of its setting.
    """
    if code.on_host:
        entry = code.host_function("scan", "scan", f"host::scan<{inclusive:d}>({arguments}, n)", extra)
        return Plan(lambda call, n, *words: call.launch(entry, 1, n, *words))
    shape = tuning.streaming(name, widest, value_bytes)
    body = f"gpu::scan<{shape}, {inclusive:d}>({arguments}, n, status, key)"
    entry = code.kernel("scan", "scan", body, ["status", "key", *extra], shape, overlapped=True)
    look_back = LookBack(code, shape.tile, value_bytes)
    return Plan(lambda call, n, *words: look_back.launch(call, entry, n, *words), look_back.scratch)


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
