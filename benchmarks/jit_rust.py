"""Rust kernels beside CUDA C++ and beside Keel's Python. Prints {row: {side: ms}}.

`--save FOLDER` builds the kernels for a host with no Rust, which names that folder in KEEL_RUST_SAVED.
`--rebuild` needs no GPU, and prints the seconds from a changed source to its cubin.
"""

import functools
import inspect
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jit_simt import CALLS, ROUNDS, ROWS, SIDE, SOURCE, TILE

from cuda import compute
from cuda.compute.op import RawOp
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch
from cuda.jit import rust, tile

CRATE = Path(__file__).with_suffix(".rs")
WIDTH = 4096  # Of the softmax's rows.
SOFTMAX_SHAPES = [{"THREADS": threads, "ITEMS": WIDTH // threads} for threads in (128, 256, 512)]


def build():
    saved = os.environ.get("KEEL_RUST_SAVED")
    module = rust.load(Path(saved, "jit_rust.keel")) if saved else rust.compile(CRATE)
    for name in ("saxpy", "stencil", "transpose"):
        module.kernel(name)
        module.kernel(name, checked=False)
    for shape in SOFTMAX_SHAPES:
        module.kernel("softmax", **shape)
    module.function("add")
    return module


def rebuild() -> dict[str, dict[str, float]]:
    """Medians of five edits, each of which changes the kernel's code."""
    edits = {
        "saxpy": ({}, "a.mul_add(", "(a + {}).mul_add("),
        "softmax": (SOFTMAX_SHAPES[1], "(1.0 /", "({} /"),
    }
    rust.compile(CRATE).kernel("saxpy").cubin(90)
    results = {}
    for name, (generics, old, new) in edits.items():
        samples = []
        for number in np.random.default_rng().uniform(1, 2, 5):
            source = CRATE.read_text().replace(old, new.format(f"{number:.6f}"))
            start, used = time.perf_counter(), sum(os.times()[:4])
            rust.compile(source).kernel(name, **generics).cubin(90)
            samples.append((time.perf_counter() - start, sum(os.times()[:4]) - used))
        results[name] = dict(zip(("wall", "cpu"), np.median(samples, axis=0).round(2).tolist(), strict=True))
    return results


def softmaxes(module, out, x) -> dict[str, Callable[[], None]]:
    """Each language's kernel with each size of block. A side's time is that of its best."""
    sys.path.append(str(CRATE.parents[1] / "samples" / "cuda_jit"))
    from tile_rows import softmax

    runs = {}
    for shape in SOFTMAX_SHAPES:
        threads = shape["THREADS"]
        peer = tile.kernel(fma=True, warps=threads // 32)(inspect.unwrap(softmax))
        runs[f"python, {threads}"] = functools.partial(peer, tile.partition(out, (1, WIDTH)), x)
        runs[f"rust, {threads}"] = functools.partial(module.kernel("softmax", **shape), out, x)
    return runs


def measure() -> dict[str, dict[str, float]]:
    import torch

    module, device = build(), Device()
    device.set_current()
    stream = device.default_stream
    x, start = torch.rand(2, SIDE, SIDE, device="cuda")
    out = torch.empty_like(x)

    def compare(runs: dict[str, Callable[[], None]], is_right: Callable[[], bool]) -> dict[str, float]:
        for name, run in runs.items():
            out.copy_(start)
            run()
            assert is_right(), f"{name} of {list(runs)} is wrong"
        times: dict[str, list[float]] = {name: [] for name in runs}
        for name, run in [*runs.items()] * ROUNDS:
            run()  # The GPU is busy while the timed calls are queued.
            before = stream.record(options={"timing_enabled": True})
            for _ in range(CALLS):
                run()
            (after := stream.record(options={"timing_enabled": True})).sync()
            times[name].append((after - before) / CALLS)
        return {name: round(statistics.median(samples), 4) for name, samples in times.items()}

    code = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin")
    relaxed, tiles = start.clone(), SIDE // TILE
    relaxed[1:-1, 1:-1] = 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])
    cases = {
        "saxpy": (SIDE**2 // 256, 256, (np.float32(2), x.view(-1), out.view(-1)), (SIDE**2,), start + 2 * x),
        "stencil": ((tiles, SIDE // ROWS), (TILE, ROWS), (x, out), (SIDE, SIDE), relaxed),
        "transpose": ((tiles, tiles), (TILE, ROWS), (x, out), (SIDE, SIDE), x.T),
    }
    results = {}
    for name, (grid, threads, arguments, sizes, expected) in cases.items():
        config = LaunchConfig(grid=grid, block=threads)
        runs = {
            "c++": functools.partial(launch, stream, config, code.get_kernel(name), *arguments, *sizes),
            "checked": functools.partial(module.kernel(name)[grid, threads], *arguments),
            "unchecked": functools.partial(module.kernel(name, checked=False)[grid, threads], *arguments),
        }
        results[name] = compare(runs, functools.partial(torch.equal, out, expected))

    rows, weights = x.view(-1, WIDTH), out.view(-1, WIDTH)
    expected = torch.softmax(rows, 1)
    times = compare(softmaxes(module, weights, rows), lambda: torch.allclose(weights, expected, rtol=1e-4))
    print(times, file=sys.stderr)
    results["tile softmax"] = {
        side: min(ms for name, ms in times.items() if name.startswith(side)) for side in ("rust", "python")
    }

    total, exact = out.view(-1)[:1], x.double().sum().item()
    reduce = functools.partial(
        compute.reduce_into, d_in=x.view(-1), d_out=total, num_items=SIDE**2, h_init=np.zeros(1, np.float32)
    )
    operators = {"python": lambda a, b: a + b, "rust": RawOp(**module.function("add").operator())}
    results["operator in a reduction"] = compare(
        {side: functools.partial(reduce, op=operator) for side, operator in operators.items()},
        lambda: abs(total.item() / exact - 1) < 1e-4,
    )
    return results


if __name__ == "__main__":
    if sys.argv[1:2] == ["--save"]:
        build().save(Path(sys.argv[2], "jit_rust.keel"), "sm_90")
    else:
        print(json.dumps(rebuild() if sys.argv[1:] == ["--rebuild"] else measure()))
