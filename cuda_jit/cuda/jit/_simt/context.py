"""What is given to the compilation of one kernel, and what the kernel turns out to need."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from cuda.jit._backend.target import Target
from cuda.jit._language.errors import Rejected
from cuda.jit._language.faults import Sites
from cuda.jit._language.types import round_up
from cuda.jit._runtime.extents import DEFAULT_BLOCKS, Extents

MOST_TENSOR_MAPS = 8


class MapRule(NamedTuple):
    """How the launcher encodes an array's tensor map. By default the last axis is the contiguous one."""

    array: int
    box: tuple[int, ...]
    swizzle: int = 0
    is_stored: bool = False
    contiguous: int | None = None


@dataclasses.dataclass(frozen=True)
class Options:
    checked: bool
    debug: bool
    fma: bool
    block: Extents | None
    cluster: Extents | None
    fastmath: bool = False
    as_numba: bool = False  # Arrays are Mutable, and a thread that has returned holds up no barrier.


class Context:
    """`block` is None if the launch follows from the Disjoint arguments, which have the given ranks."""

    def __init__(
        self,
        name: str,
        target: Target,
        options: Options,
        block: Extents | None,
        disjoint_ranks: Sequence[int],
    ) -> None:
        self.target, self.options, self.sites = target, options, Sites(name)
        self.is_inferred, self._block = block is None, block or options.block
        self.cluster = options.cluster or (1, 1, 1)
        self._most_rank = min(disjoint_ranks, default=None)
        self.rank = 0  # Of the thread index, once one has been asked for.
        self.order: Sequence[int] = range(3)  # The Disjoint arrays' first axes, from the slowest in memory.
        self.sees_layout = False  # It can tell which thread of which block has an index.

        self.headers = ["keel/kernel/view.cuh"]
        self.threads_meet = False  # On the host they then run as fibers.
        self.cooperative = self.maps_cluster = self.stores_in_bulk = self.has_ptx = False
        self.has_dynamic_shared = False
        self.shared_bytes = 0
        self.resident_blocks = 0  # If not 0, so many must fit on a multiprocessor.
        self.most_axes = 1  # Of the arrays that it indexes.
        self.tensor_maps: list[MapRule] = []
        self.declarations: list[str] = []  # C++ of ours, between the headers and the functions.
        self.foreign_source: list[str] = []
        self.links: list[bytes] = []
        self._offsets: dict[Hashable, int] = {}

    @property
    def default_rank(self) -> int:
        return self.rank or self._most_rank or 1

    @property
    def axes(self) -> list[int]:
        """The axes of the thread index that run along x, y and z."""
        return [axis for axis in reversed(self.order) if axis < self.default_rank]

    @property
    def block(self) -> Extents:
        self._block = self._block or DEFAULT_BLOCKS[min(self.default_rank, 3)]
        return self._block

    @block.setter
    def block(self, threads: Extents) -> None:
        self._block = threads

    def index_with(self, rank: int) -> None:
        if not 1 <= rank <= 3:
            raise Rejected(
                f"a thread's index has 1 to 3 axes, not {rank}; thread.index(3) owns the rest whole"
            )
        if self.rank not in (0, rank):
            raise Rejected(f"this index has {rank} axes, but another in the kernel has {self.rank}")
        if self._most_rank is not None and rank > self._most_rank:
            raise Rejected(f"this index has {rank} axes, but a Disjoint argument has only {self._most_rank}")
        self.rank = rank

    def include(self, header: str) -> None:
        self.headers.append(f"keel/kernel/{header}.cuh")

    def need(self, capability: int, feature: str) -> None:
        if 0 < self.target.capability < capability:
            raise Rejected(
                f"{feature} needs sm_{capability} or later, but the GPU is sm_{self.target.capability}"
            )

    def need_gpu(self, feature: str) -> None:
        if self.target.runs_on_host:
            raise Rejected(f"{feature} needs a GPU, sm_75 or later, but the arrays are in host memory")

    def allocate(self, owner: Hashable, size: int) -> int:
        """The offset of a piece of shared memory. The same owner gets the same piece again."""
        self.threads_meet = True
        if owner not in self._offsets:
            self._offsets[owner] = round_up(self.shared_bytes, 128 if size >= 128 else 16)
            self.shared_bytes = self._offsets[owner] + size
        if self.shared_bytes > (limit := self.target.shared_bytes_per_block):
            raise Rejected(
                f"this brings shared memory to {self.shared_bytes} bytes, but a block can have {limit}"
            )
        return self._offsets[owner]

    def tensor_map(self, array: int, box: tuple[int, ...], is_stored: bool) -> int:
        """Loads and stores of one box share a map."""
        for number, known in enumerate(self.tensor_maps):
            if (known.array, known.box) == (array, box):
                self.tensor_maps[number] = known._replace(is_stored=known.is_stored or is_stored)
                return number
        if len(self.tensor_maps) == MOST_TENSOR_MAPS:
            raise Rejected(f"a kernel can copy tiles of at most {MOST_TENSOR_MAPS} pairs of array and shape")
        self.tensor_maps.append(MapRule(array, box, is_stored=is_stored))
        return len(self.tensor_maps) - 1
