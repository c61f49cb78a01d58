"""Results over Dask arrays, beside NumPy's. Most run in this process; test_cluster.py has real workers."""

import dask
import dask.array as da
import numpy as np
import pytest
from keel_testing.compute import assert_same, compose, composed, stable_order

from cuda import compute

RANDOM = np.random.default_rng(0)
# Uneven, with empty chunks at both ends and inside; more than one level of the tree; a single chunk.
LAYOUTS = [(0, 700, 0, 0, 1, 2, 290, 7, 0), (25,) * 40, (1000,)]
KEYS = {
    "random": RANDOM.integers(-1000, 1000, 1000).astype("f4"),
    "few": RANDOM.choice(np.float32([np.nan, -0.0, 0.0, 1, -np.inf]), 1000),
    "equal": np.ones(1000, "f4"),
}


@pytest.fixture(params=LAYOUTS, ids=["uneven", "many", "one"])
def spread(request):
    return lambda array: da.from_array(array, chunks=(request.param,))


def get(result):
    """Also checks that the result is lazy, and that it has the dtype and the length that it declared."""
    if isinstance(result, tuple):
        return tuple(map(get, result))
    (value,) = dask.compute(result, scheduler="sync")
    assert isinstance(result, da.Array) and result.dtype == value.dtype
    assert result.shape == value.shape or np.isnan(result.shape[0])
    return value


def test_map_and_filter(spread):
    x, limit = KEYS["random"], 100
    assert_same(get(compute.map(spread(x), lambda v: v * 2)), x * 2)
    assert_same(get(compute.filter(spread(x), lambda v: v > limit)), x[x > limit])


def test_totals(spread):
    x = KEYS["random"]
    for name in ("sum", "min", "max", "argmin", "argmax"):
        assert_same(get(getattr(compute, name)(spread(x))), getattr(x, name)())
    assert_same(get(compute.argmax(spread(KEYS["few"]))), KEYS["few"].argmax())
    assert_same(get(compute.lazy(spread(x)).filter(lambda v: v > 990).min()), x[x > 990].min())


def test_totals_widen_as_in_memory(spread):
    small, halves = np.full(1000, 200, "u1"), np.full(1000, 2.5, "f2")
    assert_same(get(compute.sum(spread(small))), np.uint64(200_000))
    assert_same(get(compute.reduce(spread(small), compute.OpKind.PLUS, np.int32(1))), np.int32(200_001))
    assert_same(get(compute.sum(spread(halves))), np.float16(2500))
    assert_same(get(compute.scan(spread(halves))), halves.cumsum(dtype="f4").astype("f2"))


def test_operands_keep_their_order(spread):
    x = RANDOM.integers(0, 2**64, 1001, np.uint64) | np.uint64(1 << 32)
    assert_same(get(compute.reduce(spread(x[1:]), compose, x[0])), composed(x)[-1])
    assert_same(get(compute.scan(spread(x[1:]), compose)), composed(x[1:]))
    assert_same(get(compute.scan(spread(x[1:]), compose, x[0], exclusive=True)), composed(x)[:-1])


def test_scans_after_a_filter_and_of_tuples(spread):
    x = KEYS["random"]
    assert_same(get(compute.lazy(spread(x)).filter(lambda v: v > 900).scan()), x[x > 900].cumsum())
    pairs = compute.lazy(spread(x)).map(lambda v: (v, v))
    lows, highs = get(pairs.scan(lambda a, b: (min(a[0], b[0]), max(a[1], b[1]))))
    assert_same(lows, np.minimum.accumulate(x))
    assert_same(highs, np.maximum.accumulate(x))


def test_zip_lines_up_chunks_and_enumerate_counts_across_them(spread):
    x = KEYS["random"]
    both = compute.lazy(spread(x)).zip(da.arange(1000, chunks=300))
    assert get(both.map(lambda p: p[0] * p[1]).sum()) == (x * np.arange(1000)).sum()
    indices, kept = get(compute.lazy(spread(x)).filter(lambda v: v > 0).enumerate(5).collect())
    assert_same(kept, x[x > 0])
    assert_same(indices, np.arange(len(kept)) + 5)


def test_histograms(spread):
    x, levels = KEYS["random"], np.float32([-500, 0, 10, 2000])
    assert_same(get(compute.histogram(spread(x), 8, -1024, 1024)), np.histogram(x, 8, (-1024, 1024))[0])
    assert_same(get(compute.histogram_range(spread(x), levels)), np.histogram(x, levels)[0])


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("k", [0, 30, 1000])
def test_top_k(spread, kind, k):
    x = KEYS[kind]
    values, indices = get(compute.top_k(spread(x), k))
    assert_same(indices, stable_order(x, descending=True)[:k])
    assert_same(values, x[indices])


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("descending", [False, True])
def test_sorts_are_stable_and_even(spread, kind, descending):
    x = KEYS[kind]
    order = compute.argsort(spread(x), descending=descending)
    shares = dask.compute(*order.to_delayed(), scheduler="sync")
    assert_same(np.concatenate(shares), stable_order(x, descending))
    assert max(map(len, shares)) <= 1.125 * len(x) / len(shares) + 1


def test_sort_with_values_a_comparison_and_tuples():
    x = KEYS["random"]
    keys, values = da.from_array(x, chunks=300), da.arange(1000, chunks=450)
    order = np.argsort(abs(x), kind="stable")
    found = get(compute.sort(keys, values, less=lambda a, b: abs(a) < abs(b)))
    assert_same(found[0], x[order])
    assert_same(found[1], order)
    pairs = compute.lazy(keys).map(lambda v: (v > 0, -v))
    assert_same(get(compute.sort(pairs))[1], -x[np.lexsort((-x, x > 0))])


@pytest.mark.parametrize("longest", [1, 3, 400, 10**6])
def test_runs_go_on_across_chunks(spread, longest):
    lengths = np.minimum(np.random.default_rng(longest).integers(1, longest + 1, 1000), 1000)
    keys = np.repeat(np.arange(1000) % 2, lengths)[:1000]
    values = RANDOM.integers(0, 2**64, 1000, np.uint64) | np.uint64(1 << 32)
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    found = get(compute.reduce_by_key(spread(keys), spread(values), compose))
    assert_same(found[0], keys[starts])
    assert_same(found[1], np.array([composed(run)[-1] for run in np.split(values, starts[1:])]))


def test_unique():
    found = get(compute.unique(da.from_array(KEYS["few"] + 0, chunks=150), return_counts=True))
    for actual, expected in zip(found, np.unique(KEYS["few"] + 0, return_counts=True), strict=True):
        assert_same(actual, expected)


CUBE = RANDOM.integers(0, 9, (20, 7, 6)).astype("f4")


@pytest.mark.parametrize("axis", [0, -1, (0, 2), None])
def test_reductions_along_axes(axis):
    there = da.from_array(CUBE, chunks=((0, *[1] * 20), (3, 4), (5, 0, 1)))
    for name, keepdims in (("sum", False), ("max", True), ("mean", False), ("std", True), ("all", False)):
        actual = get(getattr(compute, name)(there, axis=axis, keepdims=keepdims))
        expected = getattr(CUBE, name)(axis, keepdims=keepdims)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(actual, expected, rtol=1e-5)
    if not isinstance(axis, tuple):
        assert_same(get(compute.argmax(there, axis=axis)), CUBE.argmax(axis))


def test_order_along_axes():
    there, order = da.from_array(CUBE, chunks=(8, 3, 4)), CUBE.argsort(1, kind="stable")
    assert_same(get(compute.scan(there, axis=1)), CUBE.cumsum(1))
    assert_same(get(compute.sort(there, axis=1)), np.sort(CUBE, 1))
    assert_same(get(compute.argsort(there, axis=1)), order)
    assert_same(get(compute.top_k(there, 2, largest=False, axis=1)[1]), order[:, :2])
    x = RANDOM.integers(0, 2**64, (5, 6), np.uint64) | np.uint64(1 << 32)
    for axis in ((0, 1), None):
        assert_same(
            get(compute.reduce(da.from_array(x, chunks=2), compose, axis=axis)), composed(x.ravel())[-1]
        )


def test_broadcasting_and_moments_after_a_filter():
    there = da.from_array(CUBE, chunks=(8, 3, 4))
    assert_same(get(compute.map(there[0, :, :1], there, lambda a, b: a - b)), CUBE[0, :, :1] - CUBE)
    kept = compute.filter(there, lambda v: v > 7)
    assert (get(compute.mean(kept)), get(compute.var(kept))) == (8, 0)


def test_map_takes_sequences_whose_chunks_have_unknown_lengths():
    x = da.arange(10.0, chunks=4)
    kept, ordered = compute.filter(x, lambda v: v > 4), compute.sort(x[::-1])
    assert_same(get(compute.map(kept, compute.mean(x), lambda a, b: a - b)), np.arange(5.0, 10) - 4.5)
    assert_same(get(compute.map(x[-1:], ordered, lambda a, b: a - b)), 9 - np.arange(10.0))
    again = compute.filter(x + 1, lambda v: v > 5)
    assert_same(get(compute.map(kept, again, lambda a, b: b - a)), np.ones(5))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        compute.map(kept, x[:5], lambda a, b: a - b)


def test_runs_of_halves_are_summed_in_32_bits_across_chunks():
    keys, values = da.zeros(4, dtype=int, chunks=2), da.from_array(np.float16([6e4, 6e4, -6e4, -6e4]), 2)
    assert_same(get(compute.reduce_by_key(keys, values)[1]), np.float16([0]))


def test_no_items_at_all():
    nothing = compute.filter(da.ones(9, dtype="f4", chunks=3), lambda v: v > 1)
    assert get(compute.sum(nothing)) == 0
    for result in (compute.sort(nothing), compute.scan(nothing), *compute.top_k(nothing, 2)):
        assert get(result).shape == (0,)
    with pytest.raises(ValueError, match="The sequence is empty"):
        get(compute.min(nothing))


def test_nothing_runs_until_asked_and_captures_are_read_at_the_call():
    reads, factor = [], 2
    x = da.ones(6, dtype="f4", chunks=3).map_blocks(
        lambda chunk: reads.append(len(chunk)) or chunk, meta=np.float32([])
    )
    doubled = compute.map(x, lambda v: v * factor)
    factor = 3
    assert reads == [] and get(doubled).tolist() == [2] * 6


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: compute.sort(x, np.ones(6)), TypeError, "only with other Dask arrays"),
        (lambda x: compute.sort(np.ones(6), x), TypeError, "in memory with a Dask array"),
        (lambda x: compute.lazy(np.ones(6)).zip(x), TypeError, "Dask"),
        (lambda x: compute.lazy(np.ones(6)).zip(compute.lazy(x)), TypeError, "Dask"),
        (lambda x: compute.lazy(x).zip(x[1:]), ValueError, "one length, got 6 and 5"),
        (lambda x: compute.lazy(x[x > 0]).zip(x.rechunk(2)), ValueError, "compute_chunk_sizes"),
        (lambda x: compute.sum(x, stream=1), TypeError, "no stream"),
        (lambda x: compute.sum(x, out=np.zeros(())), TypeError, "no out"),
        (lambda x: compute.top_k(x, 7), ValueError, "k must be from 0 to the number of items, 6"),
        (lambda x: compute.sort(x.reshape(2, 3)), ValueError, "one-dimensional"),
        (lambda x: compute.merge(x, x), TypeError, r"merge\(\) does not take Dask arrays"),
        (lambda x: compute.map(x, lambda v: [v for _ in "ab"]), Exception, "test_dask.py"),
    ],
)
def test_bad_calls_raise_before_anything_is_computed(call, error, message):
    with pytest.raises(error, match=message):
        call(da.ones(6, dtype="f4", chunks=3))


def test_rows_in_chunks_that_are_empty_or_of_unknown_length():
    x = np.arange(16).reshape(4, 4)
    rows = da.from_array(x, chunks=((0, 3, 0, 1), (2, 2)))
    assert compute.scan(rows).compute().tolist() == x.cumsum().tolist()
    assert compute.scan(rows[rows[:, 0] > 0]).compute().tolist() == x[1:].cumsum().tolist()


def test_chunks_that_turn_out_not_to_line_up():
    x = da.arange(8, chunks=4)
    pairs = compute.lazy(compute.filter(x, lambda v: v < 4)).zip(compute.filter(x, lambda v: v % 2 == 0))
    with pytest.raises(ValueError, match="cannot line up chunks"):
        pairs.count().compute()
