import numpy as np
import pytest
from keel_testing.compute import NUMBERS, REALS, across, assert_same, compose, composed, drawn, functions, get

from cuda import compute
from cuda.compute import OpKind


@across("int8", "float32", "bfloat16", "complex64", on_gpu=NUMBERS)
@drawn
def test_sum(draw, place, dtype):
    x, skip = draw.small(draw.size(1), dtype), draw.integer(0, 1)
    exact = (
        x[skip:].astype(np.float32).sum().astype(dtype)
        if "16" in dtype and "float" in dtype
        else x[skip:].sum()
    )
    assert_same(compute.sum(place.put(x)[skip:]), exact)


@across("float32", on_gpu=REALS)
@drawn
def test_extremes_and_their_places(draw, place, dtype):
    x = draw.keys(draw.size(1), dtype, nan=draw.one_of(False, True))
    placed, wide = place.put(x), x.astype(np.float32) if dtype == "bfloat16" else x
    np.testing.assert_array_equal(get(compute.min(placed)).astype(wide.dtype), wide.min())
    np.testing.assert_array_equal(get(compute.max(placed)).astype(wide.dtype), wide.max())
    assert (int(compute.argmin(placed)), int(compute.argmax(placed))) == (wide.argmin(), wide.argmax())


@drawn
def test_operands_keep_their_order(draw, place):
    x, out = functions(draw, draw.size() + 1), place.garbage(1, "uint64")
    given = {"d_in": place.put(x)[1:], "d_out": out, "op": compose, "h_init": x[:1]}
    place.run(compute.make_reduce_into(**given), num_items=len(x) - 1, **given)
    assert_same(out, composed(x)[-1:])


def test_idle_lanes_contribute_nothing(place):
    assert compute.min(place.put(np.ones((3, 3), np.float32))).item() == 1


def test_no_items(place):
    given = {
        "d_in": place.put(np.int32([])),
        "d_out": place.put(np.int32([5])),
        "op": OpKind.PLUS,
        "num_items": 0,
    }
    compute.reduce_into(h_init=None, **given)
    assert get(given["d_out"]) == 5
    compute.reduce_into(h_init=np.int32([7]), determinism=compute.Determinism.GPU_TO_GPU, **given)
    assert get(given["d_out"]) == 7
    with pytest.raises(ValueError, match="empty"):
        compute.max(given["d_in"])


def test_input_total_and_output_of_different_types(place):
    out = place.garbage(1, "float64")
    x = place.put(np.full(1000, 200, np.uint8))
    compute.reduce_into(d_in=x, d_out=out, op=OpKind.PLUS, h_init=np.zeros(1, np.int32), num_items=1000)
    assert get(out) == 200_000


def segmented(place, x, starts, ends, op, init):
    out = place.garbage(len(starts), x.dtype)
    given = {"d_in": place.put(x), "d_out": out, "op": op, "h_init": init}
    given |= {"start_offsets_in": place.put(starts), "end_offsets_in": place.put(ends)}
    place.run(compute.make_segmented_reduce(**given), num_segments=len(starts), **given)
    return out


@across("float32", on_gpu=("uint8", "int16", "int32", "int64", "float64", "complex128"))
@drawn
def test_segmented_sum(draw, place, dtype):
    x = draw.small(draw.size(), dtype)
    offsets = draw.offsets(len(x))
    order = draw.random.permutation(len(offsets) - 1) if draw.one_of(False, True) else slice(None)
    starts, ends, totals = offsets[:-1][order], offsets[1:][order], np.concatenate([[0], x]).cumsum()
    out = segmented(place, x, starts, ends, OpKind.PLUS, np.ones(1, dtype))
    assert_same(out, (totals[ends] - totals[starts] + 1).astype(dtype))


@pytest.mark.parametrize(
    "lengths", [[0, 1, 64, 65, 1024, 1025, 16_385, 3], [5, 150_001, 0, 70_000, *[9, 40] * 150]]
)
def test_segments_of_every_size_keep_their_order(place, lengths):
    offsets = np.cumsum([0, *lengths])
    x = np.random.default_rng(0).integers(0, 2**64, offsets[-1], np.uint64) | np.uint64(1 << 32)
    init = np.uint64([3 << 32 | 5])
    expected = [composed(np.concatenate([init, part]))[-1] for part in np.split(x, offsets[1:-1])]
    assert_same(segmented(place, x, offsets[:-1], offsets[1:], compose, init), expected)


@pytest.mark.parametrize("longest", [17, 64, 90])
@pytest.mark.parametrize("last", [[], [1, 0, 1], [6], [7]])
def test_adjacent_short_segments_give_the_bits_of_scattered_ones(place, longest, last):
    random = np.random.default_rng(longest)
    offsets = np.cumsum([3, *random.integers(0, longest + 1, 200), *[longest] * 75, *last])
    x, init = random.random(offsets[-1] + (0 if last else 2), "f4"), np.zeros(1, "f4")
    starts, ends = offsets[:-1], offsets[1:]
    adjacent = get(segmented(place, x, starts, ends, OpKind.PLUS, init))
    np.testing.assert_allclose(adjacent, [x[a:b].sum() for a, b in zip(starts, ends, strict=True)], rtol=1e-5)
    backwards = segmented(place, x, starts[::-1].copy(), ends[::-1].copy(), OpKind.PLUS, init)
    assert_same(backwards, adjacent[::-1])


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
@pytest.mark.parametrize("source", ["array", "unaligned", "mapped", "permuted"])
def test_short_segments_fill_their_input_to_its_last_item(place, source, dtype):
    offsets = np.cumsum([1, *[17] * 40, *[63] * 40, 200, *[33] * 50])
    x = np.random.default_rng(0).integers(0, 2, offsets[-1] + 1).astype(dtype)
    given = place.put(x)[1:] if source == "unaligned" else place.put(x[1:].copy())
    if source == "mapped":
        given = compute.TransformIterator(place.put(x[1:] + 1), lambda v: v - 1)
    elif source == "permuted":
        given = compute.PermutationIterator(given, place.put(np.arange(offsets[-1])))
    out, ends = place.put(np.zeros(len(offsets) - 1, dtype)), place.put(offsets)
    compute.segmented_reduce(
        d_in=given,
        d_out=out,
        num_segments=len(out),
        start_offsets_in=ends[:-1],
        end_offsets_in=ends[1:],
        op=OpKind.PLUS,
        h_init=np.zeros(1, dtype),
    )
    assert_same(out, np.add.reduceat(x[1:], offsets[:-1], dtype=dtype))


def test_segments_may_overlap_and_are_cut_off_at_the_ends(place):
    starts, ends = np.array([0, 2, 3, -4, 9]), np.array([4, 100, 1, 1, 12])
    out = segmented(place, np.float32([1, 2, 4, 8]), starts, ends, OpKind.PLUS, np.zeros(1, np.float32))
    assert get(out).tolist() == [15, 12, 0, 1, 0]


def test_a_record_is_an_initial_value_also_if_it_has_dlpack():
    exporting = type("void", (np.void,), {"__dlpack__": None})  # as in NumPy 2.6
    x = np.array([(1, 2), (3, 4)], (exporting, [("a", "i4"), ("b", "f4")]))
    assert hasattr(x[0], "__dlpack__")
    assert compute.reduce(x, lambda p, q: (p.a + q.a, p.b + q.b), x[0]).tolist() == (5, 8)
