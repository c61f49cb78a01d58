import numpy as np
import pytest
from keel_testing.compute import NUMBERS, across, assert_same, compose, composed, drawn, functions, get

from cuda import compute
from cuda.compute import OpKind

EXACT = tuple(dtype for dtype in NUMBERS if dtype not in ("bool", "float16", "bfloat16"))


@across("uint8", "int32", "complex128", on_gpu=EXACT)
@drawn
def test_inclusive_sum(draw, place, dtype):
    n, skip = draw.size(), draw.integer(0, 1)
    x, out = draw.small(n + 1, dtype), place.garbage(n + 1, dtype)
    last = get(out)[n:].copy()
    given = {"d_in": place.put(x)[skip:], "d_out": out, "op": OpKind.PLUS, "init_value": None}
    place.run(compute.make_inclusive_scan(**given), num_items=n, **given)
    assert_same(out, np.concatenate([x[skip : skip + n].cumsum(dtype=dtype), last]))


@drawn
def test_operands_keep_their_order_in_place(draw, place):
    x = functions(draw, draw.size() + 1)
    for scan, expected in (
        (compute.inclusive_scan, composed(x)[1:]),
        (compute.exclusive_scan, composed(x)[:-1]),
    ):
        items = place.put(x[1:])
        scan(d_in=items, d_out=items, op=compose, init_value=x[:1], num_items=len(x) - 1)
        assert_same(items, expected)


def test_many_tiles(place):
    x = np.random.default_rng(0).integers(0, 2**64, 30_000_001 if place.name == "gpu" else 600_001, np.uint64)
    assert_same(compute.scan(place.put(x)), x.cumsum())


@across("bool", "float16", on_gpu=("bfloat16", "int8", "float32"))
def test_one_line_scans_widen_as_numpy_does(place, dtype):
    x = np.ones(5000, dtype)
    expected = np.arange(5001).astype(dtype if "float" in dtype else np.int64)
    assert_same(compute.scan(place.put(x)), expected[1:])
    assert_same(compute.scan(place.put(x), exclusive=True), expected[:-1])


def test_the_initial_value_may_be_beside_the_data(place):
    out = place.garbage(3, "int64")
    start = place.put(np.array([0, 100]))[1:]
    compute.exclusive_scan(
        d_in=place.put([1, 2, 3]), d_out=out, op=OpKind.PLUS, init_value=start, num_items=3
    )
    assert get(out).tolist() == [100, 101, 103]


@drawn
def test_segmented_scan(draw, place):
    x = draw.small(draw.size(), "int32")
    offsets, totals = draw.offsets(len(x)), np.concatenate([[0], x.cumsum()])
    before = np.repeat(totals[offsets[:-1]], np.diff(offsets))
    assert_same(compute.segmented_scan(place.put(x), place.put(offsets)), totals[1:] - before)
    exclusive = compute.segmented_scan(place.put(x), place.put(offsets), init=5, exclusive=True)
    assert_same(exclusive, totals[:-1] - before + 5)


def test_segmented_scan_leaves_gaps_alone_and_keeps_the_order(place):
    x = np.arange(1, 9, dtype=np.uint64) * np.uint64(2**33 + 1) | np.uint64(1 << 32)
    out = place.put(x)
    ends = {"start_offsets_in": place.put([5, 1]), "end_offsets_in": place.put([8, 4])}
    compute.segmented_scan_into(d_in=out, d_out=out, num_items=8, num_segments=2, op=compose, **ends)
    assert_same(out, np.concatenate([x[:1], composed(x[1:4]), x[4:5], composed(x[5:])]))


@across("int16", on_gpu=("uint8", "int32", "float32", "int64"))
@drawn
def test_runs(draw, place, dtype):
    n = draw.size()
    keys = ((draw.random.random(n) < draw.one_of(0.5, 0.001, 1, 0)).cumsum() % 100).astype(dtype)
    values, starts = draw.small(n, "float64"), np.flatnonzero(np.diff(keys.astype(int), prepend=-1))
    firsts, lengths = compute.run_length_encode(place.put(keys))
    assert_same(firsts, keys[starts])
    assert_same(lengths, np.diff(starts, append=n))
    firsts, totals = compute.reduce_by_key(place.put(keys), place.put(values))
    assert_same(firsts, keys[starts])
    np.testing.assert_array_equal(get(totals), np.add.reduceat(values, starts) if n else [])


def test_reduce_by_key_keeps_the_order_and_stays_within_its_outputs(place):
    x = np.arange(1, 7, dtype=np.uint64) * np.uint64(2**33 + 1) | np.uint64(1 << 32)
    keys, totals, count = place.put([9, 9, 9]), place.put(np.uint64([9, 9, 9])), place.garbage(1, "int32")
    compute.reduce_by_key_into(
        d_in_keys=place.put([10, 11, 12, 25, 27, 30]),
        d_in_values=place.put(x),
        d_out_keys=keys[:2],
        d_out_values=totals[:2],
        d_num_runs_out=count,
        op=compose,
        equal=lambda a, b: a // 10 == b // 10,
        num_items=6,
    )
    assert (get(keys).tolist(), get(count)) == ([10, 25, 9], 3)
    assert get(totals).tolist() == [composed(x[:3])[-1], composed(x[3:5])[-1], 9]


def test_every_running_sum_of_halves_is_taken_in_32_bits(place):
    ones = place.put(np.ones(4000, np.float16))
    assert get(compute.lazy(ones).filter(lambda v: v > 0).scan())[-1] == 4000
    assert_same(compute.reduce_by_key(ones, ones)[1], np.float16([4000]))


def test_offsets_that_do_not_cover_the_items(place):
    x, offsets = place.put(np.ones(6, "i4")), place.put([1, 4, 2])
    if place.name == "gpu":
        assert get(compute.segmented_scan(x, offsets)).tolist() == [1, 2, 1, 2, 1, 2]
    else:
        with pytest.raises(ValueError, match="offsets must rise from 0 to the number of items, 6"):
            compute.segmented_scan(x, offsets)
