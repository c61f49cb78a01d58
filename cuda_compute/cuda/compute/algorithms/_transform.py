"""Transforms, and binary searches, which are transforms of the values sought."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from cuda.compute._engine import tuning
from cuda.compute._engine.algorithm import Algorithm
from cuda.compute._engine.builder import Builder, Plan, divide_up
from cuda.compute._engine.items import BOOL, INT64, Items, mapped, zipped
from cuda.compute.op import OpKind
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


class _Bound(Algorithm):
    _name = "binary_search"
    _arguments = ("d_data", "d_values", "d_out", "comp")
    _counts = ("num_values", "num_items")

    def __call__(
        self,
        *,
        d_data: Any,
        num_items: int,
        d_values: Any,
        num_values: Any,
        d_out: Any,
        comp: Any = None,
        stream: Any = None,
    ) -> None:
        self._run(
            (d_data, d_values, d_out, OpKind.LESS if comp is None else comp), (num_values, num_items), stream
        )

    @staticmethod
    def _plan(code: Builder, upper: bool) -> Plan:
        code.unit.include("compute/order.cuh")
        data, values = code.input("d_data", "num_items"), code.input("d_values", "num_values")
        less = code.operator("comp", [values.type, data.type] if upper else [data.type, values.type], BOOL)
        search = f"bound<{upper:d}>({data.text}, {less.text}, size)"
        places = Items(f"map({values.text}, {search})", INT64, values.uses)
        target = code.output("d_out", INT64, "num_values", in_place=["d_values"])
        return Plan(copier(code, places, target, ["size"], name="search"))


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


def lower_bound(
    *,
    d_data: Any,
    num_items: int,
    d_values: Any,
    num_values: Any,
    d_out: Any,
    comp: Any = None,
    stream: Any = None,
) -> None:
    """For each value, the first place where it could go in the sorted data. `comp` is `<` by default."""
    _Bound._shared(False)(
        d_data=d_data,
        num_items=num_items,
        d_values=d_values,
        num_values=num_values,
        d_out=d_out,
        comp=comp,
        stream=stream,
    )


def upper_bound(
    *,
    d_data: Any,
    num_items: int,
    d_values: Any,
    num_values: Any,
    d_out: Any,
    comp: Any = None,
    stream: Any = None,
) -> None:
    """For each value, the last place where it could go in the sorted data. `comp` is `<` by default."""
    _Bound._shared(True)(
        d_data=d_data,
        num_items=num_items,
        d_values=d_values,
        num_values=num_values,
        d_out=d_out,
        comp=comp,
        stream=stream,
    )


def make_lower_bound(
    *, d_data: Any, d_values: Any, d_out: Any, comp: Any = None, compute_capability: Any = None
) -> _Bound:
    """Build `lower_bound` for arguments of these types."""
    return _Bound(False)._prepare(
        (d_data, d_values, d_out, OpKind.LESS if comp is None else comp), compute_capability
    )


def make_upper_bound(
    *, d_data: Any, d_values: Any, d_out: Any, comp: Any = None, compute_capability: Any = None
) -> _Bound:
    """Build `upper_bound` for arguments of these types."""
    return _Bound(True)._prepare(
        (d_data, d_values, d_out, OpKind.LESS if comp is None else comp), compute_capability
    )
