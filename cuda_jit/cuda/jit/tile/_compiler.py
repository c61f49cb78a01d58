"""From a tile kernel's IR to code that can be launched: the passes, in order, and the variants that they
make.
"""

from __future__ import annotations

import copy
import dataclasses
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence

from cuda.core.dispatch import LaunchPlan
from cuda.jit._backend.printer import Printer
from cuda.jit._backend.target import Target
from cuda.jit._language import faults, ir
from cuda.jit._language.errors import PerformanceWarning
from cuda.jit._runtime.kernel import Loaded, plan_for
from cuda.jit._simt.compiled import CompiledKernel, digest_of
from cuda.jit._simt.context import Context, MapRule, Options
from cuda.jit._simt.generate import Generated, program_text
from cuda.jit._simt.narrowing import Narrower
from cuda.jit.tile._ir.core import Kernel, Remark, Schedule
from cuda.jit.tile._ir.layout import Shape
from cuda.jit.tile._ir.printing import text_of
from cuda.jit.tile._ir.verifier import verify
from cuda.jit.tile._passes import blocks, split
from cuda.jit.tile._passes.allocate import OutOfRoom, allocate
from cuda.jit.tile._passes.barriers import place_barriers
from cuda.jit.tile._passes.bulk_stores import store_in_bulk
from cuda.jit.tile._passes.exchanges import lower_exchanges
from cuda.jit.tile._passes.layouts import assign_layouts
from cuda.jit.tile._passes.narrow import narrow
from cuda.jit.tile._passes.overlap import overlap_products
from cuda.jit.tile._passes.pipeline import pipeline_loads
from cuda.jit.tile._passes.products import choose_products, tensor_dots
from cuda.jit.tile._passes.roles import assign_roles
from cuda.jit.tile._passes.rotate import rotate_loops
from cuda.jit.tile._passes.schedules import schedules_for
from cuda.jit.tile._passes.simplify import simplify
from cuda.jit.tile._passes.vectors import choose_vectors
from cuda.jit.tile._targets.emit import Emitter, headers_of

Pass = Callable[[Kernel], Kernel]

COMMON_PASSES: tuple[Pass, ...] = (simplify, choose_products, simplify)
# These run for each schedule.
PASSES: tuple[Pass, ...] = (
    split.split_accumulation,
    blocks.schedule_blocks,
    pipeline_loads,
    narrow,
    simplify,
    assign_roles,
    assign_layouts,
    store_in_bulk,
    lower_exchanges,
    choose_vectors,
    rotate_loops,
    overlap_products,
    allocate,
    place_barriers,
)

_SWIZZLES = {32: 1, 64: 2, 128: 3}  # CUtensorMapSwizzle, by the bytes in a box's row.
_HOST_MULTIPROCESSORS, _USUAL_MULTIPROCESSORS = 4, 132  # The second is for a GPU that is only named.


def start(
    name: str, target: Target, is_wide: bool, options: Options, **choices: int | None
) -> tuple[Kernel, Context]:
    """An empty kernel. KEEL_TILE_INSTRUCTIONS, such as sm_80, keeps it to the instructions of
    an older GPU.
    """
    capability = target.capability or 90
    if named := os.environ.get("KEEL_TILE_INSTRUCTIONS"):
        capability = min(capability, Target.named(named).capability)
    is_overlapped = target.capability >= 90
    context = Context(name, target, options, (32, 1, 1), ())
    context.sites.add(None, faults.stalled("block"))  # All barriers have site 0.
    return Kernel(name, target, capability, is_wide, is_overlapped=is_overlapped, **choices), context  # type: ignore[arg-type]


def run_passes(kernel: Kernel, passes: Sequence[Pass]) -> Kernel:
    """KEEL_TILE_IR=1 verifies the IR after each pass and prints it to standard error. With `verify` it only
    verifies.
    """
    setting = os.environ.get("KEEL_TILE_IR")
    for each in passes:
        kernel = each(kernel)
        if setting and setting != "verify":
            print(f"// After {each.__name__}\n{text_of(kernel)}", file=sys.stderr)
        if setting:
            verify(kernel, each.__name__)
    return kernel


class CompiledTileKernel(CompiledKernel):
    """A tile kernel as compiled for one GPU, one set of argument types and strides, and one schedule."""

    def __init__(self, generated: Generated, kernel: Kernel, preloaded: Mapping[str, bytes]) -> None:
        super().__init__(generated, preloaded)
        self._kernel = kernel

    @property
    def ir(self) -> str:
        """The tile IR after the last pass."""
        return text_of(self._kernel)

    def explain(self) -> str:
        """What was chosen for the block, and for each load, store and product, line by line."""
        kernel = self._kernel
        facts = {
            f"{kernel.threads // 32} warps compute": True,
            "a producer copies for them": kernel.producer_threads,
            "blocks are persistent": kernel.is_persistent,
            f"a cluster has {kernel.cluster} blocks": kernel.cluster > 1,
        }
        remarks = sorted(kernel.remarks, key=lambda each: each.location[:3] if each.location else ("", "", 0))
        return "\n".join([f"{kernel.name}: {'; '.join(filter(facts.get, facts))}", *map(_line, remarks)])

    def _load(self, device_id: int) -> Loaded:
        """On the host nothing is fast, so only a GPU warns."""
        for where, message, _ in (each for each in self._kernel.remarks if each.is_slow and device_id >= 0):
            warnings.warn_explicit(
                message, PerformanceWarning, *((where.filename, where.line) if where else ("", 0))
            )
        return super()._load(device_id)


def _line(remark: Remark) -> str:
    where = (
        f"{os.path.basename(remark.location.filename)}:{remark.location.line}: " if remark.location else ""
    )
    return f"  {where}{'slow: ' * remark.is_slow}{remark.message}"


class Variants:
    """One kernel for one set of argument types. With products it has code for each schedule, made at first
    need.
    """

    def __init__(self, kernel: Kernel, generated: Generated, preloaded: Mapping[str, bytes]) -> None:
        self._kernel, self._generated, self._preloaded = (
            run_passes(kernel, COMMON_PASSES),
            generated,
            preloaded,
        )
        self.array_count = len(generated.arrays)
        self._plans: dict[Schedule, LaunchPlan] = {}
        target = kernel.target
        named = _USUAL_MULTIPROCESSORS if target.multiprocessors == 1 else target.multiprocessors
        self._multiprocessors = _HOST_MULTIPROCESSORS if target.runs_on_host else named
        self._only = None if tensor_dots(self._kernel) else self._compiled(Schedule())

    def _schedules(self, shapes: Sequence[Shape], grid: Sequence[int] | None) -> list[Schedule]:
        if pieces := self._generated.rules["pieces"]:
            array, _, piece = max(pieces, key=lambda each: len(each[2]))
            grid = [-(-extent // size) for extent, size in zip(shapes[array], piece, strict=True)]
        elif grid:
            grid = (*grid, 1, 1)[2::-1]
        return schedules_for(self._kernel, shapes, grid, self._multiprocessors)

    def compiled(self, shapes: Sequence[Shape], grid: Sequence[int] | None) -> CompiledTileKernel:
        return self._only or self._compiled(self._schedules(shapes, grid)[0])

    def _compiled(self, schedule: Schedule) -> CompiledTileKernel:
        return CompiledTileKernel(*self._printed(schedule), self._preloaded)

    def _fitted(self, schedule: Schedule) -> Kernel:
        """If shared memory is short it gives up the store buffers, and then one stage after another."""
        attempt = dataclasses.replace(self._kernel, schedule=schedule)
        while True:
            try:
                return run_passes(attempt, PASSES)
            except OutOfRoom as error:
                failed = error.kernel
                if failed.ops("store_box"):
                    attempt = dataclasses.replace(attempt, store_buffers=0, stages=failed.stages)
                elif not self._kernel.stages and any(each.stages > 1 for each in failed.pipelines):
                    attempt = dataclasses.replace(
                        attempt, stages=max(each.stages for each in failed.pipelines) - 1
                    )
                else:
                    raise

    def _printed(self, schedule: Schedule) -> tuple[Generated, Kernel]:
        kernel, context = self._fitted(schedule), copy.copy(self._generated.context)
        context.block, context.threads_meet = (kernel.threads + kernel.producer_threads, 1, 1), True
        context.shared_bytes, context.resident_blocks = kernel.shared_bytes, kernel.resident_blocks
        context.headers = [*context.headers, *headers_of(kernel)]
        context.declarations = [*context.declarations, "namespace tile = keel::tile;"]
        context.tensor_maps = [
            MapRule(each.array, each.box, _SWIZZLES[each.row_bytes], each.is_stored, each.contiguous)
            for each in kernel.tensor_maps
        ]
        context.has_ptx |= kernel.capability == 90 and bool(tensor_dots(kernel))
        if kernel.cluster > 1:
            context.cluster = (kernel.cluster, 1, 1)
            context.options = dataclasses.replace(context.options, cluster=context.cluster)
        resident = self._multiprocessors * kernel.resident_blocks // kernel.cluster * kernel.cluster
        rules = {
            "needs_grid": True,
            "splits": schedule.splits,
            "resident": (resident or self._multiprocessors) if kernel.is_persistent else 0,
            "overlapped": kernel.is_overlapped,
        }
        narrower, printer = Narrower(context, kernel.is_wide), Printer(kernel=True)

        def name_of(function: ir.Function) -> str:
            return narrower.function(function, ())[0].name

        body = Emitter(kernel, printer, context.declarations, name_of).lines()
        generated = self._generated._replace(context=context, rules={**self._generated.rules, **rules})
        functions = [printer.function(each) for each in narrower.functions]
        return generated._replace(
            text=program_text(generated, printer, functions, body, kernel.is_wide)
        ), kernel

    def _load(self, device_id: int) -> Loaded:
        if self._only:
            return self._only._load(device_id)

        def choose(shapes: list[Shape], grid: tuple[int, int, int]) -> LaunchPlan:
            best, *others = self._schedules(shapes, grid)
            saved = (each for each in (best, *others) if digest_of(self._printed(each)[0]) in self._preloaded)
            schedule = next(saved, best) if self._preloaded else best
            if schedule not in self._plans:
                self._plans[schedule] = self._compiled(schedule)._load(device_id).plan
            return self._plans[schedule]

        generated, single = self._generated, (1, 1, 1)
        rules = {
            "block": single,
            "cluster": single,
            "rank": 0,
            "shared_bytes": 0,
            "dynamic_limit": 0,
            "cooperative": False,
            "tiled": (),
            "explain": generated.context.sites.explain,
            "pieces": generated.rules["pieces"],
        }
        return plan_for(
            generated.name, generated.words, generated.arrays, needs_grid=True, choose=choose, **rules
        )
