"""Times cutile_kernels.py under whichever cuda.tile is installed. Prints {row: {"cuda.tile": ms}}.

With `first`, it prints the seconds from a product's first call to its result.
"""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import cutile_kernels as kernels
import graph_timing
import torch
from graph_timing import Problem, into, random
from torch.nn import functional

import cuda.tile as ct

Sizes = tuple[int, ...]
OCCUPANCIES = (None, 2)  # A hint that NVIDIA's compiler is sensitive to.


@functools.cache
def kernel(function: Callable[..., None], occupancy: int | None) -> Any:
    return ct.kernel(occupancy=occupancy)(function)


def problem(
    function: Callable[..., None],
    inputs: tuple[torch.Tensor, ...],
    expected: torch.Tensor,
    settings: Iterable[Sizes],
    grid: Callable[..., Sizes],
) -> Problem:
    def run(setting: Sizes, occupancy: int | None, out: torch.Tensor) -> None:
        arguments = out, *inputs, *setting
        ct.launch(torch.cuda.current_stream(), grid(*setting), kernel(function, occupancy), arguments)

    runs = {
        ("cuda.tile", str(each)): into(expected, partial(run, *each), inputs[0].dtype)
        for each in itertools.product(settings, OCCUPANCIES)
    }
    return Problem(runs, expected.float())


def tiles(shape: Sizes, *sizes: int) -> Sizes:
    return tuple(map(ct.cdiv, shape, sizes))


def add() -> Problem:
    x, y = (random(50_000_017, dtype=torch.float32) for _ in "xy")
    return problem(kernels.add, (x, y), x + y, [(1024,), (4096,)], partial(tiles, x.shape))


def transpose() -> Problem:
    x = random(8000, 6000, dtype=torch.float32)
    return problem(kernels.transpose, (x,), x.T.contiguous(), [(32, 32), (64, 64)], partial(tiles, x.shape))


def softmax() -> Problem:
    x = random(16384, 4000)
    return problem(kernels.softmax, (x,), x.float().softmax(1), [(4096,)], lambda _: (len(x),))


def rms_norm() -> Problem:
    x, gain = random(16384, 5120), random(5120)
    expected = functional.rms_norm(x.float(), gain.shape, gain.float(), 1e-6)
    return problem(kernels.rms_norm, (x, gain), expected, [(1024,), (8192,)], lambda _: (len(x),))


def embed() -> Problem:
    table, tokens = random(50257, 4096), torch.randint(50257, (16384,), dtype=torch.int32)
    rows = table[tokens]
    return problem(kernels.embed, (table, tokens), rows, [(1, 4096), (4, 512)], partial(tiles, rows.shape))


def product(m: int, n: int, k: int) -> Problem:
    a, b = random(m, k), random(k, n)
    settings = [(128, 256, 64), (128, 128, 64), (64, 128, 128)]
    return problem(
        kernels.matmul,
        (a, b),
        a.float() @ b.float(),
        settings,
        lambda *piece: (math.prod(tiles((m, n), *piece)),),
    )


def attention(width: int, causal: bool) -> Problem:
    inputs = tuple(random(32, 4096, width) for _ in "qkv")
    (expected,) = functional.scaled_dot_product_attention(
        *(x.float()[None] for x in inputs), is_causal=causal
    )
    settings = [(rows, keys, width, causal) for rows, keys in ((128, 128), (128, 64), (64, 64))]
    return problem(kernels.attention, inputs, expected, settings, lambda rows, *_: (4096 // rows, 32))


ROWS: dict[str, Callable[[], Problem]] = {
    "add of 50,000,017": add,
    "transpose of 8000 x 6000": transpose,
    "softmax of 16384 x 4000": softmax,
    "RMS norm of 16384 x 5120": rms_norm,
    "embedding of 16384 x 4096": embed,
    "product 4096 x 4096 x 4096": partial(product, 4096, 4096, 4096),
    "product 3000 x 5000 x 1000": partial(product, 3000, 5000, 1000),
    "attention 32 x 4096 x 64": partial(attention, 64, False),
    "causal attention 32 x 4096 x 128": partial(attention, 128, True),
}

if __name__ == "__main__":
    if sys.argv[1:] == ["first"]:
        torch.set_default_device("cuda")
        print(graph_timing.first_call(*product(2048, 2048, 2048)[:2]))
    else:
        graph_timing.main(ROWS)
