"""Merges runs of run.py into results.json, and rewrites every table and the chart of the docs from that.

A page asks for a table with a line `<!-- table: NAME -->` or `<!-- table: NAME ARGUMENT -->` above it, where
NAME is a method of tables.Tables. A table whose group has never been measured stays as it is.
"""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from results import LATEST, Result, Run, merged
from tables import Tables, Unmeasured, chart

ROOT = Path(__file__).parents[1]
TABLE = re.compile(r"^(<!-- table: (\w+) ?(.*) -->\n)((?:\|.*\n)*)", re.MULTILINE)


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def rewritten(results: Sequence[Result], unmeasured: list[str]) -> Iterator[tuple[Path, str]]:
    """Each file's right text. What had to stay as it was is added to `unmeasured`."""
    tables = Tables(results)

    def table(found: re.Match[str]) -> str:
        marker, name, argument, old = found.groups()
        try:
            heading, *rows = getattr(tables, name)(*filter(None, [argument]))
        except Unmeasured as error:
            unmeasured.append(f"{page.relative_to(ROOT)}, table {name}: {error}")
            return found[0]
        lines = [_line(heading), _line(["---"] * len(heading))]
        for cells in rows:
            if len(cells) > 1:
                lines.append(_line(cells))
            else:
                unmeasured.append(f"{page.relative_to(ROOT)}, table {name}: {cells[0]}")
                lines += [line for line in old.splitlines(True) if line.startswith(f"| {cells[0]} |")]
        return marker + "".join(lines)

    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))):
        yield page, TABLE.sub(table, page.read_text("utf-8"))
    try:
        yield ROOT / "docs" / "performance.svg", chart(results)
    except Unmeasured as error:
        unmeasured.append(f"the chart: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "runs", type=Path, nargs="*", default=[], help="what `run.py --json` wrote, oldest first"
    )
    what.add_argument("--check", action="store_true", help="change nothing, and fail if a page differs")
    options = parser.parse_args()
    runs = [Run.load(path) for path in (LATEST, *options.runs)]
    latest = merged(runs)
    unmeasured: list[str] = []
    pages = rewritten(latest.results, unmeasured)
    changed = {path: text for path, text in pages if text != path.read_text("utf-8")}
    names = ", ".join(str(path.relative_to(ROOT)) for path in changed)
    if options.check and changed:
        sys.exit(f"Not as in {LATEST.name}: {names}. `./pixiw run bench-report` rewrites them.")
    if not options.check:
        latest.save(LATEST)
        for path, text in changed.items():
            path.write_text(text, "utf-8")
        missed = (result for result in latest.results if result.note or not result.is_met)
        print("The section of misses should explain these:", *missed, sep="\n")
        print(f"Rewrote {names or 'nothing'}.")
    for group in (group for run in runs for group in run.partial):
        print(f"Only part of the group {group} was measured. Its other rows are older.")
    for part in unmeasured:
        print(f"Left as it was, for want of results: {part}")


if __name__ == "__main__":
    main()
