"""The groups that time algorithms on the GPU, each side in processes of its own."""

import math
from collections.abc import Iterator

from results import Result
from rows import FLOOR, FULL_SIZE, OTHER_SIZES, ROWS, SEGMENT_LENGTHS, title
from workers import Job, deal, run_jobs

PROCESSES = {"keel": 5, "cub": 1, "torch": 1, "nvidia": 10}  # In proportion to what each must compile.


def _result(job: Job, sides: dict[str, Job]) -> Result:
    row, ours = ROWS[job["row"]], sides["keel"]
    notes = [f"{side}: {found['error']}" for side, found in sides.items() if "error" in found]
    allowed = 1.1 * sides.get("cub", {}).get("storage", math.inf) + 2**20
    if ours.get("storage", 0) > allowed:
        notes.append(f"storage {ours['storage']} > {allowed:.0f}")
    peers = {side: found["ms"] for side, found in sides.items() if side != "keel" and "ms" in found}
    fastest = min(peers, key=peers.__getitem__, default="none")
    is_main = (job["dtype"], job["skew"], job["items"]) == (row.dtype, "random", FULL_SIZE)
    return Result(
        title(**job),
        ours.get("ms", math.nan),
        peers.pop(fastest, math.nan),
        fastest,
        "ms",
        *((row.must, row.aim) if is_main else (FLOOR, None)),
        note="; ".join(notes),
        others=peers,
    )


def throughput(only: list[str], sides: list[str]) -> Iterator[Result]:
    groups: dict[tuple[str, str], list[Job]] = {}
    for name, row in ROWS.items():
        for dtype, skew in row.variants() if not only or name.startswith((*only,)) else ():
            jobs = [
                {"row": name, "dtype": dtype, "skew": skew, "items": n} for n in (FULL_SIZE, *OTHER_SIZES)
            ]
            groups.setdefault((row.kind, dtype), []).extend(jobs)
    done = run_jobs([share for side in sides for share in deal(side, list(groups.values()), PROCESSES[side])])
    for job in (job for group in groups.values() for job in group):
        yield _result(job, {found["side"]: found for found in done if job.items() <= found.items()})


def segments() -> Iterator[Result]:
    job = {"dtype": "f32", "skew": "random", "items": FULL_SIZE}
    jobs = [job | {"row": "segmented reduce, 16", "settings": {"length": n}} for n in SEGMENT_LENGTHS]
    plain, *done = run_jobs([("keel", [job | {"row": "reduce"}, *jobs])])
    for length, result in zip(SEGMENT_LENGTHS, done, strict=True):
        times = (each.get("ms", math.nan) for each in (result, plain))
        yield Result(
            f"segments of {length:,}", *times, "reduce", "ms", 0.85, 1.0, note=result.get("error", "")
        )
