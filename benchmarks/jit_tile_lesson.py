"""The kernels of the tile tutorial, exactly as its page has them, as problems for jit_tile.py."""

import functools
import linecache
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from graph_timing import Problem, random
from jit_tile_rows import BACKENDS, attend, attend_exactly, by_pieces

PAGE = Path(__file__).parents[1] / "docs" / "tutorials" / "tiles.md"


@functools.cache
def kernels() -> dict[str, Any]:
    definitions = re.findall(r"^@tile\.kernel.*?\n\n\n", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    source = "".join(["import math\nimport numpy as np\nfrom cuda.jit import tile\n", *definitions])
    linecache.cache["<lesson>"] = (len(source), None, source.splitlines(True), "<lesson>")
    exec(compile(source, "<lesson>", "exec"), names := {"__name__": "lesson"})
    return names


def addition() -> Problem:
    x, y = random(2, 2**28, dtype=torch.float32)
    runs = by_pieces(kernels()["add"], x, [1024], x, y, dtype=x.dtype)
    return Problem(runs | {("PyTorch", ""): lambda: x + y}, x + y, 0)


def softmax() -> Problem:
    x = random(32768, 4000, dtype=torch.float32)
    runs = by_pieces(kernels()["softmax"], x, [(1, 4096)], x, dtype=x.dtype)
    return Problem(runs | {("PyTorch", ""): lambda: x.softmax(1)}, x.softmax(1))


def product(piece: tuple[int, int]) -> Problem:
    a, b = random(2, 4096, 4096)
    runs = by_pieces(kernels()["matmul"], a, [piece], a, b)
    return Problem(runs | {("cuBLAS", ""): lambda: a @ b}, a.float() @ b.float())


def attention() -> Problem:
    inputs = random(3, 1, 64, 4096, 128)
    q, k, v = inputs[:, 0]
    runs = by_pieces(kernels()["attention"], q, [(128, 128)], q, k, v)
    runs |= {(side, ""): partial(attend, backend, False, *inputs) for side, backend in BACKENDS.items()}
    return Problem(runs, attend_exactly(False, *inputs))


ROWS: dict[str, Callable[[], Problem]] = {
    "lesson: 2^28 `float32`, in pieces of 1,024": addition,
    "lesson: 32,768 rows of 4,000 `float32`, one in a piece": softmax,
    "lesson: 4096³ `bfloat16`, in pieces of 64 x 64": partial(product, (64, 64)),
    "lesson: 4096³ `bfloat16`, in pieces of 128 x 256": partial(product, (128, 256)),
    "lesson: 64 heads of 4,096 x 128 `bfloat16`, in pieces of 128 x 128": attention,
}
