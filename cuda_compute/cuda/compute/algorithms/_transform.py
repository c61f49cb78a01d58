"""Transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from cuda.compute._engine import tuning
from cuda.compute._engine.algorithm import Algorithm
from cuda.compute._engine.builder import Builder, Plan, divide_up
from cuda.compute._engine.items import Items, mapped, zipped
from cuda.core.dispatch import Call


def copier(
    code: Builder,
    source: Items,
    target: Items,
    extra: Sequence[str] = (),
    *,
    count: str = "n",
    name: str = "transform",
) -> Callable[..., None]:
    """A function of the call, the count and the `extra` words, which copies items on either target."""
    if code.on_host:
        entry = code.host_function(
            name, "chunks", f"host::transform({source.text}, {target.text}, {count})", extra
        )
        return lambda call, n, *words: call.launch(entry, 1, n, *words)
    shape = tuning.streaming("transform", max(source.widest, target.widest))
    body = f"gpu::transform<{shape}>({source.text}, {target.text}, {count})"
    entry, tile = code.kernel(name, "transform", body, extra, shape), shape.tile

    def launch(call: Call, n: int, *words: int) -> None:
        if n:
            call.launch(entry, divide_up(n, tile), n, *words)

    return launch


class _UnaryTransform(Algorithm):
    _name = "unary_transform"
    _arguments = ("d_in", "d_out", "op")

    def __call__(self, *, d_in: Any, d_out: Any, op: Any, num_items: Any, stream: Any = None) -> None:
        self._run((d_in, d_out, op), (num_items,), stream)

    @staticmethod
    def _plan(code: Builder) -> Plan:
        setting = tuning.SETTINGS["transform"]
        source = code.input("d_in", "num_items", cache=setting.loads)
        results = mapped(source, code.operator("op", [source.type], assumed=code.declared("d_out")))
        target = code.output("d_out", results.type, "num_items", in_place=["d_in"], cache=setting.stores)
        return Plan(copier(code, results, target))


class _BinaryTransform(Algorithm):
    _name = "binary_transform"
    _arguments = ("d_in1", "d_in2", "d_out", "op")

    def __call__(
        self, *, d_in1: Any, d_in2: Any, d_out: Any, op: Any, num_items: Any, stream: Any = None
    ) -> None:
        self._run((d_in1, d_in2, d_out, op), (num_items,), stream)

    @staticmethod
    def _plan(code: Builder) -> Plan:
        first, second = code.input("d_in1", "num_items"), code.input("d_in2", "num_items")
        op = code.operator("op", [first.type, second.type], assumed=code.declared("d_out"))
        results = mapped(zipped(first, second), op._replace(text=f"on_pair({op.text})"))
        return Plan(
            copier(code, results, code.output("d_out", op.type, "num_items", in_place=["d_in1", "d_in2"]))
        )


def unary_transform(*, d_in: Any, d_out: Any, op: Any, num_items: Any, stream: Any = None) -> None:
    """d_out[i] = op(d_in[i]). The output may be the input."""
    _UnaryTransform._shared()._run((d_in, d_out, op), (num_items,), stream)


def make_unary_transform(
    *, d_in: Any, d_out: Any, op: Any, compute_capability: Any = None
) -> _UnaryTransform:
    """Build `unary_transform` for arguments of these types."""
    return _UnaryTransform()._prepare((d_in, d_out, op), compute_capability)


def binary_transform(
    *, d_in1: Any, d_in2: Any, d_out: Any, op: Any, num_items: Any, stream: Any = None
) -> None:
    """d_out[i] = op(d_in1[i], d_in2[i]). The output may be either input."""
    _BinaryTransform._shared()._run((d_in1, d_in2, d_out, op), (num_items,), stream)


def make_binary_transform(
    *, d_in1: Any, d_in2: Any, d_out: Any, op: Any, compute_capability: Any = None
) -> _BinaryTransform:
    """Build `binary_transform` for arguments of these types."""
    return _BinaryTransform()._prepare((d_in1, d_in2, d_out, op), compute_capability)
