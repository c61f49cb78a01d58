"""The throughput cases: their data, each library's way to run them, and the check of a result.

PyTorch makes the data and the references. `prepare` takes a `cuda.compute`, Keel's or NVIDIA's, and returns
a function that runs the case and the bytes of its temporary storage. CUB's C++ is in cub/peer.cu.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

Prepared = tuple[Callable[[], Any], int]
DTYPES = {
    "f32": "float32",
    "f64": "float64",
    "i32": "int32",
    "i64": "int64",
    "u8": "uint8",
    "u32": "uint32",
    "u64": "uint64",
}


def random(n: int, dtype: str, skew: str = "random") -> torch.Tensor:
    """Floats lie in [0, 1) and integers use all their bits. Unsigned ones are held as signed, for PyTorch."""
    kind = getattr(torch, DTYPES[dtype if dtype == "u8" else dtype.replace("u", "i")])
    if kind.is_floating_point:
        x = torch.rand(n, dtype=kind, device="cuda")
    else:
        x = torch.empty(n, dtype=kind, device="cuda").random_(torch.iinfo(kind).min, None)
    if skew == "sorted":
        return flip_sign(flip_sign(x, dtype).sort().values, dtype)
    distinct = {"random": 0, "few": 16, "equal": 1}[skew]
    return x[torch.randint(distinct, (n,), device="cuda")] if distinct else x


def flip_sign(x: torch.Tensor, dtype: str) -> torch.Tensor:
    """Makes signed order agree with unsigned order, and back."""
    return x ^ torch.iinfo(x.dtype).min if dtype in ("u32", "u64") else x


def two_calls(algorithm: Any, **arguments: Any) -> Prepared:
    size = algorithm(temp_storage=None, **arguments)
    storage = torch.empty(size, dtype=torch.uint8, device="cuda")
    return lambda: algorithm(temp_storage=storage, **arguments), size


def is_keel(compute: Any) -> bool:
    return hasattr(compute, "lazy")


class Case:
    """`arrays` and `m` are what CUB's function takes. `outputs` are spoilt before a checked run."""

    cub: str
    m = 0
    arrays: list[torch.Tensor]
    outputs: list[torch.Tensor]
    with_torch: Callable[[], Any] | None = None

    def __init__(self, n: int, dtype: str, skew: str) -> None:
        self.n, self.dtype, self.zero = n, dtype, np.zeros(1, DTYPES[dtype])
        self.x = random(n, dtype, skew)
        self.y = torch.empty_like(self.x)
        self.count = torch.zeros(2, dtype=torch.int64, device="cuda")
        self.arrays, self.outputs = [self.x, self.y], [self.y]
        self.set_up()

    def set_up(self) -> None:
        pass

    def prepare(self, compute: Any) -> Prepared | None:
        raise AssertionError("a case defines prepare")

    def is_right(self) -> bool:
        raise AssertionError("a case defines is_right")


class Transform(Case):
    cub = "transform"

    def prepare(self, compute: Any) -> Prepared:
        two, one = self.zero.dtype.type(2), self.zero.dtype.type(1)
        given = {"d_in": self.x, "d_out": self.y, "op": lambda v: two * v + one}
        transform = compute.make_unary_transform(**given)
        return lambda: transform(num_items=self.n, **given), 0

    def set_up(self) -> None:
        self.one = torch.ones((), dtype=self.x.dtype)

    def with_torch(self) -> None:
        torch.add(self.one, self.x, alpha=2, out=self.y)

    def is_right(self) -> bool:
        return torch.equal(self.y, 2 * self.x + 1)


class Reduce(Case):
    cub = "reduce"

    def prepare(self, compute: Any) -> Prepared:
        given = {"d_in": self.x, "d_out": self.y[:1], "op": compute.OpKind.PLUS, "h_init": self.zero}
        return two_calls(compute.make_reduce_into(**given), num_items=self.n, **given)

    def with_torch(self) -> None:
        torch.sum(self.x, 0, out=self.y[0])

    def is_right(self) -> bool:
        return abs(self.y[0].item() / self.x.sum(dtype=torch.float64).item() - 1) < 1e-4


class MapFilterSum(Case):
    cub = "map_filter_sum"
    total: Any = None

    def prepare(self, compute: Any) -> Prepared:
        limit, zero = self.zero.dtype.type(0.25), self.zero[0]
        if is_keel(compute):
            pipeline = compute.lazy(self.x).map(lambda v: v * v).filter(lambda v: v < limit)
            return lambda: setattr(self, "total", pipeline.sum()), 0
        squares = compute.TransformIterator(self.x, lambda v: v * v if v * v < limit else zero)
        given = {"d_in": squares, "d_out": self.y[:1], "op": compute.OpKind.PLUS, "h_init": self.zero}
        return two_calls(compute.make_reduce_into(**given), num_items=self.n, **given)

    def is_right(self) -> bool:
        squares = self.x * self.x
        expected = (squares * (squares < 0.25)).sum(dtype=torch.float64).item()
        return abs((self.y[0] if self.total is None else self.total).item() / expected - 1) < 1e-4


class Scan(Case):
    cub = "scan"

    def prepare(self, compute: Any) -> Prepared:
        given = {"d_in": self.x, "d_out": self.y, "op": compute.OpKind.PLUS, "init_value": None}
        return two_calls(compute.make_inclusive_scan(**given), num_items=self.n, **given)

    def with_torch(self) -> None:
        torch.cumsum(self.x, 0, dtype=self.x.dtype, out=self.y)

    def is_right(self) -> bool:
        if self.x.is_floating_point():
            return torch.allclose(self.y.double(), self.x.cumsum(0, dtype=torch.float64), rtol=1e-3)
        return torch.equal(self.y, self.x.cumsum(0, dtype=self.x.dtype))


class Select(Case):
    cub = "select"

    def set_up(self) -> None:
        self.arrays += [self.count]

    def prepare(self, compute: Any) -> Prepared:
        half = self.zero.dtype.type(0.5)
        given = {
            "d_in": self.x,
            "d_out": self.y,
            "d_num_selected_out": self.count,
            "cond": lambda v: v < half,
        }
        return two_calls(compute.make_select(**given), num_items=self.n, **given)

    def is_right(self) -> bool:
        return torch.equal(self.y[: self.count[0]], self.x[self.x < 0.5])


class Partition(Case):
    cub = "partition"

    def set_up(self) -> None:
        self.outputs += [torch.empty_like(self.x), torch.empty_like(self.x)]
        self.arrays = [self.x, *self.outputs, self.count]

    def prepare(self, compute: Any) -> Prepared:
        quarter, half = self.zero.dtype.type(0.25), self.zero.dtype.type(0.5)
        names = ("d_in", "d_first_part_out", "d_second_part_out", "d_unselected_out", "d_num_selected_out")
        given: dict[str, Any] = dict(zip(names, self.arrays, strict=True))
        given |= {"select_first_part_op": lambda v: v < quarter, "select_second_part_op": lambda v: v < half}
        return two_calls(compute.make_three_way_partition(**given), num_items=self.n, **given)

    def is_right(self) -> bool:
        x = self.x
        parts = x[x < 0.25], x[(x >= 0.25) & (x < 0.5)], x[x >= 0.5]
        counts_agree = self.count.tolist() == [len(part) for part in parts[:2]]
        return counts_agree and all(
            torch.equal(y[: len(p)], p) for y, p in zip(self.outputs, parts, strict=True)
        )


class UniqueByKey(Case):
    """Random keys come in runs of mean length 2."""

    cub = "unique_by_key"

    def set_up(self) -> None:
        self.keys = self.x & 1
        self.outputs += [torch.empty_like(self.x)]
        self.arrays = [self.keys, self.x, *self.outputs, self.count]

    def prepare(self, compute: Any) -> Prepared:
        names = ("d_in_keys", "d_in_items", "d_out_keys", "d_out_items", "d_out_num_selected")
        given: dict[str, Any] = dict(zip(names, self.arrays, strict=True), op=compute.OpKind.EQUAL_TO)
        return two_calls(compute.make_unique_by_key(**given), num_items=self.n, **given)

    def is_right(self) -> bool:
        starts = torch.ones_like(self.keys, dtype=torch.bool)
        starts[1:] = self.keys[1:] != self.keys[:-1]
        pairs = zip(self.outputs, (self.keys, self.x), strict=True)
        return all(torch.equal(y[: self.count[0]], x[starts]) for y, x in pairs)


class Histogram(Case):
    cub = "histogram"

    def set_up(self) -> None:
        self.y = torch.empty(256, dtype=torch.int32, device="cuda")
        self.arrays, self.outputs = [self.x, self.y], [self.y]

    def prepare(self, compute: Any) -> Prepared:
        given = {"d_samples": self.x, "d_histogram": self.y, "num_samples": self.n}
        given |= {
            "h_num_output_levels": np.array([257], np.int32),
            "h_lower_level": self.zero,
            "h_upper_level": self.zero + 1,
        }
        return two_calls(compute.make_histogram_even(**given), **given)

    def is_right(self) -> bool:
        edges = torch.arange(257, dtype=self.x.dtype, device="cuda") / 256
        return torch.equal(self.y.long(), torch.searchsorted(self.x.sort().values, edges).diff())


class RadixKeys(Case):
    cub = "radix_keys"

    def prepare(self, compute: Any) -> Prepared:
        names = ("d_in_keys", "d_out_keys", "d_in_values", "d_out_values")
        unsigned = [array.view(getattr(torch, DTYPES[self.dtype])) for array in self.arrays]
        given = dict.fromkeys(names) | dict(zip(names, unsigned, strict=False))
        return two_calls(
            compute.make_radix_sort(order=compute.SortOrder.ASCENDING, **given), num_items=self.n, **given
        )

    def is_right(self) -> bool:
        return torch.equal(flip_sign(self.y, self.dtype), flip_sign(self.x, self.dtype).sort().values)


class RadixPairs(RadixKeys):
    cub = "radix_pairs"

    def set_up(self) -> None:
        self.outputs += [torch.empty_like(self.x)]
        self.arrays += [torch.arange(self.n, dtype=self.x.dtype, device="cuda"), self.outputs[1]]

    def is_right(self) -> bool:
        keys, order = flip_sign(self.x, self.dtype).sort(stable=True)
        return torch.equal(flip_sign(self.y, self.dtype), keys) and torch.equal(self.outputs[1].long(), order)


class MergeSort(Case):
    cub = "merge_sort"

    def prepare(self, compute: Any) -> Prepared:
        given = {"d_in_keys": self.x, "d_in_values": None, "d_out_keys": self.y, "d_out_values": None}
        given |= {"op": compute.OpKind.LESS}
        return two_calls(compute.make_merge_sort(**given), num_items=self.n, **given)

    def is_right(self) -> bool:
        return torch.equal(self.y, self.x.sort().values)


class TopK(Case):
    """Keel's result is sorted and stable. The peers need only find the same values."""

    cub, k = "top_k", 1024

    def set_up(self) -> None:
        self.m = min(self.k, self.n // 4)
        self.y, self.indices = self.y[: self.m], torch.empty(self.m, dtype=torch.int64, device="cuda")
        self.arrays, self.outputs = [self.x, self.y, self.indices], [self.y, self.indices]

    def prepare(self, compute: Any) -> Prepared | None:
        if not is_keel(compute):
            return None
        from cuda.compute.algorithms._top_k import run_top_k

        given = {
            "d_in": self.x,
            "d_out": self.y,
            "d_out_indices": self.indices,
            "k": self.m,
            "num_items": self.n,
        }
        return lambda: compute.top_k_into(**given), run_top_k(
            *self.arrays, None, self.n, self.m, True, None, None
        )

    def with_torch(self) -> None:
        torch.topk(self.x, self.m, sorted=False, out=(self.y, self.indices))

    def is_right(self) -> bool:
        best = self.x.sort(descending=True).values[: self.m]
        return torch.equal(self.y.sort(descending=True).values, best) and torch.equal(
            self.x[self.indices], self.y
        )


class Segmented(Case):
    """Segments of one `length`, and a last one with the rest. With `lopsided` that is half of the items."""

    length, lopsided = 16, False

    def set_up(self) -> None:
        last = self.n // 2 if self.lopsided else self.n - 1
        starts = torch.arange(0, last + 1, self.length, dtype=torch.int32, device="cuda")
        self.offsets = torch.cat([starts, starts.new_tensor([self.n])])
        self.m = len(self.offsets) - 1
        self.ends = {"start_offsets_in": self.offsets[:-1], "end_offsets_in": self.offsets[1:]}
        self.arrays += [self.offsets]


class SegmentedReduce(Segmented):
    cub = "segmented_reduce"

    def prepare(self, compute: Any) -> Prepared:
        given = {"d_in": self.x, "d_out": self.y, "op": compute.OpKind.PLUS, "h_init": self.zero, **self.ends}
        hint = None if is_keel(compute) or self.lopsided else self.length
        return two_calls(
            compute.make_segmented_reduce(**given), num_segments=self.m, max_segment_size=hint, **given
        )

    def is_right(self) -> bool:
        totals = torch.cat([self.x.new_zeros(1), self.x]).cumsum(0, dtype=torch.float64)
        return torch.allclose(
            self.y[: self.m].double(), totals[self.offsets.long()].diff(), rtol=1e-3, atol=1e-4
        )


class SegmentedSort(Segmented):
    cub = "segmented_sort"

    def prepare(self, compute: Any) -> Prepared:
        given = {
            "d_in_keys": self.x,
            "d_out_keys": self.y,
            "d_in_values": None,
            "d_out_values": None,
            **self.ends,
        }
        sort = compute.make_segmented_sort(order=compute.SortOrder.ASCENDING, **given)
        return two_calls(sort, num_items=self.n, num_segments=self.m, **given)

    def is_right(self) -> bool:
        padded = torch.nn.functional.pad(self.x, (0, -self.n % self.length), value=torch.inf)
        return torch.equal(self.y, padded.view(-1, self.length).sort().values.view(-1)[: self.n])


class Bounds(Case):
    """Seeks n values among n / 256."""

    cub = "bounds"

    def set_up(self) -> None:
        self.m = self.n // 256
        self.data = random(self.m, self.dtype, "sorted")
        self.y = torch.empty(self.n, dtype=torch.int64, device="cuda")
        self.arrays, self.outputs = [self.data, self.x, self.y], [self.y]

    def prepare(self, compute: Any) -> Prepared:
        given = {"d_data": self.data, "d_values": self.x, "d_out": self.y.view(torch.uint64), "comp": None}
        search = compute.make_lower_bound(**given)
        return lambda: search(num_items=self.m, num_values=self.n, **given), 0

    def with_torch(self) -> None:
        torch.searchsorted(self.data, self.x, out=self.y)

    def is_right(self) -> bool:
        return torch.equal(self.y, torch.searchsorted(self.data, self.x))


def make(kind: str, n: int, dtype: str, skew: str, **settings: Any) -> Case:
    torch.manual_seed(0)
    return type(kind, (globals()[kind],), settings)(n, dtype, skew)
