"""Axes, broadcasting and `out`, over drawn shapes, strides and special values, beside NumPy."""

import math
import warnings

import numpy as np
import pytest
from keel_testing.compute import REALS, across, assert_same, compose, composed, drawn, functions, get

from cuda import compute

EXTENTS = (1, 2, 3, 4, 5, 8, 16, 17, 31, 64, 100, 257, 1024, 1030, 4100, 9000, 20_000)


def shape_of(draw, place, rank):
    shape = []
    for _ in range(rank):
        fitting = [extent for extent in EXTENTS if extent * math.prod(shape) <= place.largest]
        shape.append(int(draw.random.choice(fitting)))
    return tuple(draw.random.permutation(shape).tolist())


def lay_out(draw, place, x, plain=False):
    """The same values where they are to be used: transposed, reversed or with gaps."""
    order = draw.random.permutation(x.ndim) if not plain and draw.random.random() < 0.5 else range(x.ndim)
    cuts = [slice(None)] * 5 + [slice(1, -1), slice(None, None, -1), slice(None, None, 2)] * (not plain)
    key = tuple(cuts[draw.random.integers(len(cuts))] for _ in order)
    padded = [
        n + 2 if cut.start else n * abs(cut.step or 1)
        for n, cut in zip(x.transpose(order).shape, key, strict=True)
    ]
    whole = np.zeros(padded, x.dtype)
    whole[(*key, ...)] = x.transpose(order)
    return place.transposed(place.put(whole)[(*key, ...)], np.argsort(order))


def matrix(draw, place, dtype, keys=True):
    shape = shape_of(draw, place, draw.random.choice([2, 2, 3]))
    x = (draw.keys if keys else draw.small)(math.prod(shape), dtype).reshape(shape)
    return x, lay_out(draw, place, x), int(draw.random.integers(-x.ndim, x.ndim))


def some_axes(draw, x, axis):
    return [axis, axis, (0, -1), None][draw.random.integers(4)]


def comparable(x):
    return x.astype("f4") if x.dtype.name == "bfloat16" else x


@across("float32", on_gpu=("bool", "int8", "uint16", "int64", "float16", "complex64"))
@drawn
def test_sums(draw, place, dtype):
    x, there, axis = matrix(draw, place, dtype, keys=False)
    given = {"axis": some_axes(draw, x, axis), "keepdims": draw.one_of(False, True)}
    expected = x.sum(dtype="f4", **given).astype(dtype) if dtype == "float16" else x.sum(**given)
    assert_same(compute.sum(there, **given), expected)


@across("float32", on_gpu=("uint8", "bfloat16", "float64"))
@drawn
def test_positions_of_extremes(draw, place, dtype):
    x, there, axis = matrix(draw, place, dtype)
    axis = draw.one_of(axis, None, axis)
    assert_same(compute.argmax(there, axis=axis), comparable(x).argmax(axis))


@across("float32", on_gpu=("int16", "float64", "complex64"))
@drawn
def test_variance(draw, place, dtype):
    x, _, axis = matrix(draw, place, dtype, keys=False)
    x, axis = x + np.array(30_000 if dtype == "int16" else 1e6, dtype), some_axes(draw, x, axis)
    exact = x.astype(np.result_type(x, "f8")).var(axis)
    actual = get(compute.var(lay_out(draw, place, x), axis=axis))
    assert actual.dtype == x.var().dtype
    np.testing.assert_allclose(actual, exact, rtol=1e-4, atol=1e-6)


@drawn
def test_operands_keep_their_order(draw, place):
    shape = shape_of(draw, place, 2)
    x, axis = functions(draw, shape), draw.one_of(0, 1)
    there, expected = (
        lay_out(draw, place, x, plain=True),
        np.moveaxis(composed(np.moveaxis(x, axis, 0)), 0, axis),
    )
    assert_same(compute.reduce(there, compose, axis=axis), expected.take(-1, axis))
    assert_same(compute.scan(there, compose, axis=axis), expected)


@across("int32", on_gpu=("uint8", "float32"))
@drawn
def test_scans(draw, place, dtype):
    x, there, axis = matrix(draw, place, dtype, keys=False)
    if draw.one_of(False, True, False):
        assert_same(compute.scan(there, init=7, exclusive=True, axis=axis), x.cumsum(axis) - x + 7)
    else:
        assert_same(compute.scan(there, axis=axis), x.cumsum(axis))


def order_along(x, axis, descending):
    x = comparable(x)
    if not descending:
        return x.argsort(axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)


@across("float32", on_gpu=("int8", "bfloat16", "int64"))
@drawn
def test_sorts(draw, place, dtype):
    x, there, axis = matrix(draw, place, dtype)
    if draw.one_of(False, True):
        assert_same(compute.argsort(there, axis=axis, descending=True), order_along(x, axis, True))
    else:
        assert_same(compute.sort(there, axis=axis), np.take_along_axis(x, order_along(x, axis, False), axis))


@across("float32", on_gpu=("uint8", "bfloat16", "float64"))
@drawn
def test_top_k(draw, place, dtype):
    x, there, axis = matrix(draw, place, dtype)
    k = min(int(draw.random.choice([1, 8, 32, 50, 256, 300])), x.shape[axis])
    values, indices = compute.top_k(there, k, axis=axis)
    expected = order_along(x, axis, True).take(range(k), axis)
    assert_same(indices, expected)
    assert_same(values, np.take_along_axis(x, expected, axis))


@across("float32", on_gpu=("uint8", "float64"))
@drawn
def test_map_broadcasts_into_any_layout(draw, place, dtype):
    x, there, axis = matrix(draw, place, dtype, keys=False)
    other = x.take([0], axis) if draw.one_of(False, True) else x[0]
    out = lay_out(draw, place, np.zeros_like(x)) if draw.one_of(False, True) else None
    result = compute.map(there, lay_out(draw, place, other), lambda a, b: max(a, b), out=out)
    assert_same(result, np.maximum(x, other))
    assert out is None or result is out


@across("float32", on_gpu=("bool", "float16", "int64"))
@drawn
def test_one_short_line(draw, place, dtype):
    x = draw.keys(max(draw.size(), 1), dtype)
    there, order, k = lay_out(draw, place, x), order_along(x, 0, True), min(len(x), 40)
    assert_same(compute.argsort(there, descending=True), order)
    assert_same(compute.top_k(there, k)[1], order[:k])


@pytest.mark.parametrize("axis", [0, 1])
def test_scans_of_many_lines(place, axis, monkeypatch):
    for name in ("_MANY_COLUMNS", "_MANY_ROWS"):
        monkeypatch.setattr(f"cuda.compute.algorithms._scan_lines.{name}", 8)
    x = np.random.default_rng(0).integers(0, 2**64, (21, 1000), np.uint64) | np.uint64(1 << 32)
    for cut in (slice(None), slice(1, -3), slice(2, -1)):
        expected = np.moveaxis(composed(np.moveaxis(x[:, cut], axis, 0)), 0, axis)
        assert_same(compute.scan(place.put(x)[:, cut], compose, axis=axis), expected)
    assert_same(compute.scan(place.put(x), exclusive=True, axis=axis), x.cumsum(axis) - x)


def test_few_long_lines_are_split_among_blocks(place):
    x = np.random.default_rng(0).integers(0, 2**64, (20_011, 3), np.uint64) | np.uint64(1 << 32)
    tall, wide = place.put(x), place.put(x.T.copy())
    assert_same(compute.scan(tall, compose, axis=0), composed(x))
    for there, axis in ((tall, 0), (wide, 1)):
        assert_same(compute.reduce(there, compose, axis=axis), composed(x)[-1])
        assert_same(compute.max(there, axis=axis), x.max(0))
    assert_same(compute.argsort(tall, axis=0), x.argsort(0, kind="stable"))


def test_top_k_where_one_warp_sees_only_losers(place):
    x = np.random.default_rng(0).random((2, 100, 256), "f4")
    x[..., :32] -= 1
    x = x.reshape(2, -1)
    assert_same(compute.top_k(place.put(x), 200, axis=1)[1], order_along(x, 1, True)[:, :200])


@pytest.mark.parametrize("shape", [(64, 128), (50, 77), (3, 40, 36)])
def test_map_of_one_array_is_flat_and_row_major(place, shape):
    x = np.random.default_rng(0).random(shape, "f4")
    turned = place.transposed(place.put(x), range(x.ndim)[::-1])
    assert_same(compute.map(turned, lambda v: -v), -x.T.ravel())
    assert_same(compute.map((turned,), lambda v: -v), -x.T)


def test_map_broadcasts_numbers_and_totals(place):
    x = np.arange(12, dtype="f4").reshape(3, 4)
    there = place.put(x)
    assert_same(compute.map(there, compute.max(there), lambda v, top: v - top), x - 11)
    assert compute.sum(compute.max(there)) == 11
    for scale in (0.5, 0.5, 0.5, 0.25):
        assert_same(compute.map(scale, there, x.dtype.type(3), lambda a, v, b: a * v - b), scale * x - 3)
    assert_same(compute.map(place.put(np.uint8([1, 255])), 300, lambda v, n: v + n), np.int64([301, 555]))


NAMES = ("prod", "mean", "std", "any", "all", "count_nonzero", "min", "argmin")


@across("int8", on_gpu=(*REALS[::3], "float32"))
def test_the_other_reductions_have_numpy_types(place, dtype):
    x = np.random.default_rng(0).integers(0, 3, (6, 5)).astype(dtype)
    for name in NAMES:
        actual, expected = get(getattr(compute, name)(place.put(x), axis=0)), getattr(np, name)(x, axis=0)
        assert actual.dtype == expected.dtype, name
        np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), rtol=2e-3, err_msg=name)


@pytest.mark.parametrize(
    ("shape", "axis"), [((0, 3), 1), ((0, 3), 0), ((0, 3), None), ((), None), ((2, 3), ())]
)
def test_empty_axes_and_no_axes(place, shape, axis):
    x = np.ones(shape, "f4")
    for name in ("sum", "mean", "var", "all"):
        with warnings.catch_warnings(action="ignore"):
            assert_same(getattr(compute, name)(place.put(x), axis=axis), getattr(x, name)(axis))


def test_other_calls_on_an_empty_matrix(place):
    x = place.put(np.ones((0, 3), "f4"))
    assert get(compute.max(x, axis=1)).shape == (0,)
    assert get(compute.top_k(x, 2, axis=1)[1]).shape == (0, 2)
    for call in (compute.scan, compute.sort, compute.argsort):
        assert get(call(x, axis=0)).shape == get(call(x, axis=1)).shape == (0, 3)
    with pytest.raises(ValueError, match="empty"):
        compute.max(x, axis=0)


def test_variance_of_a_slow_rise_far_from_zero(place):
    x = np.linspace(1e5, 1e5 + 1, 30_000, dtype="f4")
    np.testing.assert_allclose(get(compute.var(place.put(x))), x.var(dtype="f8"), rtol=1e-4)
    assert_same(compute.var(place.put(np.full((999, 8), 1e30, "f4")), axis=0), np.zeros(8, "f4"))


def test_variance_with_an_infinity_is_nan(place):
    x = np.where(np.eye(3), np.inf, 1).astype("f4")
    assert np.isnan([get(compute.var(place.put(row))) for row in x]).all()
    assert np.isnan(get(compute.std(place.put(x), axis=0))).all()


def test_a_large_k_of_lines_of_many_tiles(place):
    x = np.random.default_rng(0).integers(0, 9999, (2, 14_000)).astype("f4")
    assert_same(compute.top_k(place.put(x), 2600, axis=1)[1], order_along(x, 1, True)[:, :2600])


def test_a_mean_of_halves_does_not_overflow(place):
    x = np.full((2, 5000), 60_000, "f2")
    assert_same(compute.mean(place.put(x), axis=1), x[:, 0])


def test_pipelines_end_along_an_axis_and_filters_fuse_into_moments(place):
    x, y = np.random.default_rng(0).integers(0, 9, (2, 20, 300)).astype("f8")
    products = compute.lazy(place.put(x)).zip(place.put(y)).map(lambda pair: pair[0] * pair[1])
    assert_same(products.sum(axis=1), (x * y).sum(1))
    kept = compute.lazy(place.put(x)).filter(lambda v: v > 3)
    np.testing.assert_allclose(get(kept.mean()), x[x > 3].mean())
    np.testing.assert_allclose(get(kept.var(ddof=1)), x[x > 3].var(ddof=1))


def test_fields_of_packed_records_along_an_axis(place):
    records = np.zeros((9, 40), [("tag", "u1"), ("value", "i4")])
    records["value"] = np.random.default_rng(0).integers(-99, 99, records.shape)
    there = place.put(records)["value"]
    assert_same(compute.sum(there, axis=0), records["value"].sum(0))
    compute.sort(there, axis=1, out=there)
    assert_same(there, np.sort(records["value"], 1))


CALLS = {
    "sum": lambda x, **out: compute.sum(x, **out),
    "scan": lambda x, **out: compute.scan(x, **out),
    "filter": lambda x, **out: compute.filter(x, lambda v: v > 3, **out),
    "sort": lambda x, **out: compute.sort(x, **out),
    "sort with values": lambda x, **out: compute.sort(x, x, **out),
    "argsort": lambda x, **out: compute.argsort(x, **out),
    "top_k": lambda x, **out: compute.top_k(x, 5, **out),
    "unique": lambda x, **out: compute.unique(x, return_counts=True, **out),
    "histogram": lambda x, **out: compute.histogram(x, 5, 0, 10, **out),
}


@pytest.mark.parametrize("name", CALLS)
def test_out_gets_the_same_values_in_its_own_dtype(place, name, as_if_large):
    x = place.put(np.random.default_rng(0).integers(0, 9, 10_000).astype("i2"))
    expected = get(CALLS[name](x))
    parts = expected if isinstance(expected, tuple) else (expected,)
    outs = tuple(place.put(np.full(part.shape, -1.0)) for part in parts)
    CALLS[name](x, out=outs if isinstance(expected, tuple) else outs[0])
    for out, part in zip(outs, parts, strict=True):
        assert_same(out, part.astype("f8"))


@pytest.mark.parametrize("is_large", [False, True])
def test_a_sort_in_place(place, is_large, request):
    if is_large:
        request.getfixturevalue("as_if_large")
    x = np.random.default_rng(0).integers(0, 999, 10_000).astype("i2")
    there = place.put(x)
    assert compute.sort(there, out=there) is there
    assert_same(there, np.sort(x))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: compute.sum(m, axis=2), np.exceptions.AxisError, "axis 2 is out of bounds"),
        (lambda m: compute.sum(m, axis=(0, -2)), ValueError, "different axes"),
        (lambda m: compute.scan(m, axis=(0, 1)), TypeError, "axis must be an integer"),
        (lambda m: compute.sort(m), ValueError, "give an axis"),
        (lambda m: compute.sort(m, m.T, axis=0), ValueError, r"values has shape \(3, 2\)"),
        (lambda m: compute.top_k(m, 3, axis=0), ValueError, "from 0 to the number of items, 2"),
        (lambda m: compute.lazy(m).filter(bool).sum(axis=0), ValueError, "filtered sequence has no axes"),
        (lambda m: compute.sum(m, axis=0, out=np.zeros(2)), ValueError, r"out has shape \(2,\)"),
        (lambda m: compute.sum(m, axis=0, out=m[0]), ValueError, "out overlaps the input"),
        (lambda m: compute.sum(m, out=3), TypeError, "out must be an array"),
        (lambda m: compute.top_k(m, 1, axis=0, out=m), TypeError, "pair of arrays"),
        (
            lambda m: compute.filter(m, bool, out=np.zeros(2)),
            ValueError,
            "room for 2 items, but the result has 6",
        ),
        (lambda m: compute.map(m, m.T, max), ValueError, "broadcast"),
        (lambda m: compute.map(m, m[0], max, out=m), ValueError, "out overlaps the input"),
        (lambda m: compute.map(m, m[:1], max, out=m), ValueError, "out overlaps the input"),
        (lambda m: compute.map(m[0], m[0, :1], max, out=m[0]), ValueError, "out overlaps the input"),
        (lambda m: compute.map(1, 2.0, max), ValueError, "at least one array"),
        (lambda m: compute.map(m, [1], max), TypeError, "an input of map"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 3)))
