"""Times candidate launch settings for cuda.compute's kernels, the fastest first.

Each argument is ROW[/DTYPE[/LOG2_ITEMS]]:SETTING:FIELD=A,B:FIELD=C,D and tries every combination, as in
`scan integers:scan:threads=256,512:thread_bytes=64,128`. Rows are in rows.py, and settings in tuning.py.
"""

import itertools
import os
import sys
from typing import Any

from rows import FULL_SIZE, ROWS
from workers import Job, deal, run_jobs

from cuda.compute._engine.tuning import SETTINGS


def jobs_for(request: str) -> list[Job]:
    subject, name, *fields = request.split(":")
    row, dtype, size = (*subject.split("/"), "", "")[:3]
    base = SETTINGS.get(name) or SETTINGS[name.partition("/")[0]]
    choices: dict[str, list[Any]] = {}
    for field in fields:
        key, values = field.split("=")
        choices[key] = [int(value) if value.isdigit() else value for value in values.split(",")]
    items = 2 ** int(size) if size else FULL_SIZE
    job = {"row": row, "dtype": dtype or ROWS[row].dtype, "skew": "random", "items": items}
    tried = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    return [
        job
        | {
            "title": f"{subject} {name}",
            "tried": one,
            "tuning": SETTINGS | {name: base._replace(**one)},
        }
        for one in tried
    ]


def main() -> None:
    jobs = [job for request in sys.argv[1:] for job in jobs_for(request)]
    results = run_jobs(deal("keel", [[job] for job in jobs], min(os.cpu_count() or 1, 8)))
    for title in dict.fromkeys(job["title"] for job in jobs):
        print(title)
        for result in sorted((r for r in results if r["title"] == title), key=lambda r: r.get("ms", 1e9)):
            tried = " ".join(f"{key}={value}" for key, value in result["tried"].items())
            print(f"  {result['ms']:9.4f} ms  {tried}" if "ms" in result else f"  {result['error']}  {tried}")


if __name__ == "__main__":
    main()
