"""The Python that kernels can use. Where it can, a test runs the same function in CPython for its answer."""

import collections
import enum
import functools
import math
import operator
import types

import ml_dtypes
import numpy as np
import pytest
from keel_testing.compute import BF16, assert_same, get

from cuda import jit
from cuda.jit import Disjoint, Mutable, ReadOnly, kernel, local, thread


@kernel
def tabulate(f, x, out: Disjoint):
    i = thread.index(1)
    if i in out:
        for k, value in enumerate(f(x[i])):
            out[i, k] = value


def agrees(place, f, x, dtype=np.float64):
    """`f` maps a number to a tuple of numbers."""
    expected = np.array([f(v) for v in x.tolist()], dtype)
    out = place.put(np.zeros_like(expected))
    tabulate(f, place.put(x), out)
    assert_same(out, expected)


def collatz(n):
    steps = 0
    while n != 1:
        if n < 1:
            return -1
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


def test_loops_and_early_returns(place):
    def f(n):
        total, a, b = 0, 0, 1
        for k in range(n, -3, -2):
            if k == 7:
                continue
            if k < -1:
                break
            for j in range(k):
                total += j * k
            a, b = b, a + b
        mixed = 0
        for position, (p, q) in enumerate(zip((1, 2.5, n), reversed(range(5))), 1):  # noqa: B905
            mixed += position * p * q
        return collatz(n), total, a, mixed

    agrees(place, f, np.arange(-2, 40))


@pytest.mark.parametrize("digits", [-400, -22, -3, -1, 0, 1, 2, 3, 7, 15, 22, 400])
def test_rounding_a_float_to_digits_gives_pythons_bits(place, digits):
    random, scale = np.random.default_rng(0), 10.0 ** -np.clip(digits, -22, 22)
    halves = (np.arange(-300, 300) + 0.5) * scale
    spread = random.normal(size=2000) * scale * 10 ** random.uniform(-2, 18, 2000)
    x = np.r_[halves, np.nextafter(halves, 0), spread, 2.675, 0.5425, -1e-300, 1e300, np.inf, np.nan]
    run_time = np.int64(digits)
    agrees(place, lambda v: (round(v, run_time), math.copysign(1, round(v, ndigits=digits))), x)


def test_rounding_to_digits_keeps_the_type(place):
    def whole(n):
        return round(n, 2), round(n, -1), round(n, -2), round(n * 10**15, -18), round(n, -30), round(n, None)

    agrees(place, whole, np.arange(-2600, 2600, 5), np.int64)
    out = place.put(np.zeros((2, 2)))
    tabulate(lambda v: (round(v, 1), round(v * 1e-30, 33)), place.put(np.float32([0.26, -1.5])), out)
    np.testing.assert_array_equal(get(out), np.float32([[0.3, 2.6e-31], [-1.5, -1.5e-30]]))


def test_operators_mean_what_they_do_in_python(place):
    def f(n):
        q, r = divmod(n, -3)
        return (
            *(q, r, n // 4, n % 4, n / 4, n**3, -n >> 1, ~n, n << 3, n & 6 | 1 ^ n, abs(n)),
            *(-2 < n <= 5 != n, n and 7, n or 9, n in (1, 5, -4), (n, 1) < (2, n), min(n, 2), max(n, -1, 0)),
            *(
                round(n / 2),
                math.floor(n / 3),
                (n * 0.75) % -2,
                (n * 0.75) // 2,
                n.bit_count(),
                n.bit_length(),
            ),
        )

    agrees(place, f, np.arange(-9, 10))


def test_math(place):
    def f(v):
        return (
            math.sin(v),
            math.exp(v),
            math.log(v, 2),
            math.hypot(v, 3),
            math.erf(v),
            v**0.5,
            abs(complex(v, 2) ** 2),
        )

    x, out = np.linspace(0.1, 5, 50), place.put(np.zeros((50, 7)))
    tabulate(f, place.put(x), out)
    np.testing.assert_allclose(get(out), [f(v) for v in x], rtol=1e-14)


def test_math_on_integers(place):
    def f(n):
        k = abs(n) % 21
        return (
            *(math.gcd(n, 360), math.gcd(n, 84, -30), math.lcm(k, -6, 4), math.lcm(k, k), math.isqrt(abs(n))),
            *(math.factorial(k), math.perm(12, k), math.comb(66, 13 + k), math.comb(k, 7), math.prod((k, 3))),
        )

    squares = [root * root + step for root in (2**26 + 1, 3037000499, 2**31 - 1) for step in (-1, 0, 1)]
    agrees(place, f, np.array([*range(-30, 30), *squares, 2**63 - 1]), np.int64)


def test_parts_of_floats(place):
    def f(v):
        bounded = max(min(v, 1e9), -1e9) if v == v else 0.0
        return (
            *(*math.frexp(v), *math.modf(v), math.ldexp(bounded, 5), math.ldexp(bounded, -(2**40))),
            *(math.remainder(bounded, 2), math.isclose(v, 3), math.isclose(v, 0.4, abs_tol=0.2)),
            *(np.sign(v), np.signbit(bounded), np.clip(v, -1, 2), np.clip(v, None, 2), np.square(bounded)),
            *(np.where(v > 0, v, 7), v == float("inf"), math.hypot(v), complex(1, 2).conjugate().imag),
        )

    agrees(place, f, np.array([0, -0.0, 0.5, -2.75, 3, 3 + 1e-12, 5e-324, 1e308, np.inf, -np.inf, np.nan]))


@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32, np.int8, np.uint64])
def test_the_limits_of_a_dtype(place, dtype):
    info = np.iinfo if np.dtype(dtype).kind in "iu" else np.finfo

    @kernel
    def limits(out: Mutable):
        out[0], out[1], out[2] = info(out.dtype).min, info(out.dtype).max, out.itemsize

    out, expected = place.put(np.zeros(3, dtype)), (ml_dtypes.finfo if dtype is BF16 else info)(dtype)
    limits[1, 1](out)
    assert_same(out, np.array([expected.min, expected.max, expected.bits // 8], dtype))


def test_math_on_literals_can_be_a_shape(place):
    def f(v):
        return (v + len(local.zeros(math.ceil(7 / 2) * math.gcd(4, 6) + int(math.log2(8)), int)),)

    out = place.put(np.zeros((2, 1)))
    tabulate(f, place.put(np.arange(2)), out)
    assert get(out).tolist() == [[11], [12]]


def test_a_captured_named_tuple_keeps_its_names(place):
    def f(v):
        return (line.slope * v + line.offset, line[0])

    for values in ((2.0, 1), (3.0, -4)):
        line = collections.namedtuple("Line", "slope offset")(*values)
        agrees(place, f, np.arange(5.0))


class Op(enum.IntEnum):
    ADD, NEGATE, SQUARE = 0, 1, 2


class Sign(enum.Enum):
    MINUS, ZERO, PLUS = "-", "0", "+"


def sign(n):
    return Sign.MINUS if n < 0 else Sign.PLUS if n else Sign.ZERO


def test_match(place):
    def f(n):
        match n:
            case Op.ADD:
                a = 100
            case Op.NEGATE | Op.SQUARE | -3:
                a = -n
            case other if other > 5:
                a = other * 0.5
            case _:
                a = 7
        match sign(n), n % 2:
            case Sign.MINUS, 0:
                b = 1
            case Sign.PLUS, odd:
                b = 10 + odd
            case _:
                b = 3
        return a, b, sign(n) is Sign.ZERO, sign(n) != sign(n - 1)

    agrees(place, f, np.arange(-5, 9))


def test_nested_functions_defaults_and_partials(place):
    def twice(g, v, *more, then=1):
        return g(g(v)) + sum(more) + then

    add_ten = functools.partial(operator.add, 10)
    settings = types.SimpleNamespace(scale=3, helpers=types.SimpleNamespace(collatz=collatz))
    v = object()  # A lambda's own parameter is no capture.

    def f(n):
        def shifted(v):
            return v * settings.scale + n

        return (
            twice(shifted, 1),
            twice(lambda v: v - n, 2, 3, 4, then=5),
            add_ten(n),
            settings.helpers.collatz(n),
        )

    agrees(place, f, np.arange(6))
    assert v


INDEXINGS = (
    lambda a, n: a[-1, ::-1],
    lambda a, n: a[1:, n, ::-2],
    lambda a, n: a[..., -n],
    lambda a, n: a[:, 1:-1:n, 0].T,
    lambda a, n: a[n][-100:100, 4:1:-1],
    lambda a, n: a[::-n, -2, n:n],
    lambda a, n: a[100:-100:-1, :n][:, 0],
    lambda a, n: a.T[n],
)


@pytest.mark.parametrize("layout", [np.s_[:], np.s_[::-1, :, ::-1]])
def test_indexing_and_slicing_are_numpys(place, layout):
    @kernel
    def gather(a, n, out: Mutable):
        for k, indexing in enumerate(INDEXINGS):
            part = indexing(a, n)
            out[k, 0], out[k, 1], at = len(part), part.shape[-1], 2
            for row in part:
                for value in row:
                    out[k, at] = value
                    at += 1

    a, out = np.arange(1, 121).reshape(4, 5, 6), place.put(np.zeros((len(INDEXINGS), 32), int))
    gather[1, 1](place.put(a)[layout], 2, out)
    for row, indexing in zip(get(out), INDEXINGS, strict=True):
        part = indexing(a[layout], 2)
        assert row.tolist() == [*part.shape, *part.flat, *[0] * (30 - part.size)]


def test_writing_through_slices(place):
    @kernel
    def fill(a: Mutable):
        i = thread.index()
        backwards = a[::-1, 1::2]
        backwards[i, -1] += i + a.size + a.ndim

    a = place.put(np.ones((3, 5), np.int16))
    fill[1, 3](a)
    assert get(a).tolist() == [[1, 1, 1, 20 - k, 1] for k in range(3)]


POINT = np.dtype([("x", "f4"), ("weight", "f8")])  # Packed: `weight` is at byte 4 of 12.
PAIR = np.dtype([("low", "u1"), ("at", POINT)], align=True)


def test_records_and_fields_of_packed_records(place):
    @kernel
    def build(points, weights, out: Disjoint):
        i = thread.index()
        if i in out:
            p = points[i]
            out[i] = PAIR(i, at=POINT(p["weight"], p.x + weights[i]))

    points = np.array([(k, 10.5 * k) for k in range(9)], POINT)
    given, out = place.put(points), place.put(np.zeros(9, PAIR))
    build(given, given["weight"], out)
    assert get(out).tolist() == [(k, (10.5 * k, 11.5 * k)) for k in range(9)]


def test_local_arrays(place):
    def insert(values, count, value):
        while count and values[count - 1] > value:
            values[count] = values[count - 1]
            count -= 1
        values[count] = value

    width = 7

    @kernel
    def sort_rows(x, out: Disjoint):
        i = thread.index(1)
        if i in out:
            row, untouched = local.zeros(width, x.dtype), local.zeros((2, 3), np.int8)
            for k in range(len(row)):
                insert(row, k, x[i, k])
            for k, value in enumerate(row):
                out[i][k] = value + untouched[k % 2, k % 3]

    for width in (7, 3):
        x = np.random.default_rng(width).random((100, width), np.float32)
        out = place.put(np.zeros_like(x))
        sort_rows(place.put(x), out)
        assert_same(out, np.sort(x))


def test_generic_over_dtypes(place):
    @kernel
    def scale(xs, outs: Disjoint):
        i = thread.index()
        for x, out in zip(xs, outs):  # noqa: B905
            if i in out:
                out[i] = x[i] * x[i] + 3

    dtypes = ("u1", "i4", "u8", "f2", BF16, "f4", "f8", "c8")
    xs = [(np.random.default_rng(k).random(30 + k) * 11).astype(dtype) for k, dtype in enumerate(dtypes)]
    outs = [place.put(np.zeros_like(x)) for x in xs]
    scale([place.put(x) for x in xs], outs)
    for x, out in zip(xs, outs, strict=True):
        assert_same(out, (x * x + x.dtype.type(3)).astype(x.dtype))


def test_integers_are_wide_and_float32_stays_float32(place):
    @kernel
    def compute(small, single, out: Mutable):
        v, f = small[0], single[0]
        out[0], out[1], out[2] = v * v, np.uint8(v * v), f * 0.1 + 1e-9
        out[3], out[4] = f.view(np.uint32), (f * 3.0).dtype == np.float32

    out, f = place.put(np.zeros(5)), np.float32(1.1)
    compute[1, 1](place.put(np.uint8([200])), place.put(np.float32([f])), out)
    assert get(out).tolist() == [40_000, 64, float(f * 0.1 + 1e-9), int(f.view(np.uint32)), 1]


def test_keywords_defaults_constants_and_declared_types(place):
    @kernel
    def affine(x: ReadOnly[np.int32, 1], out: Disjoint[np.float32], factor: np.int8 = 2, *, terms, bias=None):
        i = thread.index()
        if i in out:
            out[i] = x[i] * factor + sum((1, 10, 100)[:terms]) + (0 if bias is None else bias)

    x, out = place.put(np.arange(4, dtype="i4")), place.put(np.zeros(4, "f4"))
    affine(x, out, terms=jit.constant(2))
    assert get(out).tolist() == [11, 13, 15, 17]
    affine(out=out, x=x, factor=np.int64(3), terms=jit.constant(1), bias=0.5)
    assert get(out).tolist() == [1.5, 4.5, 7.5, 10.5]


def test_names_and_strings_stay_text(place, tmp_path):
    source = """
from cuda.jit import Mutable, kernel
def größe(int, new): return int * new
@kernel
def switch(double, launch: Mutable, words, __global__):
    template, 变量, keel = double[0], 2, __global__
    assert template > 0, '"); */ \\\\ ??/ %s é\\n{0}'
    launch[0] = größe(template, 变量) + words + keel
"""
    path = tmp_path / 'a "b" \\ ??) é\n.py'
    path.write_text(source, encoding="utf-8")
    exec(compile(source, str(path), "exec"), namespace := {})
    out = place.put(np.zeros(1))
    namespace["switch"][1, 1](place.put([4.0]), out, 1, 2)
    assert get(out)[0] == 11
    with pytest.raises(AssertionError) as raised:
        namespace["switch"][1, 1](place.put([-4.0]), out, 1, 2)
        get(out)
    assert str(raised.value).startswith('"); */ \\ ??/ %s é\n{0}') and f'"{path}", line 7' in str(
        raised.value
    )


def test_print(place, capfd):
    import ctypes

    @kernel
    def report(x):
        v = x[0]
        print('100% "é"', v, v > 1, (thread.x, np.uint64(2**63)), None, complex(v, -1))
        print(f"{v:.3f}|{int(v):+4d}|{255 + thread.x:#x}|{x.ndim:>3}", "done", sep="; ", end="!\n")

    x = place.put([2.5])
    report[1, 1](x)
    get(x)
    if place.name == "gpu":
        x.stream.sync()
    ctypes.CDLL(None).fflush(None)
    assert (
        capfd.readouterr().out
        == f'100% "é" 2.5 True (0, {2**63}) None (2.5-1j)\n2.500|  +2|0xff|  1; done!\n'
    )


def test_intrinsics_say_where_they_work():
    import inspect

    with pytest.raises(RuntimeError, match=r"thread.index\(\) can only be used inside a kernel"):
        thread.index()
    assert (
        str(inspect.signature(jit.atomic.add)) == "(array, index, value, *, scope='device', order='relaxed')"
    )
    assert all(hasattr(jit, name) for name in jit.__all__)
