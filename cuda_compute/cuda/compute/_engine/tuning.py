"""The launch shapes, as measured by benchmarks/tune.py on an H200.

A shape depends on item sizes alone, never on the GPU, so float results have the same bits on every GPU.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

_STATIC_SHARED_BYTES = 36 * 1024  # For a tile, of the 48 KiB that a kernel may declare.
_MOST_ITEMS = 64  # For a thread. More only lengthen the compilation.


class Setting(NamedTuple):
    """Each thread holds `thread_bytes` of items, and `blocks` blocks should fit on a multiprocessor.

    `grid` bounds the grid: in all for a reduction, and otherwise for each multiprocessor. A block prefetches
    the tile `ahead` of its own. `window` is the kernel's own: the tiles in a step of radix sort's
    look-back, the fewest for a histogram's block, the items in a batch of segments, the bytes of a search
    tree, or the width of a block.
    """

    threads: int
    thread_bytes: int
    blocks: int
    grid: int = 0
    loads: str = "normal"
    stores: str = "normal"
    ahead: int = 0
    window: int = 0


# A name that ends in a size is for items of that many bytes.
SETTINGS = {
    "transform": Setting(256, 16, 8),
    "reduce": Setting(512, 128, 2, grid=264, loads="streaming"),
    "segmented_reduce": Setting(128, 128, 9, grid=9, stores="streaming", ahead=2048, window=16384),
    "segmented_reduce/8": Setting(256, 128, 4, grid=4, ahead=1024, window=16384),
    "staged_segments": Setting(128, 128, 10),  # With more blocks, a longer segment among them is slower.
    "staged_segments/8": Setting(256, 128, 4),
    "scan": Setting(512, 128, 2, ahead=64),
    "scan/1": Setting(256, 64, 4, ahead=256),
    "scan/2": Setting(512, 64, 2, ahead=128),
    "scan/8": Setting(256, 256, 2, ahead=96),
    "scan/16": Setting(256, 128, 2, ahead=128),
    "compact": Setting(256, 128, 3, ahead=128),
    "compact/8": Setting(256, 256, 2, ahead=128),
    "compact/16": Setting(256, 256, 2, ahead=128),
    "partition": Setting(512, 128, 2, ahead=96),
    "histogram": Setting(1024, 32, 2, grid=2, window=4),
    "search": Setting(1024, 8, 1, grid=1, window=32768),
    "radix_count": Setting(512, 64, 4, grid=4),
    "radix_keys": Setting(512, 96, 2, ahead=64, window=4),
    "radix_floats": Setting(512, 96, 2, ahead=64, window=4),
    "radix_pairs": Setting(512, 104, 2, window=4),
    "radix_pairs/8": Setting(512, 112, 2, window=4),
    "block_sort": Setting(512, 68, 3),
    "block_sort_large": Setting(1024, 68, 2),
    "merge": Setting(256, 68, 8),
    "merge/16": Setting(256, 68, 4),
    "segmented_sort": Setting(256, 68, 4, grid=5, ahead=1024),
    "reduce_rows": Setting(256, 64, 4, grid=528),
    "reduce_columns": Setting(256, 64, 4, grid=528, window=128),
    "scan_rows": Setting(256, 256, 3, ahead=128),
    "scan_columns": Setting(512, 64, 2, grid=264, window=32),
    "scan_many_rows": Setting(128, 64, 8),
    "scan_many_columns": Setting(128, 64, 8),
    "transpose": Setting(128, 128, 8, window=64),
    "top_k_lines": Setting(256, 64, 4),
    "top_k": Setting(256, 64, 4, grid=128, loads="streaming"),
}


class Tiers(NamedTuple):
    """Which team reduces a segment of which length. As a string it is the C++ type.

    Short segments pass through shared memory if their mean length is above `direct`.
    """

    direct: int
    short: int
    per_lane: int
    medium: int

    def __str__(self) -> str:
        return f"gpu::Tiers<{self.short}, {self.per_lane}, {self.medium}>"


SEGMENT_TIERS = Tiers(4, 64, 32, 2560)
ORDERED_SEGMENT_TIERS = Tiers(8, 64, 1, 1024)  # For an operator that may not commute.
MEDIUM_SEGMENT_BLOCKS = 7  # Teams of lanes need registers, where single threads need many blocks.
POSTED_SEGMENT_BLOCKS = 4  # These keep memory busy. More cost time when nothing is posted.
FEWEST_RADIX_WARPS = 4  # With keys, in a block. Smaller tiles only lengthen the look-back.


def setting_for(name: str, item: int) -> Setting:
    return SETTINGS.get(f"{name}/{item}", SETTINGS[name])


class Shape(NamedTuple):
    """Each thread takes `rows` vectors of `vector` items. As a string it is the C++ type."""

    threads: int
    vector: int
    rows: int
    blocks: int
    ahead: int = 0

    @property
    def tile(self) -> int:
        return self.threads * self.vector * self.rows

    def __str__(self) -> str:
        return f"gpu::Shape<{self.threads}, {self.vector}, {self.rows}, {self.ahead}>"


def _power_of_two_below(limit: int) -> int:
    return 1 << max(limit, 1).bit_length() - 1


def power_of_two_above(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def vector_size(widest: int, held: int = 0) -> int:
    """The items in a 16-byte access, unless what is held for them would not fit in registers."""
    return _power_of_two_below(min(16 // widest, 64 // max(held, 1)))


def _shape(setting: Setting, vector: int, rows: int, item: int, room: int | None) -> Shape:
    """Large items get more registers, and fewer threads if a tile must fit in `room` bytes."""
    threads, held = setting.threads, vector * rows * item
    if room is not None and threads * held > room:
        threads = max(_power_of_two_below(room // held), 64)
        if threads * held > room:
            raise TypeError(
                f"Items of {item} bytes are too large to be reordered on a GPU: reorder their indices"
            )
    return Shape(threads, vector, rows, setting.blocks if item <= 16 else 1, setting.ahead)


def streaming(name: str, widest: int, held: int = 0, *, room: int | None = None) -> Shape:
    """`widest` is the largest item in memory. Items of `held` bytes stay in registers, or in `room`."""
    item = max(widest, held)
    setting = setting_for(name, item)
    vector = vector_size(widest, held)
    rows = max(min(setting.thread_bytes // (vector * item), _MOST_ITEMS // vector), 1)
    return _shape(setting, vector, rows, item, room)


def sorting(name: str, item: int, room: int = _STATIC_SHARED_BYTES) -> Shape:
    """An odd number of items for each thread."""
    setting = setting_for(name, item)
    return _shape(setting, 1, setting.thread_bytes // max(item, 4) | 1, item, room)


def on_lines(name: str, widest: int, held: int, fits: Callable[[int], bool]) -> Shape:
    """With vectors if `fits(their size)`. A thread keeps `held` bytes for each of a vector's items."""
    setting = SETTINGS[name]
    vector = vector_size(widest, held)
    vector = vector if vector > 1 and fits(vector) else 1
    rows = max(
        min(
            setting.thread_bytes // (vector * widest),
            setting.thread_bytes // 4,
            (64 if held <= 4 else 16) // vector,
        ),
        1,
    )
    threads = min(setting.threads, max(_power_of_two_below(_STATIC_SHARED_BYTES // (vector * held)), 32))
    blocks = setting.blocks if held <= 16 else max(setting.blocks // 2, 1) if held <= 32 else 1
    return Shape(threads, vector, rows, blocks)
