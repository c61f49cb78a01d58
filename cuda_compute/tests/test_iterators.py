import numpy as np
import pytest
from keel_testing.compute import assert_same, get

from cuda import compute
from cuda.compute import (
    CacheModifiedInputIterator,
    ConstantIterator,
    CountingIterator,
    DiscardIterator,
    OpKind,
    PermutationIterator,
    ReverseIterator,
    ShuffleIterator,
    TransformIterator,
    TransformOutputIterator,
    ZipIterator,
    gpu_struct,
)

N = 5000
X = np.arange(N, dtype=np.int32) * 3


def copy(source, target, count=N):
    compute.unary_transform(d_in=source, d_out=target, op=OpKind.IDENTITY, num_items=count)


def test_inputs(place):
    x, order = place.put(X), np.random.default_rng(0).permutation(N)
    cases = [
        (ConstantIterator(np.float16(1.5)), np.full(N, 1.5, np.float16)),
        (CountingIterator(np.int8(120)), (np.arange(N) + 120).astype(np.int8)),
        (CountingIterator(np.float32(0.5)) + 2, np.arange(N, dtype=np.float32) + 2.5),
        (TransformIterator(x, lambda v: v / 2), X / 2),
        (ReverseIterator(x), X[::-1]),
        (ReverseIterator(CountingIterator(7)), 7 - np.arange(N)),
        (PermutationIterator(x, place.put(order)), X[order]),
        (
            PermutationIterator(
                TransformIterator(ReverseIterator(x), OpKind.NEGATE, np.int32), place.put(order)
            ),
            -X[::-1][order],
        ),
        *((CacheModifiedInputIterator(x, hint), X) for hint in ("stream", "global", "volatile")),
    ]
    outputs = [place.garbage(N, expected.dtype) for _, expected in cases]
    copy(ZipIterator([iterator for iterator, _ in cases]), ZipIterator(outputs))
    for (iterator, expected), out in zip(cases, outputs, strict=True):
        assert iterator.value_type.dtype == expected.dtype
        assert_same(out, expected)


def test_outputs(place):
    order, outputs = np.random.default_rng(0).permutation(N), [place.garbage(N, "int32") for _ in range(3)]
    targets = ZipIterator(
        ReverseIterator(outputs[0]),
        PermutationIterator(outputs[1], place.put(order)),
        TransformOutputIterator(outputs[2], lambda v: v + 1),
        DiscardIterator(),
    )
    copy(ZipIterator([place.put(X)] * 4), targets)
    for out, expected in zip(outputs, (X[::-1], X[np.argsort(order)], X + 1), strict=True):
        assert_same(out, expected)


def test_an_offset_is_checked_against_its_array(place):
    moved = ZipIterator(place.put(X), CountingIterator(0)) + 10
    assert_same(compute.map(moved, lambda pair: pair[0] - pair[1]), 2 * np.arange(10, N))
    with pytest.raises(ValueError, match=f"d_in has {N - 10} items, but num_items is {N}"):
        copy(moved, DiscardIterator())


def test_shuffle_is_a_permutation_that_the_seed_decides(place):
    def shuffled(count, seed):
        out = place.garbage(count, "int64")
        copy(ShuffleIterator(count, seed), out, count)
        return get(out).tolist()

    for count in (1, 2, 17, N):
        assert sorted(shuffled(count, 1)) == list(range(count))
    assert shuffled(N, 1) == shuffled(N, 1) != shuffled(N, 2)
    assert abs(np.corrcoef(shuffled(N, 1), range(N))[0, 1]) < 0.05


def test_strided_and_reversed_views(place):
    grid = np.arange(60 * 70, dtype=np.float32).reshape(60, 70)
    assert_same(compute.scan(place.put(grid)[::-2, 3:50:4]), grid[::-2, 3:50:4].cumsum())


def test_a_field_of_a_packed_record(place):
    records = np.zeros(N, [("tag", "i4"), ("weight", "f8")])
    records["weight"] = X
    if place.name == "gpu":
        from cuda.core import Array

        field = Array(place.put(records).buffer, N, "f8", strides=[12], offset=4)
    else:
        field = records["weight"]
    assert compute.sum(field).item() == X.sum()


@gpu_struct
class Point:
    x: np.float32
    y: np.int8


Box = gpu_struct({"low": Point, "count": np.int64}, "Box")


def test_nested_records(place):
    def join(a, b):
        return Box(Point(min(a.low.x, b.low.x), max(a.low.y, b.low.y)), a.count + b.count)

    boxes, out = np.zeros(N, Box.dtype), place.garbage(1, Box.dtype)
    boxes["low"]["x"], boxes["low"]["y"], boxes["count"] = 100 - X, X % 50, X
    compute.reduce_into(d_in=place.put(boxes), d_out=out, op=join, h_init=Box(Point(0, 0), 1), num_items=N)
    assert get(out).tolist() == [((100 - X[-1], 49), X.sum() + 1)]


@pytest.mark.parametrize("align", [True, False])
def test_records_keep_their_own_layout(place, align):
    records = np.zeros(N, np.dtype([("a", "u1"), ("b", "f8"), ("c", "i2")], align=align))
    records["a"], records["b"], records["c"] = (X + 1) % 7, -X, X % 100
    placed, order = place.put(records), np.argsort(records, kind="stable")
    assert get(compute.map(placed, OpKind.IDENTITY)).tolist() == records.tolist()
    assert int(compute.argmin(placed)) == order[0]
    assert get(compute.sort(placed)).tolist() == records[order].tolist()


def test_a_zip_scans_into_records(place):
    out = place.garbage(N, Point.dtype)
    pairs = ZipIterator(place.put(X.astype(np.float32)), ConstantIterator(np.int8(1)))
    op = lambda a, b: (max(a.x, b.x), a.y + b.y)  # noqa: E731
    compute.inclusive_scan(d_in=pairs, d_out=out, op=op, init_value=Point(9, 0), num_items=N)
    assert_same(get(out)["x"], np.maximum(X, 9).astype(np.float32))
    assert_same(get(out)["y"], np.arange(1, N + 1).astype(np.int8))


def test_records_on_the_host():
    box = Box(low={"x": 1.5, "y": 2}, count=3)
    box.low.y = 4
    assert repr(box) == "Box(low=Point(x=1.5, y=4), count=3)"
    assert (Point.dtype.itemsize, Box.dtype.itemsize) == (8, 16)
    with pytest.raises(TypeError, match="exactly its fields: x, y"):
        Point(1)
    with pytest.raises(ValueError, match="cannot name a field"):
        gpu_struct({"not a name": np.int8})
