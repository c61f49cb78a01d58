"""Measures Keel beside its peers. Prints each row with its target, and writes them all as JSON.

The GPU groups need PyTorch and the peers, which ci/gpu.sh sets up.
"""

from __future__ import annotations

import argparse
import functools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from math import nan
from pathlib import Path
from typing import Any

from compute_cases import CASES
from results import Result, Run
from stacks import environment
from throughput import segments, throughput
from workers import in_turn

HERE = Path(__file__).parent
HOST_GROUPS = ("host", "dask", "dask-memory", "growth")  # These need no GPU.
PROGRAM_SECONDS = 240
CACHES = (
    *("KEEL_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"),
    *("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_TILE_CACHE_DIR"),
)


def output_of(side: str, *arguments: str, **variables: str) -> Any:
    """The last line that a program prints. One that hangs is stopped, and shows where it was."""
    limited = ["timeout", "--foreground", "--signal=ABRT", str(PROGRAM_SECONDS)]  # Ctrl-C must reach it too.
    done = subprocess.run(
        [*limited, sys.executable, "-X", "faulthandler", *arguments],
        cwd=HERE,
        env=environment(side) | variables,
        stdout=subprocess.PIPE,
        text=True,
    )
    last = done.stdout.rstrip().rpartition("\n")[2]
    if done.returncode:
        raise RuntimeError(
            f"{' '.join(arguments)} ended with status {done.returncode}, after printing {last!r}"
        )
    return json.loads(last)


def cold(side: str, *arguments: str) -> Any:
    with tempfile.TemporaryDirectory() as empty:
        return output_of(side, *arguments, **dict.fromkeys(CACHES, empty))


def mean_of(name: str, results: list[Result], must: float, aim: float) -> Result:
    own, best = (statistics.geometric_mean(result[k] for result in results) for k in (1, 2))
    return Result(f"{name}: geometric mean", own, best, "best", results[0].unit, must, aim)


def host() -> Iterator[Result]:
    for name, (ours, numpy) in output_of("keel", "host_target.py").items():
        yield Result(f"host target: {name}", ours, numpy, "NumPy", "ms", 3 if name == "map-filter-sum" else 1)


def calls() -> Iterator[Result]:
    core = output_of("keel", "core_calls.py")
    yield Result(
        "core.launch, pointers", core["launch_pointers"], core["c_launch"], "C", "us", 1.15, 1.05, True
    )
    yield Result(
        "core.launch, 3 PyTorch tensors", core["launch_tensors"], core["c_launch"], "C", "us", 1.4, 1.15, True
    )
    yield Result("allocate and close", core["allocate_close"], core["c_allocate"], "C", "us", 1.8, 1.3, True)
    ours, theirs = (output_of(side, "bindings_calls.py") for side in ("keel", "bindings"))
    for name in ours:
        yield Result(
            name, ours[name], theirs[name], "nvidia", "us", 0.85 if "Launch" in name else 0.8, None, True
        )
    ours, theirs = (output_of(side, "compute_calls.py", side) for side in ("keel", "nvidia"))
    yield Result(
        "reduce_into, one shot", ours["one_shot"], theirs["one_shot"], "nvidia", "us", 0.25, None, True
    )
    yield Result(
        "make_reduce_into object", ours["prepared"], theirs["prepared"], "nvidia", "us", 0.7, None, True
    )


def one_line() -> Iterator[Result]:
    ours, *peers = (output_of(side, "compute_one_line.py", side) for side in ("keel", "torch", "cupy"))
    musts = {
        "small": (0.95, 2),
        "large": (0.98, None),
        "strided": (0.95, 1.05),
        "axes": (0.9, 2),
        "top-k": (2, 4),
    }
    for group, target in musts.items():
        results = []
        for name in (name for name, case in CASES.items() if case.group == group):
            fastest = min((times[name], peer) for times, peer in zip(peers, ("torch", "CuPy"), strict=True))
            results.append(Result(name, ours[name], *fastest, "us", *target))
        yield from results
        if group in ("small", "axes"):
            yield mean_of(group, results, 1.2, 2)
    axis, whole = (cold("keel", "compute_one_line.py", "first", kind) for kind in ("axis", "sum"))
    yield Result("first call along an axis, cold", axis, whole, "a sum", "s", 2, 1, True)


def dask() -> Iterator[Result]:
    times = output_of("keel", "dask_scaling.py", "speed")
    for name in ("map-filter-sum", "scan", "top 1,024"):
        pair = times[f"{name}, 2"], times[f"{name}, 1"]
        yield Result(f"Dask {name}, two workers", *pair, "one worker", "s", 1.4 if name == "scan" else 0)
    yield Result(
        "Dask sort, two workers", times["sort, 2"], times["sort, one process"], "one process", "s", 0.5
    )


def dask_gpu() -> Iterator[Result]:
    for name, pair in output_of("keel", "dask_scaling.py", "cupy").items():
        yield Result(
            f"Dask {name}, CuPy chunks", *pair, "one process" if name == "sort" else "Dask's own", "s", 0
        )


def dask_memory() -> Iterator[Result]:
    for name, (few, many, large) in output_of("keel", "dask_scaling.py", "memory").items():
        for variant, peak in (("256 chunks of 32 MiB", many), ("64 chunks of 128 MiB", large)):
            yield Result(f"Dask {name}, {variant}", peak, few, "16 chunks of 32 MiB", "MiB", 0, cost=True)


def growth() -> Iterator[Result]:
    for name, measured in output_of("keel", "growth.py").items():
        for unit, (short, long) in measured.items():
            yield Result(f"{name}, {unit} an item", long, short, "a tenth", unit, 0, cost=True)


def beside_cpp(kind: str, rows: dict[str, dict[str, float]]) -> Iterator[Result]:
    for name, times in rows.items():
        for mode, must in (("unchecked", 0.95), ("checked", 0.85)) if "c++" in times else ():
            yield Result(f"{kind} {name}, {mode}", times[mode], times["c++"], "C++", "ms", must, 1.0)


def kernels() -> Iterator[Result]:
    cost = output_of("keel", "jit_calls.py")
    rows = {
        f"@kernel call, 3 PyTorch tensors, grid {grid}": (grid, 1.5, 1.2) for grid in ("inferred", "given")
    }
    rows |= {"tile call": ("tile", 2, 1.4), "tile call, through the autotuner": ("autotuned", 2.5, 1.4)}
    rows |= {
        f"Rust call, with {'an' if kind == 'int' else 'a'} {kind}": (f"rust, {kind}", 1.5, 1.2)
        for kind in ("float", "int", "float32", "piece")
    }
    rows |= {f"@kernel call, {row}": (row, 3, 2) for row in cost if row.endswith("another stream")}
    for name, (row, must, aim) in rows.items():
        yield Result(name, cost[row], cost["c_launch"], "C", "us", must, aim, True)
    yield from beside_cpp("SIMT", output_of("keel", "jit_simt.py"))
    for name, pair in output_of("keel", "jit_science.py").items():
        peer, must = "C order" if "Fortran" in name else "C++", 0.85 if "product" in name else 0.9
        yield Result(f"SIMT {name}", pair["keel"], pair["peer"], peer, "ms", must, 1.0)
    ours, theirs = (cold(side, "jit_first.py", side) for side in ("keel", "numba"))
    yield Result("first @kernel call, cold", ours, theirs, "Numba", "s", 5)


def tiles() -> Iterator[Result]:
    targets = {"product": (0.85, 1.05), "linear": (1.0, 1.1), "attention": (0.9, 1.1), "causal": (0.9, 1.1)}
    targets |= dict.fromkeys(("INT8", "FP8", "fast", "forward"), (0.85, 1.0))
    targets |= dict.fromkeys(("paged", "experts,"), (1.0, 1.3)) | {"decoder": (1.0, None)}
    targets |= {"lesson:": (0, None)}
    rows, means = output_of("keel", "jit_tile.py"), {"product": [], "attention": []}
    for name, times in rows.items():
        (kind, *_), (plain, _, variant) = name.split(), name.partition(", ")
        peers = {side: time for side, time in times.items() if side != "keel"}
        peer = min(times.keys() - {"keel", "compiled"}, key=times.get)
        if variant.endswith("transposed"):
            yield Result(
                f"tile {name}", times["keel"], rows[plain]["keel"], "plain", "ms", 0.9, 1.0, others=peers
            )
            continue
        wanted = (0, None) if variant == "by mma.sync" else targets.get(kind, (0.95, 1.1))
        result = Result(f"tile {name}", times["keel"], peers.pop(peer), peer, "ms", *wanted, others=peers)
        yield result
        means.get("attention" if kind == "causal" else kind + variant, []).append(result)
    for kind, results in means.items():
        yield mean_of(f"tile {kind}", results, 0.97, targets[kind][1])
    ours, theirs = (cold("keel", "jit_tile_first.py", side) for side in ("keel", "triton"))
    yield Result("tile product, first call, cold", ours, theirs, "Triton", "s", 1, 3)


def cutile() -> Iterator[Result]:
    if "KEEL_CUTILE_PYTHONPATH" not in os.environ:
        raise LookupError("Set KEEL_CUTILE_PYTHONPATH to a folder that has NVIDIA's cuda-tile[tileiras]")
    ours, theirs = (output_of(side, "cutile_rows.py") for side in ("keel", "cutile"))
    results = [
        Result(
            f"cuda.tile {name}", min(times.values()), min(theirs[name].values()), "cuTile", "ms", 0.8, 1.15
        )
        for name, times in ours.items()
    ]
    yield from results
    yield mean_of("cuda.tile", results, 1.0, 1.15)
    ours, theirs = (cold(side, "cutile_rows.py", "first") for side in ("keel", "cutile"))
    yield Result("cuda.tile product, first call, cold", ours, theirs, "cuTile", "s", 1, 3)


def rust() -> Iterator[Result]:
    times = output_of("keel", "jit_rust.py")
    yield from beside_cpp("Rust SIMT", times)
    for name, pair in times.items():
        if "python" in pair:
            yield Result(f"Rust {name}", pair["rust"], pair["python"], "Python", "ms", 0.8, 1.0)
    simt, tile, launch = times["register tiles"], times["tensor cores"], times["launch"]
    yield Result("Rust SIMT product, 4096^3 float32", simt["rust"], simt["peer"], "C++", "ms", 0.85, 1.0)
    yield Result("Rust tile product, 8192^3 bf16", tile["rust"], tile["peer"], "cuBLAS", "ms", 0.75, 0.95)
    yield Result("a launch from a Rust program", launch["rust"], launch["c"], "C", "us", 1.1, 1.02, True)


def math() -> Iterator[Result]:
    cost = output_of("keel", "math_calls.py")
    for name, peer, must, aim in [
        ("matmul", "torch matmul", 1.2, 0.8),
        ("advanced matmul", "torch matmul", 1.2, 0.8),
        ("fft", "torch fft", 1.2, 0.8),
        ("Matmul.execute", "C matmul", 1.6, 1.2),
        ("FFT.execute", "C fft", 1.6, 1.2),
        ("FFT.execute, in place", "C fft", 1.6, 1.2),
        ("fft with a prolog", "fft", 2, 1.2),
    ]:
        peer_name = "with none" if peer == "fft" else peer.split()[0]
        yield Result(f"math {name}", cost[name], cost[peer], peer_name, "us", must, aim, True)
    for name, times in output_of("keel", "math_large.py").items():
        ours, targets = (
            times.pop("keel"),
            {"fused": (1.5, 2.5), "random": (0, None)}.get(name.split()[0], (0.97, 1.05)),
        )
        fastest = min(times, key=times.get)
        yield Result(name, ours, times[fastest], fastest, "ms", *targets)
    ours, theirs = (cold(side, "math_first.py", side) for side in ("keel", "nvmath"))
    yield Result("compiling a prolog, cold", ours["compile"], theirs["compile"], "nvmath", "s", 4, 10)
    yield Result("first FFT with a prolog, cold", ours["whole"], theirs["whole"], "nvmath", "s", 4, 10)


def imports() -> Iterator[Result]:
    """Keel imports names on first use, so each statement uses the names that most programs start with."""
    statements = {
        "from cuda.core import Device, LaunchConfig, launch": ("bindings", 3, 10),
        "from cuda.compute import OpKind, reduce_into": ("nvidia", 3, 10),
        "from cuda.bindings.driver import cuInit": ("bindings", 2, 5),
    }
    for statement, (peer, must, aim) in statements.items():
        timed = f"start = time.perf_counter(); {statement}; print(1e3 * (time.perf_counter() - start))"
        program = f"import time, numpy; numpy.row_stack = numpy.vstack; {timed}"
        ours, theirs = (
            statistics.median(output_of(side, "-c", program) for _ in range(3)) for side in ("keel", peer)
        )
        yield Result(f"import {statement.split()[1]}", ours, theirs, "nvidia", "ms", must, aim)


def first(only: list[str], runs: int) -> Iterator[Result]:
    """Each call is alone on the machine, where compilers side by side would slow each other."""
    targets = {"reduce": (10, 30), "scan": (6, 20), "select": (6, 20), "sort": (4, 10)}
    targets = {name: target for name, target in targets.items() if not only or name.startswith((*only,))}
    jobs = [(side, name) for _ in range(runs) for name in targets for side in ("keel", "nvidia")]
    with tempfile.TemporaryDirectory() as scratch:
        commands = [
            (
                ["first_result.py", *job],
                environment(job[0]) | dict.fromkeys(CACHES, tempfile.mkdtemp(dir=scratch)),
            )
            for job in jobs
        ]
        fresh, warm = in_turn(commands), in_turn(commands)
    for name, target in targets.items():
        for state, times, wanted in (("cold", fresh, target), ("next process", warm, (100, 500))):
            ours, theirs = (
                [seconds for job, seconds in zip(jobs, times, strict=True) if job == (side, name)]
                for side in ("keel", "nvidia")
            )
            medians = (nan if None in side else statistics.median(side) for side in (ours, theirs))
            yield Result(f"first {name}, {state}", *medians, "nvidia", "s", *wanted)


@functools.cache
def card() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    done = subprocess.run(query, capture_output=True, text=True)
    return None if done.returncode else done.stdout.strip().replace(", ", ", driver ")


def processor() -> str:
    line = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)
    return f"{line.partition(':')[2].strip()}, two cores"


def main() -> None:
    groups = {
        "throughput": lambda: throughput(options.rows, ["keel", *options.peers]),
        "segments": segments,
        "one-line": one_line,
        "calls": calls,
        "kernels": kernels,
        "tile": tiles,
        "cutile": cutile,
        "rust": rust,
        "math": math,
        "dask-gpu": dask_gpu,
        "imports": imports,
        "first": lambda: first(options.rows, options.runs),
        "host": host,
        "dask": dask,
        "dask-memory": dask_memory,
        "growth": growth,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    about = f"any of {', '.join(groups)}; by default all that need a GPU but cutile, or with none just host"
    parser.add_argument("groups", nargs="*", help=about)
    parser.add_argument(
        "--rows", nargs="+", default=[], help="of throughput and first, only those that start so"
    )
    parser.add_argument("--peers", nargs="+", default=["cub", "torch", "nvidia"], help="the throughput peers")
    parser.add_argument("--runs", type=int, default=3, help="how often each first result is measured")
    parser.add_argument("--json", type=Path, default=HERE.parent / "build" / "benchmarks.json")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(groups):
        parser.error(f"there is no group {unknown.pop()}")
    chosen = options.groups or [group for group in groups if group not in (*HOST_GROUPS, "cutile")]
    if set(chosen) - set(HOST_GROUPS) and not (card() and "KEEL_COMPUTE_PEER_PYTHONPATH" in os.environ):
        reason = (
            "The peers are not set up: run `./pixiw run gpu-bundle && ci/gpu.sh bench`"
            if card()
            else "There is no GPU"
        )
        if options.groups:
            sys.exit(f"{reason}. These groups can be measured: {', '.join(HOST_GROUPS)}.")
        print(f"{reason}. Only the host target is measured.")
        chosen = ["host"]

    print(f"Card: {card() or 'none'}\n{'':46} {'ours':>9} {'peer':>9} {'':11} {'ratio':>8} target")
    run, stopped = Run([], []), False
    for group in chosen:
        start, machine = time.monotonic(), processor() if group in HOST_GROUPS else card()
        run.partial.append(group)
        try:
            for result in groups[group]():
                print(result, flush=True)
                run.results.append(result._replace(group=group, machine=machine))
            if not (options.rows and group in ("throughput", "first")):
                run.partial.remove(group)
        except Exception:  # One failure must not lose the other groups.
            traceback.print_exc()
            stopped = True
        finally:
            run.save(options.json)
            print(f"({group} took {time.monotonic() - start:.0f} s)", flush=True)
    met = sum(result.is_met for result in run.results)
    print(f"{met} of {len(run.results)} rows meet their target. See {options.json}")
    sys.exit(stopped or any(result.has_failed for result in run.results))


if __name__ == "__main__":
    main()
