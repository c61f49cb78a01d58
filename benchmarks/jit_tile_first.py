"""Prints the seconds from a product's first call to its result. The argument is keel or triton.

The libraries are imported, and the context and the data are made, before the clock starts.
"""

import sys

import torch
from graph_timing import first_call, random
from jit_tile_rows import by_pieces, tile_matmul, triton_products

if __name__ == "__main__":
    torch.set_default_device("cuda")
    a, b = random(2, 2048, 2048)
    expected = a @ b
    sides = {"keel": by_pieces(tile_matmul.matmul, a, [(128, 256)], a, b), "triton": triton_products(a, a, b)}
    print(first_call(sides[sys.argv[1]], expected))
