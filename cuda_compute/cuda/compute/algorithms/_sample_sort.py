"""The sort with which top-k orders its winners, while they are few enough."""

from __future__ import annotations

from collections.abc import Sequence

from cuda.compute._engine.builder import GATE_KEY, Builder, divide_up, layout
from cuda.compute._engine.tuning import Shape
from cuda.core.dispatch import Call, Entry

_SAMPLES_PER_BUCKET, _MOST_BUCKETS, _GROUPED_ITEMS, _PIVOTS = 8, 2048, 4096, 127  # As in sample_sort.cuh.
_WHOLE = Shape(1024, 1, 1, 1)
_BUCKET = Shape(512, 1, 7, 2)  # With items of 16 bytes it fills the 64 KiB that every GPU has.
MOST_ITEMS = _BUCKET.threads * _GROUPED_ITEMS


def _buckets(n: int) -> int:
    """Of 512 items while that leaves multiprocessors idle, and then of 1,024.

    At that mean size, one bucket in 200,000 is too large for `_BUCKET`. With the most buckets, that is one
    call in 100.
    """
    return min(max(divide_up(n, 1024), min(divide_up(n, 512), 256), 16), _MOST_BUCKETS)


class SampleSorter:
    """The kernels of sample_sort.cuh. The arguments are C++, which may use the `extra` words."""

    def __init__(
        self,
        code: Builder,
        source: str,
        results: str,
        item: tuple[str, int],
        *,
        count: str = "n",
        extra: Sequence[str],
    ) -> None:
        """`results` holds the arguments of `sort_bucket`. `item` is the items' C++ type and their size."""
        type_name, self._item_bytes = item
        job = f"gpu::sample_sort({source}, {count}, buckets, ({type_name}*)splitters, places, starts, seed)"
        words = ["buckets", "splitters", "places", "starts", "seed", *extra]

        def add(name: str, call: str, shape: Shape, shared_bytes: int = 0) -> Entry:
            return code.kernel(
                name,
                "sample_sort",
                f"{job}.{name}{call}",
                words,
                shape,
                shared_bytes=shared_bytes,
                overlapped=True,
            )

        self._choose = add("choose_splitters", f"<{_WHOLE.threads}>()", _WHOLE)
        self._group = add("group_tile", f"<{_WHOLE.threads}>()", _WHOLE)
        self._sort = add("sort_bucket", f"<{_BUCKET}>({results})", _BUCKET, _BUCKET.tile * self._item_bytes)

    def _pieces(self, n: int) -> list[int]:
        buckets, tiles = _buckets(n), divide_up(n, _GROUPED_ITEMS)
        return layout(buckets * self._item_bytes, 2 * n, 2 * tiles * (buckets + 1))

    def scratch(self, call: Call, n: int) -> int:
        return self._pieces(n)[-1]

    def sort(self, call: Call, n: int, scratch: int, *extra: int) -> None:
        buckets = _buckets(n)
        words = (n, buckets, *(scratch + offset for offset in self._pieces(n)[:-1]), GATE_KEY, *extra)
        call.launch(self._choose, divide_up(buckets * _SAMPLES_PER_BUCKET, _PIVOTS), *words)
        call.launch(self._group, divide_up(n, _GROUPED_ITEMS) or 1, *words)
        call.launch(self._sort, buckets, *words)
