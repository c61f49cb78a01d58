"""A repeated call is replayed natively, and must still follow its data and its captures."""

import numpy as np
import pytest
from keel_testing.compute import Place, assert_same, get, stable_order

from cuda import compute
from cuda.compute._engine.algorithm import Algorithm

pytestmark = [pytest.mark.gpu, pytest.mark.hardware]

# From a matrix and a number: the call, and the same in NumPy.
CALLS = {
    "sum": (lambda m, c: compute.sum(m), lambda m, c: m.sum()),
    "mean": (lambda m, c: compute.mean(m, axis=0), lambda m, c: m.mean(0)),
    "argmax": (lambda m, c: compute.argmax(m, axis=1), lambda m, c: m.argmax(1)),
    "scan": (lambda m, c: compute.scan(m, axis=0), lambda m, c: m.cumsum(0)),
    "map": (lambda m, c: compute.map((m,), lambda v: v * c), lambda m, c: m * c),
    "filter": (lambda m, c: compute.filter(m, lambda v: v > c), lambda m, c: m[m > c]),
    "sort": (lambda m, c: compute.sort(m, axis=0), lambda m, c: np.sort(m, 0)),
    "argsort": (lambda m, c: compute.argsort(compute.lazy(m)), lambda m, c: stable_order(m.ravel())),
    "top_k": (lambda m, c: compute.top_k(m, 1, axis=0)[1], lambda m, c: m.argmax(0, keepdims=True)),
    "unique": (lambda m, c: compute.unique(m), lambda m, c: np.unique(m)),
    "pipeline": (lambda m, c: compute.lazy(m).map(lambda v: v + c).sum(axis=1), lambda m, c: (m + c).sum(1)),
}


@pytest.mark.parametrize("name", CALLS)
def test_later_calls_run_no_algorithm_in_python(name, monkeypatch):
    call, reference = CALLS[name]
    for turn in range(6):
        if turn == 4:
            monkeypatch.delattr(Algorithm, "_run")
        m = np.random.default_rng(turn).integers(0, 50 + turn, (2**15, 5))
        assert_same(get(call(Place("gpu").put(m), turn)), reference(m, turn))


@pytest.mark.parametrize("size", [30_012, 1_000_002, 6_000_000])
@pytest.mark.parametrize(
    ("call", "reference"),
    [
        (compute.scan, np.cumsum),
        (lambda x: compute.scan(x.reshape(3, -1), axis=1), lambda x: x.reshape(3, -1).cumsum(1)),
        (compute.sort, np.sort),
        (compute.argsort, stable_order),
    ],
    ids=["scan", "scan of rows", "sort", "argsort"],
)
def test_calls_whose_blocks_wait_for_each_other_can_be_queued_back_to_back(call, reference, size):
    """Each launch overlaps the one before, and gets its scratch memory."""
    host = np.random.default_rng(0).integers(0, 2, size).astype("f4")
    x = Place("gpu").put(host)
    for _ in range(200):
        result = call(x)
    assert_same(result, reference(host))
