"""What single passes do to the IR. Whether the result is right is left to the tests that run kernels."""

from collections import Counter

import numpy as np
import pytest

from cuda.jit import Mutable, tile
from cuda.jit.tile import _compiler
from cuda.jit.tile._ir.verifier import verify

X = np.zeros((4096, 4096), np.float16)


@pytest.fixture
def after(monkeypatch):
    """Compiles, and gives how many of each operation the kernel has after each pass, and the last kernel."""
    counts = {}

    def run_passes(kernel, passes):
        for each in passes:
            verify(kernel := each(kernel), each.__name__)
            counts[each.__name__] = Counter(op.name for op in kernel.body.walk())
        return kernel

    def compiled(function, *args, arch=90):
        return counts, tile.kernel(function).compile(*args, arch=arch)._kernel

    monkeypatch.setattr(_compiler, "run_passes", run_passes)
    return compiled


def matmul(c, a, b):
    (i, j), sums = c.index, tile.zeros(c.shape)
    for k in range(tile.count(a.shape[1], 64)):
        sums += a.load((c.shape[0], 64), (i, k)) @ b.load((64, c.shape[1]), (k, j))
    c.store(sums.astype(c.dtype))


def test_equal_operations_merge_and_unused_ones_go(after):
    def twice(z, x):
        t, _ = x.load_like(z), x.load_like(z).cumsum(1)
        z.store(t * t + t * t)

    counts, _ = after(twice, tile.partition(X.copy(), (1, 1024)), X)
    assert [counts["simplify"][name] for name in ("load", "scan")] == [1, 0]
    assert "barrier" not in counts["place_barriers"]


@pytest.mark.parametrize("b", [X, X.T])
def test_hopper_gets_a_producer_and_tma_in_both_directions(after, b):
    counts, kernel = after(matmul, tile.partition(X.copy(), (128, 256)), X, b)
    assert counts["schedule_blocks"]["load"] == 2 and "load" not in counts["assign_roles"]
    assert counts["pipeline_loads"]["copy_box"] >= 2 and "copy_window" not in counts["pipeline_loads"]
    assert counts["assign_layouts"]["store"] == 1 and "store" not in counts["store_in_bulk"]
    assert "barrier" not in counts["place_barriers"]
    assert kernel.is_persistent and (kernel.cluster, kernel.producer_threads) == (2, 128)


def test_other_gpus_look_ahead_with_every_thread(after):
    counts, kernel = after(matmul, tile.partition(X.copy(), (128, 128)), X, X, arch=80)
    assert counts["pipeline_loads"]["copy_window"] == 4 and "roles" not in counts["assign_roles"]
    assert [each.stages for each in kernel.pipelines] == [3]


def test_only_a_thin_product_is_split(after):
    for rows, splits in ((16, 1), (4096, 0)):
        counts, _ = after(matmul, tile.partition(X[:rows].copy(), (16, 64)), X[:rows], X)
        assert counts["split_accumulation"]["cluster_sum"] == splits


def test_an_array_that_is_written_is_not_read_early(after):
    def squared(x: Mutable):
        for k in range(tile.count(len(x), 64)):
            t = x.load((64, 64), (k, 0))
            x.store((t @ t).astype(x.dtype), (k + 1, 0))

    counts, kernel = after(squared, X)
    assert counts["pipeline_loads"]["load"] == 1 and not kernel.pipelines
    assert any(each.is_slow and "also writes its array" in each.message for each in kernel.remarks)


def test_the_code_does_not_grow_with_a_tiles_items():
    def remainders(z, x):
        t = x.load_like(z)
        z.store((t % (t + 1)) % (t + 2))

    x = np.zeros(2**20, np.float32)
    small, large = (
        tile.kernel(warps=4)(remainders).compile(tile.partition(x, n), x, arch=90) for n in (1024, 16384)
    )
    assert len(large.ptx) < 6 * len(small.ptx)


@pytest.mark.parametrize("shape", [(32, 1024), (128, 128), (8, 4096)])
def test_no_thread_reads_every_warps_column_sums(after, shape):
    def sums(z, x):
        z.store(x.load(shape, (0, z.index[0])).astype(np.float32).sum(axis=0).astype(z.dtype))

    _, kernel = after(sums, tile.partition(X[0].copy(), shape[1]), X)
    assert max(op.result.layout.count for op in kernel.ops("take")) <= 32
