"""Tile kernels without products, against NumPy, on both targets."""

import math

import numpy as np
import pytest
from keel_testing.compute import BF16, assert_same, get

from cuda import jit
from cuda.core import Array
from cuda.jit import tile

CAPABILITIES = (75, 90)
RANDOM = np.random.default_rng(0)


def whole(shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return RANDOM.integers(-4, 5, shape).astype(dtype)


@tile.kernel
def add(z, x, y):
    z.store(x.load_like(z) + y.load_like(z))


@pytest.mark.parametrize(
    ("shapes", "piece", "dtype"),
    [
        ([(4096,), (1028,), (1027,), (1,), (0,)], 1024, np.float32),
        ([(9, 48), (64, 16)], (4, 32), BF16),
        ([(3, 5, 7), (2, 0, 7)], (2, 4), np.int8),
    ],
)
def test_edges_are_neither_read_nor_written(place, shapes, piece, dtype):
    for shape in shapes:
        x, y, room = (
            whole(shape, dtype),
            whole(shape, dtype),
            place.put(np.full(math.prod(shape) + 64, 99, dtype)),
        )
        z = Array(room.buffer, shape, dtype) if place.name == "gpu" else room[: x.size].reshape(shape)
        add(tile.partition(z, piece), place.put(x), place.put(y))
        assert_same(room, np.append(x + y, np.full(64, 99, dtype)))


def test_strided_reversed_and_unaligned_arrays(place):
    x, y, z = whole((20, 64)), whole((20, 128)), np.zeros((20, 64), np.float32)
    out = place.put(z)
    add(tile.partition(out[:, :37], (8, 16)), place.put(x)[:, 1:38], place.put(y)[::-1, :74:2])
    z[:, :37] = x[:, 1:38] + y[::-1, :74:2]
    assert_same(out, z)


def test_promotion_is_that_of_numpy_arrays(place):
    def formulas(small, count, half, real):
        return (
            small * small + 100,
            small + count,
            count / 3,
            count * real,
            half * 0.1 + small,
            np.where(count > 0, half, 2),
            np.maximum(real, 1) ** 2 - abs(-real),
            np.clip(count, -1, 2) // 2 % 3 << 1,
            ~(small < 300) | (real == half),
            np.sqrt(small),
            np.int16(real) + count.astype(np.int8),
        )

    @tile.kernel
    def compute(a, b, c, d, e, f, g, h, i, j, k, inputs):
        small, count, half, real = inputs
        results = formulas(small.load_like(a), count.load_like(a), half.load_like(a), real.load_like(a))
        for output, result in zip((a, b, c, d, e, f, g, h, i, j, k), results):  # noqa: B905
            output.store(result)

    inputs = (
        np.arange(200, dtype=np.uint8),
        *(whole(200, dtype) for dtype in (np.int32, np.float16, np.float32)),
    )
    expected = formulas(*inputs)
    outputs = [place.put(np.zeros_like(each)) for each in expected]
    compute(*(tile.partition(each, 128) for each in outputs), tuple(map(place.put, inputs)))
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_same(actual, wanted)


@pytest.mark.parametrize(
    ("shape", "warps"), [((2, 4, 2), None), ((4, 32, 16), 8), ((64, 2, 32), 2), ((16, 2, 128), 16)]
)
def test_reductions_and_scans_along_every_axis(place, shape, warps):
    def formulas(t):
        sums = (
            t.sum(0) + t.max(axis=1, keepdims=True) * t.min(-1)[:, :, None] + t.sum((0, 2))[:, None] + t.sum()
        )
        scans = t.cumsum(0) + 3 * t.cumsum(1) + 5 * t.cumsum(axis=2)
        return sums + (t > 3).any(2, keepdims=True) + (t > -4).all(0), scans

    @tile.kernel(warps=warps)
    def compute(sums, scans, x):
        first, second = formulas(x.load_like(sums))
        sums.store(first)
        scans.store(second)

    x = whole((2, *shape))
    outputs = [place.put(np.zeros_like(x)) for _ in range(2)]
    compute(*(tile.partition(each, shape) for each in outputs), place.put(x))
    for actual, wanted in zip(outputs, zip(*map(formulas, x), strict=True), strict=True):
        assert_same(actual, np.stack(wanted))


def test_result_types_fills_and_nan_in_reductions(place):
    @tile.kernel
    def compute(counts, least, products, bytes_, x):
        counts.store(bytes_.load((4, 256), (counts.index[0], 0)).sum(1))
        least.store(x.load((4, 256), (least.index[0], 0), fill=math.inf).min(1))
        products.store(x.load((4, 4), (least.index[0], 0)).astype(np.float16).cumprod(1).prod(1))

    bytes_, x = np.full((7, 130), 255, np.uint8), np.ones((7, 130), np.float32)
    x[2, 77], x[3, 1] = np.nan, 2
    expected = bytes_.sum(1), x.min(1), x[:, :4].astype(np.float16).cumprod(1).prod(1)
    outputs = [place.put(np.zeros_like(each)) for each in expected]
    compute(*(tile.partition(each, 4) for each in outputs), place.put(bytes_), place.put(x))
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_same(actual, wanted)


def test_own_operators_and_scans_keep_their_order(place):
    modulus = 1009

    @tile.kernel
    def compute(filled, checksum, x):
        t = x.load_like(filled)
        filled.store(t.scan(lambda earlier, later: later if later else earlier, 1))
        checksum.store(t.reduce(lambda a, b: (a + b) % modulus, axis=1))

    x = RANDOM.integers(1, 1000, (3, 2000)) * (RANDOM.random((3, 2000)) < 0.01)
    filled, checksum = place.put(np.zeros_like(x)), place.put(np.zeros(3, int))
    compute(tile.partition(filled, (1, 2048)), tile.partition(checksum, 1), place.put(x))
    latest = np.maximum.accumulate(np.arange(2000) * (x != 0), axis=1)
    assert_same(filled, np.take_along_axis(x, latest, axis=1))
    assert_same(checksum, x.sum(1) % modulus)


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_transposes_and_reshapes(place, dtype):
    def shuffled(t):
        return t.reshape(4, -1, 8).transpose(2, 0, 1).reshape(t.shape) + t.reshape((32, 64)).max(0)[:, None]

    @tile.kernel
    def compute(flipped, mixed, x):
        i, j = flipped.index
        t = x.load((32, 64), (j, i)).T
        flipped.store(t)
        mixed.store(shuffled(t))

    x = RANDOM.integers(0, 100, (64, 128)).astype(dtype)
    flipped, mixed = (place.put(np.zeros((128, 64), dtype)) for _ in range(2))
    compute(tile.partition(flipped, (64, 32)), tile.partition(mixed, (64, 32)), place.put(x))
    assert_same(flipped, x.T)
    assert_same(mixed, np.block([[shuffled(x.T[i : i + 64, j : j + 32]) for j in (0, 32)] for i in (0, 64)]))


def test_gather_and_its_bad_indices(place):
    @tile.kernel
    def embed(out, table, ids):
        out.store(table[ids.load(8, out.index[0])[:, None], tile.arange(16)])

    table, ids = whole((50, 16)), RANDOM.integers(-50, 50, 21)
    out = place.put(np.zeros((21, 16), np.float32))
    embed(tile.partition(out, (8, 16)), place.put(table), place.put(ids))
    assert_same(out, table[ids])
    ids[5] = 50
    with pytest.raises(
        IndexError, match=r"(?s)index \(50, \d+\) is out of bounds for shape \(50, 16\).*table\["
    ):
        embed(tile.partition(out, (8, 16)), place.put(table), place.put(ids))
        get(out)


def test_python_and_cpp_functions_of_items(place):
    cube = jit.extern("cube", np.int32, [np.int32], source="__device__ int cube(int v) { return v * v * v; }")

    def collatz(n, limit):
        steps = 0
        while n > 1 and steps < limit:
            n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
        return steps

    @tile.kernel
    def compute(out, function, limit):
        n = tile.arange(64) + 64 * out.index[0]
        out.store(tile.map(function, n, limit) + cube(n))

    out = place.put(np.zeros(100, int))
    for limit in (10, 200):
        compute(tile.partition(out, 64), collatz, limit)
        assert_same(out, [collatz(n, limit) + n**3 for n in range(100)])


def test_loops_branches_and_helpers_carry_tiles(place):
    def step(pair, k):
        a, b = pair
        if k % 3 == 0:
            return b, a
        if k == 4:
            return a.T, b
        return b, (a + b if k > 1 else a - b.sum(0))

    def formula(a, passes):
        pair, kept = (a, a * 2), a
        for k in range(passes):
            kept = pair[0]
            pair = step(pair, k)
        while kept.max() < 1000:
            kept = abs(kept) * 2 + 1
        return pair[1] + kept

    @tile.kernel
    def compute(out, x, passes):
        if passes < 0:
            return
        out.store(formula(x.load_like(out), passes))

    x, out = whole((32, 32)), place.put(np.zeros((32, 32), np.float32))
    for passes in (0, 1, 8, -1):
        compute(tile.partition(out, (32, 32)), place.put(x), passes)
        assert_same(out, formula(x, passes if passes >= 0 else 8))


def test_an_output_can_be_updated_in_place(place):
    @tile.kernel(warps=4)
    def update(z, scale):
        z.store(z.load().T * scale)
        z.store(z.load() + 1)

    x = whole((3, 8, 8))
    z = place.put(x)
    update(tile.partition(z, (8, 8)), scale=2)
    assert_same(z, x.transpose(0, 2, 1) * 2 + 1)


def test_tiles_outside_an_array_are_all_fill(place):
    @tile.kernel
    def fetch(z, x, index):
        z.store(x.load(16, index, fill=-7))

    z, x = place.put(np.zeros(16, np.int32)), place.put(np.arange(40, dtype=np.int32))
    for index in (-1, 3, 2**28, 2**60, -(2**63)):
        fetch(tile.partition(z, 16), x, index)
        assert_same(z, np.full(16, -7, np.int32))


def test_a_captured_shape_specialises_and_a_captured_number_does_not(place):
    width, shift = 8, 1

    @tile.kernel
    def total(z):
        z.store(tile.arange(width).sum() + shift)

    z = place.put(np.zeros(1, int))
    for width, shift, variants in ((8, 1, 1), (8, 5, 1), (16, 5, 2)):
        total(tile.partition(z, 1))
        assert (get(z)[0], len(total._loaded)) == (sum(range(width)) + shift, variants)


def test_offsets_past_32_bits():
    @tile.kernel
    def last(z, x):
        z.store(x.load((2, 16), (tile.count(len(x), 2) - 1, 0)))

    x, z = np.zeros((2**27 + 2, 32), np.uint8), np.zeros((2, 16), np.uint8)  # Untouched pages take no memory.
    x[-1] = 5
    last(tile.partition(z, (2, 16)), x)
    assert_same(z, x[-2:, :16])


def test_aligned_arrays_move_in_vectors_and_stay_in_registers():
    x = np.zeros(4096, np.float32)
    built = add.compile(tile.partition(x, 2048), x, x, arch="sm_90")
    assert (built.ptx.count("ld.global.v4"), built.ptx.count("st.global.v4")) == (8, 4)
    assert (built.local_bytes, built.shared_bytes) == (0, 0)


@pytest.mark.gpu
def test_a_given_stream(stream):
    x, z = Array.from_numpy(np.ones(100, np.float32)), Array.from_numpy(np.zeros(100, np.float32))
    add[stream](tile.partition(z, 64), x, x)
    stream.sync()
    assert_same(z, np.full(100, 2, np.float32))
