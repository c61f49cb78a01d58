"""Dask arrays on worker processes."""

import os
import pickle
import signal
import time

import dask.array as da
import numpy as np
import pytest
from keel_testing.cluster import cluster
from keel_testing.compute import assert_same, stable_order
from keel_testing.core import run_python

from cuda import compute

CHUNKS = ((0, 30_000, 1, 0, 12_000, 7_999),)


@pytest.fixture(scope="module")
def client():
    with cluster() as running:
        yield running


def check_every_kind(client, x, spread, fetch=np.asarray):
    limit, order = 2, stable_order(x)
    results = (
        compute.map(spread, lambda v: v + limit),
        compute.filter(spread, lambda v: v < limit),
        compute.sum(spread),
        compute.max(spread),
        compute.scan(spread),
        compute.histogram(spread, 8, 0, 8),
        compute.top_k(spread, 50, largest=False)[1],
        compute.argsort(spread),
        compute.unique(spread, return_counts=True)[1],
    )
    expected = (
        *(x + limit, x[x < limit], x.sum(), x.max(), x.cumsum(), np.bincount(x, minlength=8)),
        *(order[:50], order, np.unique(x, return_counts=True)[1]),
    )
    for actual, wanted in zip(client.compute(results, sync=True), expected, strict=True):
        assert_same(fetch(actual), wanted)


@pytest.mark.parametrize("distinct", [1, 8])
def test_every_kind_of_call(client, distinct):
    x = np.random.default_rng(0).integers(0, distinct, 50_000)
    check_every_kind(client, x, da.from_array(x, chunks=CHUNKS))


@pytest.mark.gpu
@pytest.mark.hardware
def test_device_chunks_stay_on_the_device(client):
    import cupy

    x = np.random.default_rng(0).integers(0, 8, 50_000)
    check_every_kind(client, x, da.from_array(x, chunks=CHUNKS).map_blocks(cupy.asarray), cupy.ndarray.get)


def test_a_scan_lets_go_of_chunks_as_it_advances(client):
    """Each chunk holds the moment when it was made, and is paired with the moment when it is used."""
    count = 160
    x = da.zeros(count, chunks=1).map_blocks(lambda chunk: chunk + time.monotonic())
    latest = compute.map(compute.scan(compute.map(x, abs), lambda a, b: b), abs)
    both = latest.map_blocks(lambda chunk: np.append(chunk, time.monotonic()), chunks=(2,))
    made, used = client.compute(both, sync=True).reshape(count, 2).T
    assert max(((made <= moment) & (moment < used)).sum() for moment in made) < count // 2


def test_operators_whose_source_the_workers_cannot_read(client):
    program = """
        import sys
        import dask.array as da, numpy as np
        from distributed import Client
        from cuda import compute

        @compute.gpu_struct
        class Span:
            low: np.int64
            high: np.int64

        def weigh(v):
            return table[v % 3] * v

        table = np.array([1, -1, 2])
        with Client(sys.argv[1]):
            spans = compute.lazy(da.arange(100, chunks=30)).map(lambda v: Span(weigh(v), weigh(v)))
            print(spans.reduce(lambda a, b: Span(min(a.low, b.low), max(a.high, b.high))).compute())
    """
    assert run_python(program, client.scheduler.address) == "(-97, 196)"


def test_a_worker_is_killed_in_the_middle_of_a_sort(tmp_path):
    x, victim = np.random.default_rng(1).integers(0, 8, 50_000), tmp_path / "victim"

    def kill_once(chunk):
        try:
            victim.touch(exist_ok=False)
        except FileExistsError:
            return chunk
        os.kill(os.getpid(), signal.SIGKILL)

    order = compute.argsort(da.from_array(x, chunks=CHUNKS))
    order = order.map_blocks(kill_once, meta=np.int64([]))  # By then each worker holds slices for the other.
    with cluster() as client:
        assert_same(client.compute(order, sync=True), stable_order(x))
    assert victim.exists()


def test_iterators_and_prepared_objects_pickle():
    out = np.zeros(1, np.int64)
    items = compute.TransformIterator(compute.CountingIterator(1), compute.OpKind.NEGATE) + 2
    given = {"op": compute.OpKind.PLUS, "h_init": np.int64(0)}
    reducer, items = pickle.loads(
        pickle.dumps((compute.make_reduce_into(d_in=items, d_out=out, **given), items))
    )
    reducer(temp_storage=np.empty(4096, np.uint8), d_in=items, d_out=out, num_items=3, **given)
    assert out[0] == -12
