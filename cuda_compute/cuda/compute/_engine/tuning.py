"""The launch shapes, as measured by benchmarks/tune.py on an H100.

A shape depends on item sizes alone, never on the GPU, so float results have the same bits on every GPU.
"""

from __future__ import annotations

from typing import NamedTuple

_STATIC_SHARED_BYTES = 36 * 1024  # For a tile, of the 48 KiB that a kernel may declare.


class Setting(NamedTuple):
    """Each thread holds `thread_bytes` of items, and `blocks` blocks should fit on a multiprocessor.

    `grid` bounds the grid: in all for a reduction, and otherwise for each multiprocessor.
    """

    threads: int
    thread_bytes: int
    blocks: int
    grid: int = 0
    loads: str = "normal"
    stores: str = "normal"
    window: int = 0


SETTINGS = {
    "transform": Setting(256, 32, 8),
    "reduce": Setting(256, 64, 8, grid=4224, loads="streaming"),
    "segmented_reduce": Setting(256, 64, 6, grid=6),
    "scan": Setting(256, 128, 4),
    "compact": Setting(256, 128, 4),
    "histogram": Setting(512, 64, 4, grid=4, loads="streaming"),
    "radix_count": Setting(512, 64, 4, grid=4),
    "radix_keys": Setting(384, 96, 2, window=4),
    "radix_pairs": Setting(512, 128, 2, window=4),
    "block_sort": Setting(512, 68, 2),
    "merge": Setting(256, 68, 4),
    "segmented_sort": Setting(256, 68, 3, grid=4),
    "top_k": Setting(256, 64, 6, grid=6, loads="streaming"),
}


class Shape(NamedTuple):
    """Each thread takes `rows` vectors of `vector` items. As a string it is the C++ type."""

    threads: int
    vector: int
    rows: int
    blocks: int

    @property
    def tile(self) -> int:
        return self.threads * self.vector * self.rows

    def __str__(self) -> str:
        return f"gpu::Shape<{self.threads}, {self.vector}, {self.rows}>"


def _power_of_two_below(limit: int) -> int:
    return 1 << max(limit, 1).bit_length() - 1


def _fitted(setting: Setting, vector: int, rows: int, item: int) -> Shape:
    """Large items get fewer threads, so that a tile fits in shared memory, and more registers."""
    held = vector * rows * item
    threads = min(setting.threads, max(_power_of_two_below(_STATIC_SHARED_BYTES // held), 64))
    if threads * held > _STATIC_SHARED_BYTES:
        raise TypeError(
            f"Items of {item} bytes are too large to be reordered on a GPU: reorder their indices"
        )
    return Shape(threads, vector, rows, setting.blocks if item <= 16 else 1)


def streaming(name: str, widest: int, held: int = 0, *, staged: bool = False) -> Shape:
    """`widest` is the largest item in memory. Items of `held` bytes stay in registers, or are `staged`."""
    setting = SETTINGS[name]
    vector = _power_of_two_below(min(16 // widest, 64 // max(held, 1)))
    rows = max(setting.thread_bytes // (vector * max(widest, held)), 1)
    if staged:
        return _fitted(setting, vector, rows, held)
    return Shape(setting.threads, vector, rows, setting.blocks if max(widest, held) <= 16 else 1)


def sorting(name: str, item: int) -> Shape:
    """An odd number of items for each thread."""
    setting = SETTINGS[name]
    return _fitted(setting, 1, setting.thread_bytes // max(item, 4) | 1, item)
