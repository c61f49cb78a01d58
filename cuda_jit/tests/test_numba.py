"""cuda.jit.numba. It uses a GPU if there is one, so here that is decided for it."""

import collections
import math
import pickle

import numpy as np
import pytest

from cuda.jit import CompileError
from cuda.jit import numba as cuda
from cuda.jit.numba import _context, float32, float64, int32, int64, random, void

pytestmark = pytest.mark.usefixtures("target")
TABLE = np.float32([2, 3, 5, 7])


@pytest.fixture
def target(place, monkeypatch):
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", str(int(place.name == "host")))
    _context.gpu_count.cache_clear()
    yield
    _context.gpu_count.cache_clear()


def test_a_tiled_product_of_numpy_arrays():
    side = 8

    @cuda.jit
    def product(a, b, c):
        left = cuda.shared.array(shape=(side, side), dtype=float32)
        right = cuda.shared.array((side, side), np.float32)
        (x, y), tx, ty, total = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y, float32(0)
        for start in range(0, a.shape[1], cuda.blockDim.x):
            left[ty, tx] = a[y, start + tx] if y < a.shape[0] and start + tx < a.shape[1] else 0
            right[ty, tx] = b[start + ty, x] if x < b.shape[1] and start + ty < b.shape[0] else 0
            cuda.syncthreads()
            for k in range(side):
                total += left[ty, k] * right[k, tx]
            cuda.syncthreads()
        if y < c.shape[0] and x < c.shape[1]:
            c[y, x] = total

    a, b = np.arange(130.0).reshape(10, 13), np.asfortranarray(np.arange(260.0).reshape(13, 20) % 7)
    wide = np.zeros((10, 40), np.float32)
    product[(3, 2), (side, side)](a, cuda.to_device(b), wide[:, ::2])
    assert (wide[:, ::2] == a @ b).all() and not wide[:, 1::2].any()


@pytest.mark.parametrize(
    "signature",
    [void(float32[::1], int32), "void(f4[:], i4)", (float32[:], int32), ["f8[:], i8", "f4[:], i4"]],
)
def test_signatures(signature):
    @cuda.jit("float64(int32)", device=True, inline=True)
    def half(v):
        return v / 2

    @cuda.jit(signature, fastmath=True, cache=True)
    def fill(out, count):
        if cuda.grid(1) < count:
            out[cuda.grid(1)] = half(cuda.grid(1) + 0.9)

    out = np.zeros(300, np.float32)
    fill.forall(300)(out, 299)
    assert out.tolist() == [*np.arange(299) / 2, 0]
    with pytest.raises(TypeError, match=r"out of fill is declared float32\[:\], but is a 1-D array of int64"):
        fill[1, 1](np.zeros(3, int), 1)


def test_constant_local_and_dynamic_shared_arrays():
    @cuda.jit
    def scaled(v, factor=2):
        return v * factor

    @cuda.jit
    def reverse(out):
        primes, own, dynamic = (
            cuda.const.array_like(TABLE),
            cuda.local.array(4, int64),
            cuda.shared.array(0, float64),
        )
        t = cuda.threadIdx.x
        if t >= len(dynamic):
            return
        own[:] = t
        dynamic[t] = scaled(primes[t]) + own[3]
        cuda.syncthreads()
        out[t, :] = (dynamic[3 - t], TABLE[t])

    reverse[1, 40, 0, 32](out := np.zeros((4, 2)))
    assert out.T.tolist() == [[17, 12, 7, 4], [2, 3, 5, 7]]


def test_variables_outlive_their_branch_and_their_loop():
    @cuda.jit
    def escape(x, out):
        t = cuda.grid(1)
        if x[t] > 0:
            root = math.sqrt(x[t])
        for i in range(10):
            last = i * i
            if last >= x[t]:
                break
        out[t, 0], out[t, 1], out[t, 2] = root, i, last

    escape[1, 3](np.array([0, 16, 400.0]), out := np.zeros((3, 3)))
    assert out.tolist() == [[0, 0, 0], [4, 4, 16], [20, 9, 81]]


def test_fields_of_records():
    @cuda.jit
    def move(bodies):
        i = cuda.grid(1)
        bodies[i].x += bodies[i]["speed"]
        bodies[i]["speed"] = -1

    bodies = np.array([(1, 2.5), (3, 4)], [("speed", "i1"), ("x", "f8")])
    move[1, 2](bodies)
    assert bodies.tolist() == [(-1, 3.5), (-1, 7)]


def test_atomics():
    @cuda.jit
    def update(ints, words, floats):
        t = cuda.grid(1)
        (
            cuda.atomic.add(ints, (0, 0), t),
            cuda.atomic.sub(ints, (0, 1), 1),
            cuda.atomic.xor(ints, (1, 0), t + 1),
        )
        cuda.atomic.add(ints, (1, 1), cuda.atomic.cas(words, 2, 0, 9) == 0)
        cuda.atomic.inc(words, 0, 9), cuda.atomic.dec(words, 1, 9)
        cuda.atomic.max(floats, 0, t), cuda.atomic.nanmin(floats, 1, -t), cuda.atomic.exch(floats, 2, 5)
        cuda.threadfence()

    arrays = np.zeros((2, 2), np.int32), np.zeros(3, np.uint32), np.array([0, np.nan, 0])
    update[2, 32](*arrays)
    assert [each.tolist() for each in arrays] == [[[2016, -64], [64, 1]], [4, 6, 9], [63, -63, 5]]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "u8"])
def test_only_nanmin_and_nanmax_replace_a_nan_and_none_stores_one(dtype):
    @cuda.jit
    def extremes(found, values):
        value = values[cuda.grid(1)]
        for k in range(2):
            cuda.atomic.min(found, (k, 0), value), cuda.atomic.max(found, (k, 1), value)
            cuda.atomic.nanmin(found, (k, 2), value), cuda.atomic.nanmax(found, (k, 3), value)

    values, odd = np.arange(1, 65).astype(dtype), np.nan if dtype[0] == "f" else 7
    values[20] = odd
    extremes[2, 32](found := np.array([[9] * 4, [odd] * 4], dtype), values)
    np.testing.assert_array_equal(found, [[1, 64, 1, 64], [odd, odd, 1, 64] if odd != 7 else [1, 64, 1, 64]])


def test_match_all_gives_the_lanes_that_exist():
    @cuda.jit
    def alike(values, out):
        t = cuda.grid(1)
        out[t, 0], out[t, 1] = cuda.match_all_sync(0xFFFFFFFF, values[t])

    alike[1, 42](np.arange(42) // 32, out := np.zeros((42, 2), int))
    assert out.tolist() == [[2**32 - 1, 1]] * 32 + [[2**10 - 1, 1]] * 10
    alike[1, 42](np.arange(42) // 41, out)
    assert out.tolist() == [[2**32 - 1, 1]] * 32 + [[0, 0]] * 10


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_the_parts_of_a_complex_array_are_arrays(dtype):
    @cuda.jit
    def update(z):
        cuda.atomic.add(z[::-1, ::2].real, (0, 1), 1)
        if cuda.grid(1) == 0:
            z.imag[0, :] = z.real.real[0]

    z = np.arange(6).reshape(2, 3).astype(dtype)
    update[2, 32](z)
    assert z.tolist() == [[0, 1 + 1j, 2 + 2j], [3, 4, 69]]


def test_views_and_shapes_share_their_arrays_memory():
    @cuda.jit
    def look(raw, out):
        words = raw[4:].view(np.uint32)
        out[0], out[1] = words.size, words[1]
        table = raw.reshape(-1, 4)
        out[2], out[3] = table.shape[0], table.T[1, 2]
        out[4] = raw.reshape((7, 1, 4))[::2].view(np.int16)[1, 0, 1]
        out[5], out[6] = words[::2].view(np.int32)[1], raw[:0].reshape(3, 0).shape[1]
        floats = cuda.shared.array(2, float32)
        floats[1] = 1
        floats.view(int32)[1] += 1 << 23
        out[7] = floats[1]
        words.reshape(2, 3)[1, 2] = 0x04030201

    raw, out = np.arange(28, dtype="u1"), np.zeros(8, int)
    look[1, 1](raw, out)
    assert out.tolist() == [6, 0x0B0A0908, 7, 9, 0x0B0A, 0x0F0E0D0C, 0, 2]
    assert raw[-5:].tolist() == [23, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda x: x.reshape(5, 3)[0], "sizes do not match"),
        (lambda x: x.reshape(-1, -1)[0], "sizes do not match"),
        (lambda x: x.reshape(-4, -4)[0], "sizes do not match"),
        (lambda x: x.reshape(2**60 + 1, 16)[0], "sizes do not match"),
        (lambda x: x[::2].reshape(2, 4)[0], "not contiguous"),
        (lambda x: x[::2].view(np.int16), "not contiguous"),
        (lambda x: x[:6].view(np.int32), "sizes do not match"),
        (lambda x: x[1:9].view(np.int32), "not be aligned"),
    ],
)
def test_an_impossible_view_is_reported_and_writes_nothing(change, reason):
    changed = cuda.jit(change, device=True)

    @cuda.jit
    def write(x):
        changed(x)[0] = 1

    x = cuda.to_device(np.zeros(16, "u1"))
    with pytest.raises(ValueError, match=reason):
        write[1, 1](x)
        cuda.synchronize()
    assert not x.copy_to_host().any()


def test_a_view_with_more_items_than_the_kernels_indices_can_count_is_reported():
    @cuda.jit
    def last_byte(words):
        words.view(np.uint8)[-1] = 1

    with pytest.raises(ValueError, match="32-bit indices"):
        last_byte[1, 1](cuda.device_array(2**27 + 1, np.int64))
        cuda.synchronize()


def test_a_named_tuple_keeps_its_names_and_is_still_a_tuple():
    point, problem = collections.namedtuple("Point", "x y"), collections.namedtuple("Problem", "out a b")

    @cuda.jit(device=True)
    def slope(p):
        return p.y / p.x

    @cuda.jit
    def solve(given):
        _, a, _ = given
        chosen = given.a if given.out[0, 0] else given.b
        given.out[a] = slope(chosen) + 10 * len(given) + 100 * given[2][0]

    solve[1, 1](problem(out := np.zeros((2, 3)), point(1, 2), point(2, 3.0)))
    assert out.tolist() == [[0, 0, 0], [0, 0, 231.5]]
    other = collections.namedtuple("Other", "y x")
    solve[1, 1](problem(out, point(1, 2), (2, 3.0))._replace(a=other(1, 1), b=other(2, 4)))
    assert out[1, 1] == 230.5


def test_warps_with_masks_and_a_partial_last_warp():
    @cuda.jit
    def lanes(out):
        t, lane = cuda.threadIdx.x, cuda.laneid
        out[t, 0] = (
            cuda.syncthreads_count(t % 3 == 0) + 100 * cuda.syncthreads_or(t == 5) + cuda.syncthreads_and(t)
        )
        odd = cuda.ballot_sync(0xFFFFFFFF if t < 32 else 0xFF, lane % 2)
        if lane % 2:
            out[t, 1] = cuda.shfl_xor_sync(odd, t + 0.5, 2) * 2
            out[t, 2] = cuda.match_any_sync(odd, lane // 4)
            out[t, 3] = (
                cuda.all_sync(odd, lane > 0)
                + 2 * cuda.any_sync(odd, lane == 9)
                + 4 * cuda.eq_sync(odd, lane > 3)
            )
            out[t, 4] = cuda.match_all_sync(odd, t // 32)[0]
            cuda.syncwarp(odd)
        elif lane < 4:
            out[t, 1] = cuda.shfl_sync(0b101, t, 2)
        out[t, 5] = cuda.popc(cuda.lanemask_lt()) + 100 * (cuda.activemask() >> lane & 1)

    lanes[1, 40](out := np.zeros((40, 6), int))
    t = np.arange(40)
    assert (
        (out[:, 0] == 114).all()
        and (out[:, 5] == t % 32 + 100).all()
        and out[[0, 2, 32], 1].tolist() == [2, 2, 34]
    )
    t = t[1::2]
    expected = [
        2 * (t ^ 2) + 1,
        0b1010 << t % 32 // 4 * 4,
        1 + 2 * (t < 32),
        np.where(t < 32, 0xAAAAAAAA, 0xAA),
    ]
    assert (expected == out[1::2, 1:5].T).all()


def test_bits_and_libdevice():
    @cuda.jit
    def bits(x, out):
        v = x[0]
        out[:] = (
            cuda.popc(v),
            cuda.clz(v),
            cuda.ffs(v),
            cuda.brev(v),
            cuda.selp(v < 0, 1, 2),
            cuda.popc(int32(-1)),
        )
        out[4] += cuda.fma(2.0, cuda.cbrt(27.0), cuda.libdevice.fmaxf(v, 0))

    bits[1, 1](np.uint32([24]), out := np.zeros(6, int))
    assert out.tolist() == [2, 27, 4, 3 << 27, 32, 32]


def test_a_whole_grid_synchronises():
    @cuda.jit
    def rotate(x):
        grid, i = cuda.cg.this_grid(), cuda.grid(1)
        value = x[(i + 40) % cuda.gridsize(1)]
        grid.sync()
        x[i] = value

    rotate[3, 32](x := np.arange(96))
    assert (x == np.roll(np.arange(96), -40)).all()


def test_device_arrays():
    host = np.arange(24, dtype=np.int32).reshape(4, 6)
    x = cuda.to_device(host)
    assert (x.shape, x.strides, x.size, x.dtype, len(x), x[1, -1]) == ((4, 6), (24, 4), 24, "i4", 4, 11)
    for view in (
        lambda a: a[1:, ::-2],
        lambda a: a.T,
        lambda a: a.reshape(2, -1)[1],
        lambda a: a.T.ravel("F"),
        lambda a: a[:1].squeeze(),
    ):
        assert (view(x).copy_to_host() == view(host)).all()
    x[0], x[1:3, ::2], x[3, 3] = 7, cuda.to_device(np.ones((2, 3), "i4")), -1
    host[0], host[1:3, ::2], host[3, 3] = 7, 1, -1
    assert (np.asarray(x) == host).all() and (pickle.loads(pickle.dumps(x)).copy_to_host() == host).all()
    fortran = cuda.device_array((4, 6), int32, order="F")
    fortran.copy_to_device(x)
    assert fortran.is_f_contiguous() and cuda.device_array_like(fortran).strides == (4, 16)
    assert (
        fortran.copy_to_host().flags.f_contiguous
        and (fortran.copy_to_host(np.empty_like(host)) == host).all()
    )
    with pytest.raises(ValueError, match="incompatible shape"):
        x.copy_to_device(host.T)
    with pytest.raises(TypeError, match="incompatible dtype"):
        x.copy_to_host(np.empty((4, 6)))


@pytest.mark.parametrize("make", [cuda.pinned_array, cuda.mapped_array, cuda.managed_array])
def test_streams_events_and_host_memory(make):
    @cuda.jit
    def double(x):
        x[cuda.grid(1)] *= 2

    stream, start, end, host = cuda.stream(), cuda.event(), cuda.event(), make(64, np.float32)
    host[:] = np.arange(64)
    with stream.auto_synchronize():
        start.record(stream)
        double[2, 32, stream](x := cuda.to_device(host, stream))
        x.copy_to_host(host, stream)
        end.record(stream)
    assert (host == 2 * np.arange(64)).all() and end.query() and cuda.event_elapsed_time(start, end) > 0
    double[2, 32](host)
    cuda.synchronize()
    assert host[1] == 4


def test_threads_that_have_returned_do_not_hold_up_the_grid():
    @cuda.jit
    def reverse(x):
        i = cuda.grid(1)
        if i >= len(x):
            return
        other = x[len(x) - 1 - i]
        cuda.cg.this_grid().sync()
        x[i] = other

    reverse[3, 64](x := np.arange(150))
    assert (x == np.arange(150)[::-1]).all()


def test_reduce():
    largest, x = cuda.reduce(lambda a, b: max(a, b)), np.arange(300_001) % 70_001
    assert (largest(x), largest(cuda.to_device(x), 9), largest(x[:0], init=3)) == (70_000, 8, 3)
    cuda.reduce(lambda a, b: a + b)(x, res=(total := cuda.device_array(1, x.dtype)), init=1)
    assert total[0] == x.sum() + 1


def test_xoroshiro_against_its_definition():
    def step(low, high):
        high ^= low
        return ((low << 55 | low >> 9) ^ high ^ high << 14) % 2**64, (high << 36 | high >> 28) % 2**64

    def jump(state):
        total = (0, 0)
        for bit in range(128):
            if random._JUMP >> bit & 1:
                total = (total[0] ^ state[0], total[1] ^ state[1])
            state = step(*state)
        return total

    @cuda.jit
    def draw(states, out):
        i = cuda.grid(1)
        out[i, 0] = random.xoroshiro128p_uniform_float64(states, i)
        out[i, 1] = random.xoroshiro128p_normal_float32(states, i)

    expected = [(0xE220A8397B1DCDAF,) * 2]  # SplitMix64's first number from 0
    for _ in range(13):
        expected.append(jump(expected[-1]))
    states = random.create_xoroshiro128p_states(11, seed=0, subsequence_start=3)
    assert states.copy_to_host().tolist() == expected[3:]
    draw[1, 11](states, out := np.zeros((11, 2)))
    for state, found in zip(expected[3:], out, strict=True):
        a, b, c = ((sum(each) % 2**64 >> 11) / 2**53 for each in (state, step(*state), step(*step(*state))))
        assert found[0] == a and found[1] == pytest.approx(
            math.sqrt(-2 * math.log(b)) * math.cos(math.tau * c), abs=1e-5
        )


def test_bounds_are_checked():
    @cuda.jit
    def overrun(x):
        x[cuda.grid(1)] = 1

    with pytest.raises(IndexError, match=r"index 3 is out of bounds for shape \(3,\)"):
        overrun[1, 4](np.zeros(3))


def test_what_is_absent_says_so():
    @cuda.jit
    def halves(x):
        x[0] = cuda.fp16.hadd(x[0], x[1])

    with pytest.raises(CompileError, match=r"has no cuda\.fp16; use operators"):
        halves[1, 1](np.zeros(2, np.float16))
    for attempt in (lambda: cuda.declare_device, lambda: cuda.atomic.nand, lambda: halves.inspect_asm):
        with pytest.raises(AttributeError, match="Keel's Numba layer has no"):
            attempt()
    with pytest.raises(TypeError, match=r"cuda\.jit\.extern"):
        cuda.jit(link=["other.cu"])
    with pytest.raises(ValueError, match=r"halves\[grid, block\]"):
        halves(np.zeros(2))
