"""Makes the docs' tables and chart from results. report.py puts them in place."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from compute_cases import CASES
from results import Result
from rows import FULL_SIZE, OTHER_SIZES, ROWS, spelt, title

PEERS = {"nvidia": "NVIDIA's", "cub": "CUB", "torch": "PyTorch"}
MAIN_ROWS = {title(name, row.dtype): name for name, row in ROWS.items()}
GRIDS = {"flat": ("small", "large"), "axes": ("axes",)}  # The one-line calls that have tables of their own.
LESSON = "tile lesson: "  # These rows stand in the tutorial.
HEADLINES = {
    "Radix sort of 2^28 `uint32`": title("radix sort keys", "u32"),
    "An 8192³ `bfloat16` product, as a tile kernel in Python": "tile product 8192 x 8192 x 8192",
    "A Llama 3 8B layer over 4,096 positions, all in tile kernels": "tile decoder layer, prefill of 4,096",
    "The host's cost of `reduce_into`": "reduce_into, one shot",
    "A first reduction with a lambda": "first reduce, cold",
    "The same in the next process": "first reduce, next process",
}


def is_timed(result: Result) -> bool:
    """Not a host's cost, a first call, a mean or a lesson; nor beside Keel itself, or by mma.sync."""
    is_apart = result.peer_name in ("best", "plain", "C order", "Python") or result.name.endswith("mma.sync")
    return not (result.cost or result.unit == "s" or is_apart or result.name.startswith(LESSON))


# The README's areas: the groups that hold each, and which of their rows count.
AREAS: dict[str, tuple[str, Callable[[Result], bool]]] = {
    "Algorithms at 2^28 items": ("throughput", lambda result: result.name in MAIN_ROWS),
    "Algorithms on other sizes, types and keys": ("throughput", lambda result: result.name not in MAIN_ROWS),
    "One-line calls": ("one-line", is_timed),
    "SIMT kernels in Python": ("kernels", is_timed),
    "Tile kernels": ("tile", is_timed),
    "cuTile programs": ("cutile", is_timed),
    "Rust kernels": ("rust", is_timed),
    "`cuda.math`": ("math", is_timed),
    "A launch, beside the bare call from C": ("kernels", lambda result: result.cost),
    "First results and imports": ("first imports", lambda result: True),
    "The host target, beside NumPy": ("host", is_timed),
}


class Unmeasured(LookupError):
    """The results lack a group or a row."""


def figure(value: float) -> str:
    if math.isnan(value):
        return "failed"
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _time(value: float, unit: str) -> str:
    return figure(value) + ("" if math.isnan(value) else f" {unit.replace('us', 'µs')}")


def _ratio(result: Result) -> str:
    """Bold if it misses its target."""
    text = f"{result.ratio:.3f}" if abs(result.ratio - result.must) < 0.01 else figure(result.ratio)
    return text if result.is_met else f"**{text}**"


def _speed(result: Result) -> float:
    return 1 / result.ratio if result.cost else result.ratio


def _worst(results: Iterable[Result]) -> Result:
    return min(results, key=lambda result: 0 if result.has_failed else _speed(result))


def _name(result: Result) -> str:
    return result.name.removeprefix("host target: ").removeprefix(LESSON).removesuffix(f" {spelt(FULL_SIZE)}")


def _times(result: Result) -> list[str]:
    peer = f"{_time(result.peer, result.unit)}, {PEERS.get(result.peer_name, result.peer_name)}"
    if "compiled" in result.others:
        peer += f"; {_time(result.others['compiled'], result.unit)}, compiled"
    return [_time(result.ours, result.unit), peer]


def _beside_peers(results: Sequence[Result]) -> Iterator[list[str]]:
    yield ["", "Keel", "Peer", "Cost" if results[0].cost else "Speed", "Target"]
    for result in results:
        target = f"{'≤' if result.cost else '≥'} {result.must:g}" if result.must else "none"
        yield [_name(result), *_times(result), _ratio(result), target]


def _on(results: Iterable[Result]) -> str:
    return "On " + " and ".join(dict.fromkeys(result.machine.partition(",")[0] for result in results))


class Tables:
    """Each public method that yields rows of cells is a table, and yields its heading first.

    A row that is only a first cell has no results, and stays as it is on the page.
    """

    def __init__(self, results: Sequence[Result]) -> None:
        self._results, self._by_name = results, {result.name: result for result in results}

    def _row(self, name: str) -> Result:
        if name not in self._by_name:
            raise Unmeasured(f"the row {name!r}")
        return self._by_name[name]

    def _groups(self, names: str) -> list[Result]:
        if missing := set(names.split()) - {result.group for result in self._results}:
            raise Unmeasured(f"the group {min(missing)!r}")
        return [result for name in names.split() for result in self._results if result.group == name]

    def _listed(self, groups: str, cost: bool) -> Iterator[list[str]]:
        in_grids = {name for name, case in CASES.items() if any(case.group in g for g in GRIDS.values())}
        rows = (r for r in self._groups(groups) if r.name not in in_grids and not r.name.startswith(LESSON))
        return _beside_peers([result for result in rows if result.cost == cost])

    def speeds(self, groups: str) -> Iterator[list[str]]:
        yield from self._listed(groups, cost=False)

    def costs(self, groups: str) -> Iterator[list[str]]:
        yield from self._listed(groups, cost=True)

    def lesson(self, start: str) -> Iterator[list[str]]:
        if not (results := [result for result in self._results if result.name.startswith(LESSON + start)]):
            raise Unmeasured(f"the rows {LESSON + start!r}")
        yield [_on(results), "Keel", "Peer", "Speed"]
        yield from ([_name(result), *_times(result), figure(result.ratio)] for result in results)

    def machines(self) -> Iterator[list[str]]:
        yield ["Machine", "Groups"]
        for machine in dict.fromkeys(result.machine for result in self._results):
            groups = dict.fromkeys(result.group for result in self._results if result.machine == machine)
            yield [machine, ", ".join(groups)]

    def throughput(self) -> Iterator[list[str]]:
        self._groups("throughput")
        yield from _beside_peers([self._row(name) for name in MAIN_ROWS])

    def other_inputs(self) -> Iterator[list[str]]:
        """Where a cell covers several inputs, it has the worst."""

        def worst(name: str, variants: Sequence[tuple[str, str]], sizes: Sequence[int]) -> str:
            found = [self._row(title(name, *variant, items)) for variant in variants for items in sizes]
            return _ratio(_worst(found)) if found else ""

        self._groups("throughput")
        yield ["", *map(spelt, OTHER_SIZES), "64-bit", "Skewed"]
        for name, row in ROWS.items():
            (own, *others), sizes = row.variants(), (*OTHER_SIZES, FULL_SIZE)
            wide, skewed = ([v for v in others if (v[1] == "random") == wanted] for wanted in (True, False))
            by_size = (worst(name, [own], [items]) for items in OTHER_SIZES)
            yield [name, *by_size, worst(name, wide, sizes), worst(name, skewed, sizes)]

    def segments(self) -> Iterator[list[str]]:
        results = self._groups("segments")
        yield ["Length", *(result.name.removeprefix("segments of ") for result in results)]
        yield ["Speed", *map(_ratio, results)]

    def grid(self, which: str) -> Iterator[list[str]]:
        """One-line calls: a row for each input, and a column for each call."""
        rows: dict[str, dict[str, str]] = {}
        for result in (self._row(name) for name, case in CASES.items() if case.group in GRIDS[which]):
            call, _, subject = result.name.split(" ", 2)
            rows.setdefault(subject, {})[f"`{call}`"] = f"{_ratio(result)} ({figure(result.ours)})"
        yield ["", *next(iter(rows.values()))]
        yield from ([subject, *cells.values()] for subject, cells in rows.items())

    def growth(self) -> Iterator[list[str]]:
        results = self._groups("growth")
        yield ["Call", "Nanoseconds an item", "Bytes an item"]
        for time, memory in zip(results[::2], results[1::2], strict=True):
            peaks = f"{memory.peer:.1f}, {memory.ours:.1f}"
            yield [time.name.rpartition(", ")[0], f"{figure(time.peer)}, {figure(time.ours)}", peaks]

    def dask_memory(self) -> Iterator[list[str]]:
        results = self._groups("dask-memory")
        sizes = [results[0].peer_name, *(result.name.rpartition(", ")[2] for result in results[:2])]
        yield ["The higher peak of two workers", *sizes]
        for many, large in zip(results[::2], results[1::2], strict=True):
            peaks = (_time(peak, many.unit) for peak in (many.peer, many.ours, large.ours))
            yield [many.name.rpartition(", ")[0], *peaks]

    def headlines(self) -> Iterator[list[str]]:
        found = {text: self._by_name[name] for text, name in HEADLINES.items() if name in self._by_name}
        yield [_on(found.values()), "Keel", "Peer"]
        yield from ([text, *(_times(found[text]) if text in found else ())] for text in HEADLINES)

    def areas(self) -> Iterator[list[str]]:
        yield ["Area", "Speed: geometric mean", "Worst row"]
        for area, (groups, counts) in AREAS.items():
            try:
                results = list(filter(counts, self._groups(groups)))
            except Unmeasured:
                yield [area]
                continue
            mean = statistics.geometric_mean(_speed(result) for result in results if not result.has_failed)
            worst = _worst(results)
            yield [area, figure(mean), f"{figure(_speed(worst))}, {_name(worst)}"]


def chart(results: Sequence[Result]) -> str:
    """Bars from the peer's speed to Keel's, on a logarithmic scale."""
    speeds = {MAIN_ROWS[result.name]: result.ratio for result in results if result.name in MAIN_ROWS}
    if len(speeds) < len(MAIN_ROWS):
        raise Unmeasured("the group 'throughput'")
    origin, doubling, pitch, bottom = 260, 70, 20, 30 + 20 * len(speeds)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for power in range(7):
        x, label = origin + doubling * power, f"{2**power}&#215;" if power else "the peer"
        parts.append(f'<path d="M{x} 24V{bottom}" stroke="{"#ddd" if power else "#555"}"/>')
        parts.append(f'<text x="{x}" y="16" text-anchor="middle">{label}</text>')
    for row, (name, speed) in enumerate(sorted(speeds.items(), key=lambda item: -item[1])):
        y, length = 40 + pitch * row, 0 if math.isnan(speed) else doubling * math.log2(speed)
        colour = "#2a6fb0" if speed >= 1 else "#c4571a"
        parts.append(f'<path d="M{origin} {y}h{length:.1f}" stroke="{colour}" stroke-width="13"/>')
        parts.append(f'<text x="{origin - 30}" y="{y + 4}" text-anchor="end">{name}</text>')
        parts.append(f'<text x="{origin + max(length, 0) + 5:.1f}" y="{y + 4}">{figure(speed)}</text>')
    frame = f'width="740" height="{bottom + 6}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
