"""The problems that jit_tile.py measures. Keel's kernels are those of the samples."""

import functools
import inspect
import itertools
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import jit_tile_triton as triton
import numpy as np
import torch
from graph_timing import Problem, Runs, into, random
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from cuda import jit
from cuda.jit import tile

sys.path.append(str(Path(__file__).parents[1] / "samples" / "cuda_jit"))

import tile_attention
import tile_attention_backward
import tile_decoder
import tile_experts
import tile_matmul
import tile_paged_attention
import tile_quantised
import tile_rows
import tile_vocabulary

Tensor = torch.Tensor

EPSILON, WORDS = 1e-6, 50257
PRODUCTS = [
    (16, 4096, 4096),
    (128, 4096, 14336),
    (1024, 1024, 1024),
    (2048, 14336, 4096),
    (4096, 4096, 512),
    (4096, 4096, 4096),
    (3000, 5000, 1000),
    (8192, 8192, 8192),
]
ATTENTIONS = [(16, 16, 16, 1000, 64), (4, 16, 16, 4096, 128), (2, 32, 8, 4096, 64), (1, 16, 4, 16384, 128)]
# Rows, columns, the bytes of a step along the summed axis, warps and stages.
TRITON_PRODUCTS = [(128, 256, 128, 8, 3), (128, 128, 128, 8, 4), (64, 128, 256, 4, 4), (16, 32, 512, 4, 5)]
BACKENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "PyTorch": SDPBackend.FLASH_ATTENTION}


@functools.cache
def with_options(kernel: Any, **options: Any) -> Any:
    return tile.kernel(**options)(inspect.unwrap(kernel))


def by_pieces(kernel: Any, like: Tensor, pieces: Any, *inputs: Any, dtype: Any = torch.bfloat16) -> Runs:
    return {
        ("keel", str(piece)): into(like, lambda out, p=piece: kernel(tile.partition(out, p), *inputs), dtype)
        for piece in pieces
    }


def add(broadcasts: bool) -> Problem:
    x, y = random(2, 2**15, 2**13, dtype=torch.float32)
    y = y[0].expand_as(x) if broadcasts else y
    runs = by_pieces(tile_rows.add, x, [(1, 1024), (1, 2048), (4, 1024)], x, y, dtype=x.dtype)
    for size in () if broadcasts else (1024, 4096):
        launch = partial(triton.add[x.numel() // size,], x=x, y=y, count=x.numel(), SIZE=size)
        runs["Triton", str(size)] = into(x, launch, x.dtype)
    return Problem(runs | {("PyTorch", ""): lambda: x + y}, x + y, 0)


def by_rows(name: str, x: Tensor, peer: Callable[..., Tensor], *extra: Any) -> Problem:
    runs: Runs = {("PyTorch", ""): partial(peer, x)}
    own = [np.float32(each) if isinstance(each, float) else each for each in extra]
    for warps in (4, 8, 16):
        kernel = with_options(getattr(tile_rows, name), fma=True, warps=warps)
        (runs["keel", f"{warps} warps"],) = by_pieces(kernel, x, [(1, 4096)], x, *own, dtype=x.dtype).values()
        launch = partial(getattr(triton, name)[len(x),], num_warps=warps)
        runs["Triton", f"{warps} warps"] = into(
            x, lambda out, f=launch: f(out, x, *extra, 4096, 4096), x.dtype
        )
    return Problem(runs, peer(x).float())


def rms_norm() -> Problem:
    gain = random(4096)
    peer = partial(functional.rms_norm, normalized_shape=(4096,), weight=gain, eps=EPSILON)
    return by_rows("rms_norm", random(32768, 4096), peer, gain, EPSILON)


def vocabulary(is_loss: bool) -> Problem:
    x, labels = random(4096, WORDS), torch.randint(WORDS, (4096,))
    peer = (
        partial(functional.cross_entropy, target=labels, reduction="none")
        if is_loss
        else partial(torch.softmax, dim=1)
    )
    expected = peer(x.float())

    def ours(size: int, out: Tensor) -> None:
        if is_loss:
            tile_vocabulary.cross_entropy(tile.partition(out, 1), x, labels, jit.constant(size))
        else:
            tile_vocabulary.softmax[len(x)](out, x, jit.constant(size))

    def theirs(size: int, out: Tensor) -> None:
        kernel = triton.cross_entropy if is_loss else triton.long_softmax
        kernel[len(x),](out, x, *[labels] * is_loss, WORDS, size, num_warps=size // 512)

    runs = {
        (side, str(size)): into(expected, partial(run, size), torch.float32 if is_loss else x.dtype)
        for (side, run), size in itertools.product(
            {"keel": ours, "Triton": theirs}.items(), (2048, 4096, 16384)
        )
    }
    return Problem(runs | {("PyTorch", ""): partial(peer, x)}, expected)


def triton_products(
    like: Tensor, a: Tensor, b: Tensor, bias: Any = None, dtype: Any = torch.bfloat16
) -> Runs:
    def run(rows: int, columns: int, step: int, warps: int, stages: int, out: Tensor) -> None:
        (m, k), n, depth = a.shape, b.shape[1], step // a.itemsize
        launch = partial(triton.matmul[-(-m // rows) * -(-n // columns),], num_warps=warps, num_stages=stages)
        launch(out, a, b, bias, m, n, k, *a.stride(), *b.stride(), rows, columns, depth, k % depth == 0)

    fitting = TRITON_PRODUCTS[:2] if len(a) > 1024 else TRITON_PRODUCTS[1:]
    return {("Triton", str(each)): into(like, partial(run, *each), dtype) for each in fitting}


def product(m: int, n: int, k: int, transposed: str = "") -> Problem:
    a = random(k, m).T if transposed == "left" else random(m, k)
    b = random(n, k).T if transposed == "right" else random(k, n)
    expected = a.float() @ b.float()
    pieces = [each for each in tile_matmul.PIECES if each[0] <= max(m, 64) and (m <= 1024 or min(each) > 64)]
    runs = by_pieces(tile_matmul.matmul, expected, pieces, a, b) | {("cuBLAS", ""): lambda: a @ b}
    return Problem(runs | ({} if transposed else triton_products(expected, a, b)), expected)


def product_by_mma_sync() -> Problem:
    a, b = random(2, 4096, 4096)
    kernel = with_options(
        tile_matmul.matmul, stages=4
    )  # Without an option of its own it would share their code.
    runs = by_pieces(kernel, a, [(128, 128), (128, 256)], a, b)
    older = mock.patch.dict(os.environ, KEEL_TILE_INSTRUCTIONS="sm_80")
    return Problem(
        {key: older(run) for key, run in runs.items()} | {("cuBLAS", ""): lambda: a @ b},
        a.float() @ b.float(),
    )


def linear(approximate: str) -> Problem:
    """cuBLAS can fuse only the approximation by tanh."""
    x, weights, bias = random(4096, 4096) / 8, random(4096, 4096) / 8, random(4096)
    expected = functional.gelu(
        functional.linear(x.float(), weights.float(), bias.float()), approximate=approximate
    )
    gelu = tile_matmul.gelu_by_tanh if approximate == "tanh" else tile_matmul.gelu
    runs = by_pieces(tile_matmul.linear, expected, tile_matmul.PIECES[:3], x, weights, bias, gelu)
    runs["PyTorch", ""] = lambda: functional.gelu(
        functional.linear(x, weights, bias), approximate=approximate
    )
    if approximate == "none":
        return Problem(runs | triton_products(expected, x, weights.T, bias), expected)
    return Problem(
        runs | {("cuBLAS", ""): partial(torch._addmm_activation, bias, x, weights.T, use_gelu=True)}, expected
    )


def narrow_product(side: int, dtype: Any, fast: bool = False) -> Problem:
    x, weights = (random(2, side, side) * 16).to(dtype)
    expected, ones = x.float() @ weights.float().T, torch.ones(side)
    if dtype == torch.int8:
        runs = by_pieces(
            tile_matmul.matmul, expected, tile_matmul.PIECES[:3], x, weights.T, dtype=torch.int32
        )
        runs |= triton_products(expected, x, weights.T, dtype=torch.int32)
        return Problem(runs | {("cuBLAS", ""): lambda: torch._int_mm(x, weights.T)}, expected)
    pieces, inputs = [(128, 128), *[(128, 256)] * fast], (x, ones, weights, ones, jit.constant(fast))
    runs = by_pieces(tile_quantised.scaled_linear, expected, pieces, *inputs)
    runs["cuBLAS", ""] = partial(
        torch._scaled_mm, x, weights.T, ones[0], ones[0], out_dtype=torch.bfloat16, use_fast_accum=fast
    )
    return Problem(runs | (triton_products(expected, x, weights.T) if fast else {}), expected, 1e-2)


def attend(backend: Any, causal: bool, *inputs: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(*inputs, is_causal=causal, enable_gqa=True)


def attend_exactly(causal: bool, q: Tensor, *others: Tensor) -> Tensor:
    k, v = (each.float().repeat_interleave(q.shape[1] // each.shape[1], 1) for each in others)
    return attend(SDPBackend.EFFICIENT_ATTENTION, causal, q.float(), k, v)


def attention(batch: int, heads: int, shared: int, length: int, width: int, causal: bool) -> Problem:
    inputs = [random(batch, each, length, width) for each in (heads, shared, shared)]
    runs: Runs = {(side, ""): partial(attend, each, causal, *inputs) for side, each in BACKENDS.items()}
    for rows, keys in [(128, 128), (128, 64), *[(64, 128), (256, 64)] * (width == 64)]:
        constants = jit.constant(keys), jit.constant(causal)
        found = by_pieces(tile_attention.attention, inputs[0], [(rows, width)], *inputs, *constants)
        (runs["keel", f"{rows} by {keys}"],) = found.values()
    return Problem(runs, attend_exactly(causal, *inputs))


def training(causal: bool) -> Problem:
    *inputs, upstream = random(4, 4, 16, 4096, 128)

    def run(attend: Callable[..., Tensor]) -> Tensor:
        leaves = [each.detach().requires_grad_() for each in inputs]
        out = attend(*leaves)
        return torch.autograd.grad(out, leaves, upstream.to(out.dtype))[1]

    runs: Runs = {(side, ""): partial(run, partial(attend, each, causal)) for side, each in BACKENDS.items()}
    runs["keel", ""] = partial(run, lambda *given: tile_attention_backward.Attention.apply(*given, causal))
    return Problem(runs, run(partial(attend_exactly, causal)).float(), 1e-2)


def paged(sequences: int, most: int) -> Problem:
    pages = most // 16
    q, (k, v) = random(sequences, 32, 128), random(2, sequences * pages, 8, 16, 128)
    table = torch.randperm(len(k)).int().view(sequences, pages)
    inputs = q, k, v, table, torch.randint(most // 2, most, (sequences,)).int()

    def theirs(count: int, keys: int, out: Tensor) -> None:
        parts, logs = torch.empty(sequences, 32 * count, 128), torch.empty(sequences, 32 * count)
        triton.attend_to_part[count, 8, sequences](
            parts, logs, *inputs, pages, 4, 16, 128, keys, num_stages=3
        )
        triton.merge_parts[sequences * 32,](out, parts, logs, count, 4, 128)

    runs: Runs = {}
    for setting in itertools.product((2, 4, 8, 16), (64, 128)):
        runs["keel", str(setting)] = partial(tile_paged_attention.paged_attention, *inputs, *setting)
        runs["Triton", str(setting)] = into(q, partial(theirs, *setting))
    return Problem(runs, tile_paged_attention.reference(*inputs))


def experts(tokens: int, count: int, chosen: int, n: int, k: int) -> Problem:
    x, weights, choices = (
        random(tokens, k),
        random(count, n, k),
        torch.randn(tokens, count).topk(chosen).indices,
    )
    expected, runs = torch.empty(tokens * chosen, n), Runs()
    for expert in range(count):
        (pairs,) = (choices.flatten() == expert).nonzero().T
        expected[pairs] = x[pairs // chosen].float() @ weights[expert].float().T

    def theirs(pairs: Tensor, owners: Tensor, shape: tuple[int, int], out: Tensor) -> None:
        launch = triton.expert_product[len(owners) * -(-n // shape[1]),]
        launch(
            out,
            x,
            weights,
            pairs,
            owners,
            len(owners),
            n,
            k,
            chosen,
            *shape,
            num_warps=shape[0] // 16,
            num_stages=4,
        )

    for shape in ((128, 256), (128, 128), (64, 128)):
        pairs, owners = tile_experts.arrange(choices, count, shape[0])
        ours = partial(tile_experts.multiply, x=x, weights=weights, pairs=pairs, experts=owners, shape=shape)
        runs["keel", str(shape)] = into(expected, ours)
        runs["Triton", str(shape)] = into(expected, partial(theirs, pairs, owners, shape))
    return Problem(runs, expected)


def decoder(sequences: int, start: int, length: int) -> Problem:
    """With the sizes of Llama 3 8B."""
    layer = tile_decoder.random_layer(32, 8, 128, 14336, sequences, start + length)
    x, ends = random(sequences, length, 4096), torch.full((sequences,), start + length, dtype=torch.int32)
    cache = [each.normal_()[layer.table].transpose(1, 2).flatten(2, 3) for each in (layer.keys, layer.values)]
    exact = tile_decoder.Layer(*(each.float() for each in layer))
    step = tile_decoder.decode if start else tile_decoder.prefill
    runs: Runs = {
        ("keel", ""): partial(step, layer, x, ends),
        ("PyTorch", ""): partial(tile_decoder.in_pytorch, layer, x, *cache, start),
        ("compiled", ""): partial(
            torch.compile(tile_decoder.in_pytorch, dynamic=False), layer, x, *cache, start
        ),
    }
    return Problem(
        runs, tile_decoder.in_pytorch(exact, x.float(), *(each.float() for each in cache), start), 2e-2
    )


def _sizes(*extents: int) -> str:
    return " x ".join(map(str, extents))


ROWS: dict[str, Callable[[], Problem]] = {
    "decoder layer, prefill of 4,096": partial(decoder, 1, 0, 4096),
    "decoder layer, decoding 32 after 2,047": partial(decoder, 32, 2047, 1),
    **{f"product {_sizes(*shape)}": partial(product, *shape) for shape in PRODUCTS},
    **{
        f"product {_sizes(*shape)}, {side} transposed": partial(product, *shape, side)
        for shape in (PRODUCTS[1], PRODUCTS[5], PRODUCTS[6])
        for side in ("left", "right")
    },
    f"product {_sizes(*PRODUCTS[5])}, by mma.sync": product_by_mma_sync,
    "linear layer with bias and GELU": partial(linear, "none"),
    "linear layer with bias and GELU, by tanh": partial(linear, "tanh"),
    **{
        f"{name} product of {side}³": partial(narrow_product, side, *kind)
        for name, kind in {
            "INT8": (torch.int8,),
            "FP8": (torch.float8_e4m3fn,),
            "fast FP8": (torch.float8_e4m3fn, True),
        }.items()
        for side in (4096, 8192)
    },
    **{
        f"{'causal ' * causal}attention {batch} x {heads}/{shared} x {_sizes(*rest)}": partial(
            attention, batch, heads, shared, *rest, causal
        )
        for batch, heads, shared, *rest in ATTENTIONS
        for causal in (False, True)
    },
    "forward and backward attention": partial(training, False),
    "forward and backward attention, causal": partial(training, True),
    "paged decoding, 64 x 4,096": partial(paged, 64, 4096),
    "paged decoding, 4 x 16,384": partial(paged, 4, 16384),
    "experts, 4,096 tokens to 2 of 8": partial(experts, 4096, 8, 2, 7168, 4096),
    "experts, 256 tokens to 8 of 64": partial(experts, 256, 64, 8, 1536, 2048),
    "softmax over 50,257": partial(vocabulary, False),
    "cross entropy over 50,257": partial(vocabulary, True),
    "add": partial(add, False),
    "add, one input broadcast": partial(add, True),
    "softmax": lambda: by_rows(
        "softmax", random(32768, 4096, dtype=torch.float32), partial(torch.softmax, dim=1)
    ),
    "RMS norm": rms_norm,
}
