import numpy as np
import pytest
from keel_testing.compute import assert_same, drawn, get, stable_order

from cuda import compute
from cuda.compute._engine.algorithm import Algorithm


@drawn
def test_each_ending_after_a_map_and_a_filter(draw, place):
    x, limit = draw.random.integers(-100, 100, draw.size(), np.int32), draw.one_of(2500, 0, 1, 10**6)
    line = compute.lazy(place.put(x)).map(lambda v: v * v).filter(lambda v: v < limit)
    squares = x.astype(np.int64) ** 2
    kept = squares[squares < limit]
    assert_same(line.collect(), kept)
    assert int(line.sum()) == kept.sum()
    assert_same(line.scan(), kept.cumsum())
    assert_same(line.histogram(10, 0, 10_010), np.bincount(kept // 1001, minlength=10))
    values, indices = line.top_k(5)
    assert_same(values, np.sort(kept)[::-1][:5])
    assert_same(indices, np.flatnonzero(squares < limit)[stable_order(kept, descending=True)[:5]])
    if len(kept):
        assert int(line.max()) == kept.max()
    else:
        with pytest.raises(ValueError, match="empty"):
            line.max()


def test_zip_and_enumerate_fuse_into_one_algorithm(place, monkeypatch):
    a, b, runs, run = np.arange(100.0), np.arange(100)[::-1], [], Algorithm._run
    monkeypatch.setattr(Algorithm, "_run", lambda self, *rest: runs.append(self._name) or run(self, *rest))
    line = compute.lazy(place.put(a)).zip(place.put(b)).enumerate(1).filter(lambda p: p[0] % 2 == 0)
    assert runs == []
    assert float(line.map(lambda p: p[1][0] * p[1][1]).sum()) == (a * b)[1::2].sum()
    assert runs == ["reduce_into"]
    assert repr(line).startswith("<lazy sequence of up to 100 ")


def test_enumerate_after_a_filter_counts_what_is_kept(place):
    indices, values = get(compute.lazy(place.put([5, 0, 7])).filter(bool).enumerate().collect())
    assert (indices.tolist(), values.tolist()) == ([0, 1], [5, 7])


def test_lengths_are_checked():
    with pytest.raises(ValueError, match="one length, got 2 and 3"):
        compute.lazy(np.zeros(2)).zip(np.zeros(3))
    with pytest.raises(TypeError, match="no end"):
        compute.lazy(compute.CountingIterator(0))
    with pytest.raises(ValueError, match="k must be from 0 to the number of items, 2; got 3"):
        compute.top_k(np.zeros(2), 3)
    with pytest.raises(ValueError, match="one-dimensional"):
        compute.sort(np.zeros((2, 2)))
    assert compute.lazy(compute.CountingIterator(1), 100).count() == 100
