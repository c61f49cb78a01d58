"""One kernel for any function, dtype and rank. It runs on the GPU if there is one, and else on the host."""

import math

import numpy as np
from placement import PLACE, fetch, put

from cuda.jit import Disjoint, kernel, thread


@kernel
def apply(f, x, out: Disjoint):
    i = thread.index()
    if i in out:
        out[i] = f(x[i])


def softplus(v):
    return v if v > 20 else math.log1p(math.exp(v))


x = np.random.default_rng(0).standard_normal((300, 500), np.float32)
out = put(np.empty_like(x))

apply(softplus, put(x), out)
np.testing.assert_allclose(fetch(out), np.logaddexp(0, x), rtol=1e-5)

for factor in (2.0, 0.5, -3.0):  # A capture is an argument of the kernel, so this compiles once.
    apply(lambda v: v * factor, put(x), out)  # noqa: B023
    np.testing.assert_array_equal(fetch(out), x * factor)

try:
    apply(softplus, put(x[:, :499]), out)
    fetch(out)  # On a GPU the error arrives with the next copy, synchronise or launch.
except IndexError as error:
    print(f"With an input that is too narrow: {error}")

print(f"Two functions mapped over {x.size} items on {PLACE} match NumPy")
