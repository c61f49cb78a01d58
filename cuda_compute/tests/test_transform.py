import numpy as np
import pytest
from keel_testing.compute import NUMBERS, REALS, across, assert_same, drawn, get, stable_order

from cuda import compute
from cuda.compute import OpKind


@across("uint8", "float32", "complex128", on_gpu=NUMBERS[1:])
@drawn
def test_unary_and_binary(draw, place, dtype):
    n, skip = draw.size(), draw.integer(0, 1)
    a, b = draw.small(n + 1, dtype), draw.small(n, dtype)
    out = place.garbage(n + 1, dtype)
    last = get(out)[n:].copy()
    compute.unary_transform(d_in=place.put(a)[skip:], d_out=out, op=lambda v: v * v + v, num_items=n)
    squares = (a * a + a)[skip : skip + n]
    assert_same(out, np.concatenate([squares, last]))
    compute.binary_transform(d_in1=out, d_in2=place.put(b), d_out=out, op=OpKind.MINUS, num_items=n)
    assert_same(out[:n], squares - b)


def test_integers_widen_and_outputs_convert_by_value(place):
    out = place.garbage(2, "float32")
    compute.unary_transform(d_in=place.put(np.uint8([200, 3])), d_out=out, op=lambda v: v * v, num_items=2)
    assert_same(out, np.float32([40_000, 9]))


def test_captures_are_read_at_each_call(place):
    factor, table = 2, place.put(np.int32([10, 20]))
    x, out = place.put(np.int32([0, 1])), place.garbage(2, "int32")

    def op(v):
        return factor * table[v] + len(table)

    transform = compute.make_unary_transform(d_in=x, d_out=out, op=op)
    transform(d_in=x, d_out=out, op=op, num_items=2)
    assert get(out).tolist() == [22, 42]
    factor, table = 3, place.put(np.int32([1, 2, 3]))
    transform(d_in=x, d_out=out, op=op, num_items=2)
    assert get(out).tolist() == [6, 9]


def test_an_operator_can_write_a_captured_array(place):
    seen = place.put(np.zeros(3, np.int32))

    def note(v):
        seen[v] = v + 10
        return v

    compute.unary_transform(
        d_in=place.put(np.int32([2, 0])), d_out=compute.DiscardIterator(), op=note, num_items=2
    )
    assert get(seen).tolist() == [10, 0, 12]


def test_annotations_convert(place):
    def halve(v: np.int8) -> np.int16:
        return v / 2

    out = place.garbage(2, "float64")
    compute.unary_transform(d_in=place.put(np.int32([257, 7])), d_out=out, op=halve, num_items=2)
    assert get(out).tolist() == [0, 3]


@pytest.mark.parametrize("place", ["host", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)
def test_every_op_kind(place):
    a, b = np.int32([-7, 7, 0, 5]), np.int32([2, -2, 3, 5])
    binary = {
        **{
            "PLUS": a + b,
            "MINUS": a - b,
            "MULTIPLIES": a * b,
            "DIVIDES": [-3, -3, 0, 1],
            "MODULUS": [-1, 1, 0, 0],
        },
        **{"EQUAL_TO": a == b, "NOT_EQUAL_TO": a != b, "GREATER": a > b, "LESS": a < b},
        **{"GREATER_EQUAL": a >= b, "LESS_EQUAL": a <= b, "LOGICAL_AND": [1, 1, 0, 1], "LOGICAL_OR": [1] * 4},
        **{
            "BIT_AND": a & b,
            "BIT_OR": a | b,
            "BIT_XOR": a ^ b,
            "MINIMUM": [-7, -2, 0, 5],
            "MAXIMUM": [2, 7, 3, 5],
        },
    }
    unary = {"LOGICAL_NOT": a == 0, "BIT_NOT": ~a, "IDENTITY": a, "NEGATE": -a}
    assert {*binary, *unary, "STATELESS", "STATEFUL"} == set(OpKind.__members__)
    x, y = place.put(a), place.put(b)
    pairs = [compute.TransformIterator(x, OpKind[name]) for name in unary]
    for name, column in zip(unary, compute.map(compute.ZipIterator(pairs), OpKind.IDENTITY), strict=True):
        np.testing.assert_array_equal(get(column), unary[name], name)
    for name, expected in binary.items():
        out = place.garbage(4, "int32")
        compute.binary_transform(d_in1=x, d_in2=y, d_out=out, op=OpKind[name], num_items=4)
        np.testing.assert_array_equal(get(out), expected, name)


@across("float32", on_gpu=REALS[1:])
@drawn
def test_bounds(draw, place, dtype):
    data = draw.keys(draw.size(), dtype, nan=False)
    data = data[stable_order(data)]
    values = np.concatenate([draw.keys(draw.size(), dtype, nan=False), data[:50]])
    given = {
        "d_data": place.put(data),
        "num_items": len(data),
        "d_values": place.put(values),
        "num_values": len(values),
    }
    for search, side in ((compute.lower_bound, "left"), (compute.upper_bound, "right")):
        out = place.garbage(len(values), "uint64")
        search(d_out=out, **given)
        wide = np.float32 if dtype == "bfloat16" else dtype
        assert_same(out, np.searchsorted(data.astype(wide), values.astype(wide), side).astype(np.uint64))


def test_bounds_with_a_comparison(place):
    given = {
        "d_data": place.put([9, 5, 5, 1]),
        "d_values": place.put([5, 10, 0]),
        "d_out": place.garbage(3, "int32"),
    }
    for make, expected in ((compute.make_lower_bound, [1, 0, 4]), (compute.make_upper_bound, [3, 0, 4])):
        given["comp"] = lambda a, b: a > b
        make(**given)(num_items=4, num_values=3, **given)
        assert get(given["d_out"]).tolist() == expected
