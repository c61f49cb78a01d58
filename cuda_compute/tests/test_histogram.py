import numpy as np
import pytest
from keel_testing.compute import BF16, FLOATS, INTEGERS, across, assert_same, drawn, get

from cuda import compute


@across("float32", on_gpu=FLOATS)
@drawn
def test_floats(draw, place, dtype):
    x = np.concatenate([draw.random.uniform(-5, 5, draw.size()), [np.nan, np.inf, -4, 4, -0.0]]).astype(dtype)
    bins = draw.one_of(256, 1, 8, 4096, 32_768)  # Powers of two, so that no edge is rounded.
    out = place.garbage(bins, "uint32")
    given = {"d_samples": place.put(x), "d_histogram": out, "num_samples": len(x)}
    given |= {
        "h_num_output_levels": np.int32([bins + 1]),
        "h_lower_level": np.float32([-4]),
        "h_upper_level": np.float32([4]),
    }
    place.run(compute.make_histogram_even(**given), **given)
    wide = x.astype(np.float64)
    assert_same(out, np.histogram(wide[wide < 4], np.linspace(-4, 4, bins + 1))[0].astype(np.uint32))


@across("int8", "uint64", on_gpu=INTEGERS)
@drawn
def test_integers_are_binned_exactly(draw, place, dtype):
    x, limits = draw.keys(min(draw.size(), 30_000), dtype), np.iinfo(dtype)
    lower = draw.integer(limits.min, limits.max - 1)
    upper, bins = draw.integer(lower + 1, limits.max), draw.one_of(7, 1, 256, 300, 10_000)
    places = [(v - lower) * bins // (upper - lower) for v in x.tolist() if lower <= v < upper]
    levels = np.array([lower, upper], dtype)
    assert_same(compute.histogram(place.put(x), bins, *levels), np.bincount(np.int64(places), minlength=bins))


def test_bfloat16_falls_in_the_bins_that_float32_does(place):
    x = np.random.default_rng(0).random(5000).astype(BF16)
    counts = [
        get(compute.histogram(place.put(v), 300, np.float32(0), np.float32(1))) for v in (x, x.astype("f4"))
    ]
    assert_same(*counts)
    assert counts[0].sum() == (x < 1).sum()


def test_a_histogram_of_nothing_is_zeros(place):
    assert (
        get(compute.histogram(place.put(np.float32([])), 3, np.float32(0), np.float32(1))).tolist() == [0] * 3
    )


@drawn
def test_uneven_bins(draw, place):
    x, levels = (
        draw.random.normal(size=draw.size()),
        np.sort(draw.random.normal(size=draw.one_of(2, 40, 9000))),
    )
    x = np.concatenate([x, levels[:-1], [np.nan]])
    assert_same(compute.histogram_range(place.put(x), place.put(levels)), np.histogram(x[:-1], levels)[0])


@pytest.mark.parametrize(
    ("bins", "lower", "upper", "message"),
    [
        (0, 0, 1, "bins must be"),
        (4, 1, 1, "must be below"),
        (4, 0, np.inf, "finite"),
        (4, np.nan, 1, "must be below"),
    ],
)
def test_bad_levels(bins, lower, upper, message):
    with pytest.raises(ValueError, match=message):
        compute.histogram(np.zeros(3), bins, lower, upper)


def test_more_bins_than_a_float32_can_number(place):
    bins, x = 2**24, np.float32([0, 1, 2**23 - 1, 2**23, 2**23 + 1, 2**24 - 1])
    counts = get(compute.histogram(place.put(x), bins, np.float32(0), np.float32(bins)))
    assert np.flatnonzero(counts).tolist() == x.tolist()


@pytest.mark.parametrize(("dtype", "width"), [("float32", 1e-39), ("float64", 1e-309)])
def test_a_range_too_small_to_divide_by(place, dtype, width):
    x, (lower, upper) = ((np.arange(1000) + 0.5) * width).astype(dtype), np.array([0, 1000 * width], dtype)
    assert get(compute.histogram(place.put(x), 1000, lower, upper)).tolist() == [1] * 1000


def test_float32_between_integer_levels(place):
    for bins, lower, upper in ((10, 0, 1), (49, -3, 4), (300, 7, 1000)):
        edges = np.linspace(lower, upper, bins + 1, dtype=np.float32)
        x = np.concatenate([edges[:-1], np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
        assert_same(
            compute.histogram(place.put(x), bins, lower, upper), np.histogram(x, bins, (lower, upper))[0]
        )
    x = place.put(np.float32([1_700_000_000, 1_700_000_128]))  # Neighbours, between which the levels lie.
    assert get(compute.histogram(x, 2, 1_700_000_000, 1_700_000_060)).tolist() == [1, 0]
    assert get(compute.histogram(x, 2, 1_700_000_001, 1_700_000_201)).tolist() == [0, 1]
