import numpy as np
from keel_testing.compute import NUMBERS, REALS, across, assert_same, drawn, get

from cuda import compute
from cuda.compute import OpKind


@across("uint8", "float32", "complex128", on_gpu=NUMBERS[1:])
@drawn
def test_select(draw, place, dtype):
    x, skip = draw.small(draw.size(1), dtype), draw.integer(0, 1)
    x[draw.random.random(len(x)) < draw.one_of(0, 0.99, 1)] = draw.one_of(0, 1)
    items, count, kept = place.put(x)[skip:], place.garbage(1, "int32"), x[skip:][x[skip:] != 0]
    out = items if draw.one_of(False, True) else place.garbage(len(kept), dtype)
    given = {"d_in": items, "d_out": out, "d_num_selected_out": count, "cond": lambda v: v != 0}
    place.run(compute.make_select(**given), num_items=len(items), **given)
    assert get(count) == len(kept)
    assert_same(out[: len(kept)], kept)


def test_select_counts_what_has_no_room(place):
    out, count = place.put(np.zeros(20_000, np.int64)), place.garbage(1, "uint64")
    evens = {"d_in": compute.CountingIterator(0), "cond": lambda v: v % 2 == 0, "num_items": 30_000}
    compute.select(d_out=out[:5001], d_num_selected_out=count, **evens)
    assert get(count) == 15_000
    assert_same(out, np.concatenate([np.arange(0, 10_001, 2), np.zeros(14_999, np.int64)]))


@across("float32", on_gpu=REALS[1:])
@drawn
def test_three_way_partition(draw, place, dtype):
    x = draw.keys(draw.size(), dtype)
    outputs, counts = [place.garbage(len(x), dtype) for _ in range(3)], place.garbage(2, "int64")
    given = dict(zip(("d_first_part_out", "d_second_part_out", "d_unselected_out"), outputs, strict=True))
    given |= {"d_in": place.put(x), "d_num_selected_out": counts}
    given |= {"select_first_part_op": lambda v: v < 1, "select_second_part_op": lambda v: v < 100}
    place.run(compute.make_three_way_partition(**given), num_items=len(x), **given)
    with np.errstate(invalid="ignore"):
        parts = x[x < 1], x[(x >= 1) & (x < 100)], x[~(x < 100)]
    assert get(counts).tolist() == [len(parts[0]), len(parts[1])]
    for out, part in zip(outputs, parts, strict=True):
        assert_same(out[: len(part)], part)


@across("int16", on_gpu=REALS)
@drawn
def test_unique_by_key(draw, place, dtype):
    keys = draw.keys(draw.size(), dtype)
    n, count = len(keys), place.garbage(1, "int32")
    given = {
        "d_in_keys": place.put(keys),
        "d_in_items": place.put(np.arange(n, dtype=np.int32)),
        "op": OpKind.EQUAL_TO,
    }
    given |= {
        "d_out_keys": place.garbage(n, dtype),
        "d_out_items": place.garbage(n, "int32"),
        "d_out_num_selected": count,
    }
    place.run(compute.make_unique_by_key(**given), num_items=n, **given)
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]])[:n])
    assert get(count) == len(starts)
    assert_same(given["d_out_keys"][: len(starts)], keys[starts])
    assert_same(given["d_out_items"][: len(starts)], starts.astype(np.int32))


def test_unique_has_one_nan_and_one_zero(place):
    x = place.put(np.float32([np.nan, 2, 0.0, -0.0, -np.nan, 2, -1]))
    assert_same(compute.unique(x), np.float32([-1, 0, 2, np.nan]))
    assert get(compute.unique(x, return_counts=True)[1]).tolist() == [1, 2, 2, 2]


def test_a_count_stays_in_memory_between_steps(place):
    x = np.random.default_rng(0).integers(0, 1000, 30_000, np.int32)
    kept, ordered, count = place.put(np.zeros_like(x)), place.put(np.zeros_like(x)), place.garbage(1, "int64")
    total, expected = place.garbage(1, "int32"), np.sort(x[x < 700])
    compute.select(
        d_in=place.put(x), d_out=kept, d_num_selected_out=count, cond=lambda v: v < 700, num_items=len(x)
    )
    compute.radix_sort(d_in_keys=kept, d_out_keys=ordered, num_items=count, order=compute.SortOrder.ASCENDING)
    compute.inclusive_scan(d_in=ordered, d_out=ordered, op=OpKind.PLUS, num_items=count)
    compute.reduce_into(d_in=kept, d_out=total, op=OpKind.MINIMUM, num_items=count)
    compute.merge_sort(d_in_keys=kept, d_out_keys=kept, op=OpKind.LESS, num_items=count)
    padding = np.zeros(len(x) - len(expected), np.int32)
    assert_same(ordered, np.concatenate([expected.cumsum(dtype=np.int32), padding]))
    assert_same(kept, np.concatenate([expected, padding]))
    assert get(total) == expected[0]
