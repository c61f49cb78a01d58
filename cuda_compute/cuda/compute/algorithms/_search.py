"""Binary searches."""

from __future__ import annotations

from typing import Any

from cuda.compute._engine import tuning
from cuda.compute._engine.algorithm import Algorithm
from cuda.compute._engine.builder import Builder, Plan, divide_up
from cuda.compute._engine.items import INT64, Items
from cuda.compute.algorithms._transform import copier
from cuda.compute.op import OpKind
from cuda.core.dispatch import Call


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
        return code.giving_positions(_Bound._search(code, upper), "d_out", lambda n, size: size)

    @staticmethod
    def _search(code: Builder, upper: bool) -> Plan:
        code.unit.include("compute/order.cuh")
        data, values = code.input("d_data", "num_items"), code.input("d_values", "num_values")
        less = code.order("comp", *([values.type, data.type] if upper else [data.type, values.type]))
        target = code.output("d_out", INT64, "num_values", in_place=["d_values"])
        if code.on_host:
            search = f"map({values.text}, bound<{upper:d}>({data.text}, {less.text}, size))"
            return Plan(copier(code, Items(search, INT64, values.uses), target, ["size"]))

        setting = tuning.SETTINGS["search"]
        rows = max(setting.thread_bytes // max(values.type.size, 8), 1)
        shape = tuning.Shape(setting.threads, 1, rows, setting.blocks if values.type.size <= 16 else 1)
        most_levels = max(setting.window // data.type.size, 1).bit_length() - 1
        arguments = f"{data.text}, size, {values.text}, n, {target.text}, {less.text}, levels"
        body = f"gpu::search<{shape}, {upper:d}, {most_levels}>({arguments})"
        entry = code.kernel("search", "search", body, ["size", "levels"], shape)
        resident = code.target.multiprocessors * setting.grid

        def launch(call: Call, n: int, size: int) -> None:
            """A block's tree has no more nodes than the block has searches."""
            if n:
                grid = min(divide_up(n, shape.tile), resident)
                levels = min(most_levels, max(size - 1, 0).bit_length(), (n // grid).bit_length() - 1)
                call.launch(entry, grid, n, size, levels)

        return Plan(launch)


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
