"""A measured row; and results.json, which holds the latest of each, and from which the docs are written."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

LATEST = Path(__file__).with_name("results.json")


class Result(NamedTuple):
    """A `cost` is ours / peer, and must stay below its target. Otherwise it is a speed: peer / ours.

    A target of 0 is none. `others` has the times of the peers that are not the row's own.
    """

    name: str
    ours: float
    peer: float
    peer_name: str
    unit: str
    must: float
    aim: float | None = None
    cost: bool = False
    note: str = ""
    others: dict[str, float] = {}
    group: str = ""
    machine: str = ""

    @property
    def ratio(self) -> float:
        """NaN if a side failed."""
        above, below = (self.ours, self.peer) if self.cost else (self.peer, self.ours)
        return above / below if below else math.nan

    @property
    def has_failed(self) -> bool:
        return math.isnan(self.ours + self.peer)

    @property
    def is_met(self) -> bool:
        if not self.must:
            return not self.has_failed
        return self.ratio <= self.must if self.cost else self.ratio >= self.must

    def __str__(self) -> str:
        times = f"{self.ours:9.4g} {self.peer:9.4g} {self.unit:3} {self.peer_name:7}"
        verdict = f"{'<=' if self.cost else '>='} {self.must:<5g}{'' if self.is_met else 'MISSED'}"
        others = ", ".join(f"{side} {time:.4g}" for side, time in self.others.items())
        return f"{self.name:46} {times} {self.ratio:7.3f}x {verdict} {others} {self.note}".rstrip()


class Run(NamedTuple):
    """`partial` names the groups that failed, were cut off or were narrowed."""

    results: list[Result]
    partial: list[str] = []

    @classmethod
    def load(cls, path: Path) -> "Run":
        saved = json.loads(path.read_text("utf-8"))
        return cls([Result(**row) for row in saved["results"]], saved["partial"])

    def save(self, path: Path) -> None:
        """A row takes one line, and leaves out its defaults."""
        rows = ",\n".join(json.dumps(_fields(result), ensure_ascii=False) for result in self.results)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'{{"partial": {json.dumps(self.partial)}, "results": [\n{rows}\n]}}\n', "utf-8")


def _fields(result: Result) -> dict[str, Any]:
    defaults = Result._field_defaults.items()
    return {name: value for name, value in result._asdict().items() if (name, value) not in defaults}


def merged(runs: Iterable[Run]) -> Run:
    """A later run replaces each group that it measured whole. Of a partial one it replaces only its rows."""
    groups: dict[str, dict[str, Result]] = {}
    for run in runs:
        for group in dict.fromkeys(result.group for result in run.results):
            rows = {result.name: result for result in run.results if result.group == group}
            groups[group] = groups.get(group, {}) | rows if group in run.partial else rows
    return Run([result for rows in groups.values() for result in rows.values()])
