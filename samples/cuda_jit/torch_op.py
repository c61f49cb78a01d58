"""A kernel as a PyTorch custom operator, inside a function that torch.compile optimises. Needs PyTorch."""

import math

import torch

from cuda.jit import Disjoint, kernel, thread


@kernel
def swiglu_kernel(gate, value, out: Disjoint):
    i = thread.index()
    if i in out:
        out[i] = gate[i] / (1 + math.exp(-gate[i])) * value[i]


@torch.library.custom_op("keel::swiglu", mutates_args=())
def swiglu(gate: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    out = gate.new_empty(gate.shape)
    swiglu_kernel(gate, value, out)  # On PyTorch's current stream.
    return out


@swiglu.register_fake
def _(gate, value):
    return gate.new_empty(gate.shape)


@torch.compile(fullgraph=True)
def layer(x):
    gate, value = x.chunk(2, dim=1)  # Strided views, which the kernel takes as they are.
    return swiglu(gate, value) + 1


x = torch.randn(512, 2048, device="cuda" if torch.cuda.is_available() else "cpu")
torch.testing.assert_close(layer(x), torch.nn.functional.silu(x[:, :1024]) * x[:, 1024:] + 1)
print(f"The compiled layer on {x.device.type} matches PyTorch")
