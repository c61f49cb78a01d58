"""Tile kernels beside Triton's and PyTorch's, whose matrix product is cuBLAS's. Prints {row: {side: ms}}.

Run with `keel` or `peers`, since each side needs its own process. Every candidate's result is checked against
float32 PyTorch, and a side's time is that of its best candidate. The others go to standard error, for tuning.
"""

import functools
import inspect
import json
import math
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ITEMS, ROWS, COLUMNS, SIDE, HEADS = 2**28, 32768, 4096, 8192, (4, 16, 4096, 128)
EPSILON, ROUNDS, CALLS = 1e-6, 9, 5

Candidates = dict[
    tuple[str, str], Callable[..., Any]
]  # By side and setting. Each takes an output and inputs.


def keel_candidates() -> dict[str, Candidates]:
    sys.path.append(str(Path(__file__).parents[1] / "samples" / "cuda_jit"))
    import numpy as np
    import tile_attention
    import tile_rows

    from cuda import jit
    from cuda.jit import tile

    def matmul(c, a, b, depth):
        (rows, columns), (i, j) = c.shape, c.index
        sums = tile.zeros(c.shape)
        for k in range(tile.count(a.shape[1], depth)):
            sums = tile.mma(a.load((rows, depth), (i, k)), b.load((depth, columns), (k, j)), sums)
        c.store(sums.astype(c.dtype))

    def candidates(function: Any, settings: list[tuple[Any, dict[str, int], tuple[Any, ...]]]) -> Candidates:
        def run(kernel: Any, piece: Any, extra: Any, out: Any, *inputs: Any) -> None:
            kernel(tile.partition(out, piece), *inputs, *extra)

        return {
            ("keel", f"{piece} {options} {extra}"): functools.partial(
                run, tile.kernel(fma=True, **options)(inspect.unwrap(function)), piece, extra
            )
            for piece, options, extra in settings
        }

    by_warps = [{"warps": warps} for warps in (4, 8, 16)]
    products = [((128, 256), 64, 4), ((128, 256), 64, 3), ((256, 128), 64, 4), ((128, 128), 64, 3)]
    heads = [(128, 128, 3), (128, 128, 2), (128, 64, 4), (64, 64, 2), (64, 128, 1)]
    attention = {
        name: candidates(
            tile_attention.attention,
            [
                ((rows, HEADS[3]), {"stages": stages}, (jit.constant(keys), jit.constant(causal)))
                for rows, keys, stages in heads
            ],
        )
        for name, causal in (("attention", False), ("causal attention", True))
    }
    return {
        "add": candidates(tile_rows.add, [(piece, {}, ()) for piece in (512, 1024, 2048, 4096)]),
        "softmax": candidates(tile_rows.softmax, [((1, COLUMNS), each, ()) for each in by_warps]),
        "RMS norm": candidates(
            tile_rows.rms_norm, [((1, COLUMNS), each, (np.float32(EPSILON),)) for each in by_warps]
        ),
        "matrix product": candidates(
            matmul,
            [(piece, {"stages": stages}, (jit.constant(depth),)) for piece, depth, stages in products],
        ),
    } | attention


def peer_candidates() -> dict[str, Candidates]:
    import jit_tile_triton as kernels
    import torch
    from torch.nn import attention, functional

    def add(size: int, out: Any, x: Any, y: Any) -> None:
        kernels.add[(ITEMS // size,)](out, x, y, ITEMS, size)

    def by_rows(kernel: Any, warps: int, extra: tuple[float, ...], out: Any, *inputs: Any) -> None:
        kernel[(ROWS,)](out, *inputs, *extra, COLUMNS, COLUMNS, num_warps=warps)

    def attend(backend: Any, causal: bool, out: Any, *inputs: Any) -> Any:
        with attention.sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(*inputs, is_causal=causal)

    def triton_rows(kernel: Any, *extra: float) -> Candidates:
        return {("Triton", f"{n} warps"): functools.partial(by_rows, kernel, n, extra) for n in (4, 8, 16)}

    backends = (attention.SDPBackend.FLASH_ATTENTION, attention.SDPBackend.CUDNN_ATTENTION)
    return {
        "add": {("Triton", str(size)): functools.partial(add, size) for size in (512, 1024, 2048, 4096)}
        | {("PyTorch", ""): lambda out, x, y: torch.add(x, y, out=out)},
        "softmax": triton_rows(kernels.softmax) | {("PyTorch", ""): lambda out, x: torch.softmax(x, 1)},
        "RMS norm": triton_rows(kernels.rms_norm, EPSILON)
        | {("PyTorch", ""): lambda out, x, gain: functional.rms_norm(x, (COLUMNS,), gain, EPSILON)},
        "matrix product": {("cuBLAS", ""): lambda out, a, b: torch.matmul(a, b, out=out)},
    } | {
        name: {("PyTorch", each.name): functools.partial(attend, each, causal) for each in backends}
        for name, causal in (("attention", False), ("causal attention", True))
    }


def problems() -> Iterator[tuple[str, list[Any], Any, float, float]]:
    """A row's name, its inputs, its result, and the relative and absolute errors that it may have."""
    import torch

    torch.manual_seed(0)

    def random(*shape: int, dtype: Any = torch.bfloat16) -> Any:
        return torch.randn(shape, device="cuda", dtype=dtype)

    x, y = random(2, ITEMS, dtype=torch.float32)
    yield "add", [x, y], x + y, 0, 0
    x = random(ROWS, COLUMNS, dtype=torch.float32)
    yield "softmax", [x], torch.softmax(x, 1), 1e-4, 0
    x, gain = random(ROWS, COLUMNS), random(COLUMNS)
    scale = (x.float().square().mean(1, keepdim=True) + EPSILON).rsqrt()
    yield "RMS norm", [x, gain], x * scale * gain, 2e-2, 0
    a, b = random(2, SIDE, SIDE)
    yield "matrix product", [a, b], a.float() @ b.float(), 1e-2, 0.1
    q, k, v = random(3, *HEADS)
    hidden = torch.ones(HEADS[2], HEADS[2], dtype=torch.bool, device="cuda").triu(1)
    for name, mask in (("attention", torch.zeros_like(hidden)), ("causal attention", hidden)):
        scores = (q[n].float() @ k[n].float().mT / math.sqrt(HEADS[3]) for n in range(HEADS[0]))
        parts = [each.masked_fill(mask, -math.inf).softmax(2) @ v[n].float() for n, each in enumerate(scores)]
        yield name, [q, k, v], torch.stack(parts), 2e-2, 1e-2


def milliseconds(run: Callable[[], Any]) -> float:
    import torch

    before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    run()  # The GPU is busy while the timed calls are queued.
    before.record()
    for _ in range(CALLS):
        run()
    after.record()
    after.synchronize()
    return before.elapsed_time(after) / CALLS


def main() -> None:
    import torch

    candidates = {"keel": keel_candidates, "peers": peer_candidates}[sys.argv[1]]()
    best: dict[str, dict[str, float]] = {}
    for name, inputs, expected, relative, absolute in problems():
        out = torch.empty_like(expected, dtype=inputs[0].dtype)
        runs = {key: functools.partial(run, out, *inputs) for key, run in candidates[name].items()}
        for key, run in runs.items():
            out.fill_(math.nan)
            result = run()
            actual = (out if result is None else result).float()
            assert torch.allclose(actual, expected, relative, absolute), f"{name}, {key}, is wrong"
        rounds = [[milliseconds(run) for run in runs.values()] for _ in range(ROUNDS)]
        for (side, setting), times in zip(runs, zip(*rounds, strict=True), strict=True):
            time = round(statistics.median(times), 4)
            print(f"  {name}, {side} {setting}: {time} ms", file=sys.stderr)
            best.setdefault(name, {})[side] = min(time, best.get(name, {}).get(side, math.inf))
    print(json.dumps(best))


if __name__ == "__main__":
    main()
