"""The throughput rows and their targets, as speeds relative to the fastest peer."""

from typing import Any, NamedTuple

FULL_SIZE = 2**28
OTHER_SIZES = (2**16, 100_003, 2**20, 3_000_017, 2**24, 70_000_027)
SEGMENT_LENGTHS = (16, 24, 33, 64, 100, 256, 600, 1100, 2100, 4096)  # Set beside a plain reduce.
FLOOR = 0.8  # For other sizes, 64-bit types and skewed keys.
_WIDE = {"f32": "f64", "i32": "i64", "u32": "u64"}


class Row(NamedTuple):
    """`kind` names a class in cases.py, and `settings` its attributes."""

    kind: str
    dtype: str
    must: float
    aim: float | None
    has_keys: bool = False
    settings: dict[str, Any] = {}

    def variants(self) -> list[tuple[str, str]]:
        """(dtype, skew) pairs, the row's own first."""
        wide = [(_WIDE[self.dtype], "random")] if self.dtype in _WIDE else []
        return [
            (self.dtype, "random"),
            *wide,
            *((self.dtype, skew) for skew in ("few", "sorted", "equal") * self.has_keys),
        ]


def spelt(items: int) -> str:
    return f"2^{items.bit_length() - 1}" if items.bit_count() == 1 else f"{items:,}"


def title(row: str, dtype: str, skew: str = "random", items: int = FULL_SIZE) -> str:
    return f"{row} {dtype} {spelt(items)} {skew}".removesuffix(" random")


ROWS = {
    "transform": Row("Transform", "f32", 0.98, None),
    "reduce": Row("Reduce", "f32", 1.0, 1.03),
    "map-filter-sum": Row("MapFilterSum", "f32", 1.0, 1.03),
    "scan integers": Row("Scan", "i32", 1.05, 1.3),
    "scan floats": Row("Scan", "f32", 0.95, 1.25),
    "scan bytes": Row("Scan", "u8", 2, 3.5),
    "select": Row("Select", "f32", 1.0, 1.4),
    "histogram": Row("Histogram", "f32", 1.0, 1.1, True),
    "radix sort keys": Row("RadixKeys", "u32", 0.95, 1.3, True),
    "radix sort pairs": Row("RadixPairs", "u32", 1.0, 1.3, True),
    "merge sort": Row("MergeSort", "f32", 1.0, 1.3, True),
    "top 1,024": Row("TopK", "f32", 1.5, 3, True),
    "top 1": Row("TopK", "f32", FLOOR, None, False, {"k": 1}),
    "top 2^20": Row("TopK", "f32", FLOOR, None, False, {"k": 2**20}),
    "segmented reduce, 16": Row("SegmentedReduce", "f32", 0.8, 1.05),
    "segmented reduce, 4,096": Row("SegmentedReduce", "f32", 0.95, 1.0, False, {"length": 4096}),
    "segmented reduce, lopsided": Row(
        "SegmentedReduce", "f32", 20, 55, False, {"length": 4096, "lopsided": True}
    ),
    "unique by key": Row("UniqueByKey", "i32", 0.9, 1.2, True),
    "partition": Row("Partition", "f32", 0.9, 1.2),
    "segmented sort, 16": Row("SegmentedSort", "f32", 0.9, 1.2),
    "segmented sort, 256": Row("SegmentedSort", "f32", 0.9, 1.2, True, {"length": 256}),
    "segmented sort, 4,096": Row("SegmentedSort", "f32", 0.9, 1.2, False, {"length": 4096}),
    "segmented sort, 65,536": Row("SegmentedSort", "f32", 0.9, 1.2, False, {"length": 65536}),
    "lower bound": Row("Bounds", "f32", 0.9, 1.2),
}
