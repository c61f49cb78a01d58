"""Indices, shared memory, barriers, atomics, warps, clusters and copies, on both targets."""

import math
import operator

import numpy as np
import pytest
from keel_testing.compute import BF16, assert_same, get

from cuda.jit import Disjoint, Mutable, atomic, block, cluster, copy, grid, kernel, shared, thread, warp

CAPABILITIES = (75, 90, 100)
RANDOM = np.random.default_rng(0)


def test_coordinates(place):
    @kernel
    def where(out: Disjoint):
        own = out[thread.index(3)]
        values = (
            thread.x,
            thread.y,
            thread.z,
            thread.rank,
            block.x,
            block.y,
            block.z,
            block.rank,
            warp.lane,
            warp.rank,
        )
        for k, value in enumerate((*values, block.size, block.dim.y, grid.size, grid.dim.z)):
            own[k] = value

    out = place.put(np.zeros((4, 15, 14, 14), int))
    where[(2, 3, 2), (7, 5, 2)](out)
    (bz, tz), (by, ty), (bx, tx) = map(np.divmod, np.indices((4, 15, 14)), (2, 5, 7))
    rank = tx + 7 * (ty + 5 * tz)
    expected = (tx, ty, tz, rank, bx, by, bz, bx + 2 * (by + 3 * bz), rank % 32, rank // 32, 70, 5, 12, 2)
    assert_same(out, np.stack(np.broadcast_arrays(*expected), axis=-1))


@kernel
def count_visits(out: Disjoint):
    i = thread.index()
    if i in out:
        out[i] += 1


@pytest.mark.parametrize("shapes", [[0, 1, 257], [(0, 3), (9, 33), (8 * 65535 + 9, 1)], [(3, 5, 33)]])
def test_the_grid_follows_from_the_output(place, shapes):
    for shape in shapes:
        out = place.put(np.zeros(shape, np.uint8))
        count_visits(out)
        assert_same(out, np.ones(shape, np.uint8))


def test_a_grid_of_any_size_strides_over_its_own_indices(place):
    @kernel
    def mark(out: Disjoint):
        for i in thread.indices(len(out)):
            out[i] += block.x * block.size + thread.x + 1

    out = place.put(np.zeros(1000, int))
    mark[3, 50](out)
    mark[0, 50](out)
    assert_same(out, np.arange(1000) % 150 + 1)


def test_extents_and_strides_past_32_bits(place):
    @kernel
    def probe(huge, out: Mutable):
        out[0], out[1], out[2] = len(huge), huge[2**33 + 1, 1], huge[-(2**32) - 5 :: 2**31][2, -1]

    base, out = place.put(np.array([5, 6, 7])), place.put(np.zeros(3, int))
    shape, strides = (2**34, 3), (0, 8)
    if place.name == "gpu":
        huge = type(base)(base.buffer, shape, int, strides)
    else:
        huge = np.lib.stride_tricks.as_strided(base, shape, strides)
    probe[1, 1](huge, out)
    assert get(out).tolist() == [2**34, 6, 7]


@pytest.mark.gpu
@pytest.mark.hardware
def test_thread_indices_past_32_bits(stream):
    from cuda.core import Array

    @kernel
    def last(out: Mutable):
        if thread.x == block.size - 1 and block.x == grid.size - 1:
            out[0], out[1] = thread.index(), block.x * block.size + thread.x

    out, many = Array.from_numpy(np.zeros(2, int)), Array.empty(2**32 + 3, np.uint8)
    last[2**22 + 1, 1024](out)
    assert get(out).tolist() == [2**32 + 1023] * 2

    @kernel
    def stamp(out: Disjoint):
        i = thread.index()
        if i in out:
            out[i] = i >> 31

    stamp(many)
    assert [many[k].item() for k in (0, 2**31 - 1, 2**31, 2**32 - 1, -1)] == [0, 0, 1, 1, 2]


def test_static_and_dynamic_shared_memory(place):
    @kernel
    def reverse(x, out: Disjoint):
        small, large, extra = (
            shared.empty(block.size, np.int8),
            shared.empty((3, 5000), x.dtype),
            shared.dynamic(x.dtype),
        )
        small[thread.x], large[2, -1 - thread.x], extra[-1 - thread.x] = (
            thread.x,
            x[thread.index()],
            len(extra),
        )
        block.sync()
        other = block.size - 1 - thread.x
        out[thread.index()] = large[2, -1 - other] + small[other] + extra[-1 - other]

    x, out = np.arange(0, 192_000, 1000, dtype="i4"), place.put(np.zeros(192, "i4"))
    for size in (400, 100_000):
        reverse[2, 96, None, size](place.put(x), out)
        assert_same(out, (x.reshape(2, 96) + np.arange(96, dtype="i4"))[:, ::-1].ravel() + size // 4)
    with pytest.raises(ValueError, match="bytes of dynamic shared memory, not 200000"):
        reverse[2, 96, None, 200_000](place.put(x), out)


def test_atomics_of_every_type(place):
    @kernel
    def update(arrays: Mutable):
        v = thread.index() % 16 - 3
        for a in arrays:
            atomic.add(a, 0, v % 2)
            atomic.sub(a, 1, 1, scope="system", order="acq_rel")
            atomic.min(a, 2, v + 4, order="release")
            atomic.max(a, -1, v + 3, order="acquire")

    dtypes = ("i4", "u4", "i8", "u8", "f2", BF16, "f4", "f8")
    arrays = [place.put(np.array([0, 200, 50, 0], dtype)) for dtype in dtypes]
    update[3, 64](arrays)
    assert [get(a).astype(int).tolist() for a in arrays] == [[96, 8, 1, 15]] * len(dtypes)


def test_atomics_return_the_earlier_value(place):
    @kernel
    def update(state: Mutable, floats: Mutable, tickets: Disjoint):
        i, count = thread.index(1), shared.empty(1, np.int64)
        if thread.x == 0:
            atomic.store(count, 0, 0, scope="block")
        block.sync()
        tickets[i, 0] = atomic.add(state, (0, 0), 1)
        tickets[i, 1] = atomic.add(count, 0, 1, scope="block")
        tickets[i, 2] = atomic.exchange(state, (0, 1), i + 1)
        tickets[i, 3] = atomic.compare_exchange(state, (0, 2), 0, 9, order="seq_cst") == 0
        atomic.or_(state, (1, 0), 1 << i % 8)
        atomic.and_(state[1], 1, ~(1 << i % 4))
        atomic.xor(state[1], 2, i + 1)
        atomic.min(floats, 0, math.nan if i % 2 else -i)
        atomic.compare_exchange(floats, 1, 1.5, 2.5)

    state, tickets = place.put(np.array([[0, 0, 0], [0, -1, 0]], "i4")), place.put(np.zeros((128, 4), int))
    floats = place.put(np.float32([math.nan, 1.5]))
    update[2, 64](state, floats, tickets)
    state, tickets = get(state), get(tickets)
    assert sorted(tickets[:, 0]) == list(range(128)) and sorted(tickets[64:, 1]) == list(range(64))
    assert sorted([*tickets[:, 2], state[0, 1]]) == list(range(129)) and tickets[:, 3].sum() == 1
    assert [state[0, 2], *state[1]] == [9, 255, -16, 128] and get(floats).tolist() == [-126, 2.5]


def test_release_and_acquire_pass_a_message(place):
    @kernel
    def relay(flag: Mutable, data: Mutable):
        if thread.x == 0:
            for _ in range(10_000_000):
                if atomic.load(flag, 0, order="acquire"):
                    data[1] = data[0] + 1
                    break
        elif thread.x == 32:
            data[0] = 41
            atomic.fence(order="release")
            atomic.store(flag, 0, 1)

    data = place.put(np.zeros(2, int))
    relay[1, 64](place.put(np.zeros(1, "u4")), data)
    assert get(data).tolist() == [41, 42]


def compose(first, second):
    """Affine maps, which are associative but do not commute."""
    return first[0] * second[0] % 1009, (first[1] * second[0] + second[1]) % 1009


def prefixes(pairs):
    import itertools

    return np.array([list(itertools.accumulate(map(tuple, group), compose)) for group in pairs])


def test_warps(place):
    @kernel
    def exchange(x, out: Mutable):
        i = thread.rank
        v, pair = x[i, 0], (x[i, 0], x[i, 1])
        warp.sync()
        results = (
            *(
                warp.shuffle(v, v),
                warp.shuffle_up(v, 3),
                warp.shuffle_down(v, 5),
                warp.shuffle_xor(pair, 9)[1],
            ),
            *(
                warp.ballot(v % 2),
                warp.any(i == 40),
                warp.all(i != 40),
                warp.sum(np.uint8(v)),
                warp.reduce(v, max),
            ),
            *(warp.reduce(pair, compose)[1], warp.inclusive_scan(pair, compose)[1]),
        )
        for k, value in enumerate(results):
            out[k, i] = value

    x, out = RANDOM.integers(1, 1009, (64, 2)), place.put(np.zeros((11, 64), int))
    exchange[1, (16, 4)](place.put(x), out)
    pairs, lane = x.reshape(2, 32, 2), np.arange(32)
    v, scanned = pairs[..., 0], prefixes(pairs)[..., 1]
    expected = (
        *(np.take_along_axis(v, v % 32, 1), v[:, np.where(lane < 3, lane, lane - 3)]),
        *(
            v[:, np.where(lane > 26, lane, lane + 5)],
            pairs[:, lane ^ 9, 1],
            (v % 2 << lane).sum(1, keepdims=True),
        ),
        *(
            [[0], [1]],
            [[1], [0]],
            (v % 256).sum(1, keepdims=True),
            v.max(1, keepdims=True),
            scanned[:, -1:],
            scanned,
        ),
    )
    assert_same(out, np.stack(np.broadcast_arrays(*expected)).reshape(11, 64))


@pytest.mark.parametrize("threads", [32, 160, 1024])
def test_block_reductions_and_scans(place, threads):
    @kernel
    def combine(x, out: Disjoint):
        i, modulus = thread.index(1), len(x) + 1
        pair = x[i, 0], x[i, 1]
        results = (
            *(block.reduce(pair, compose)[1], block.inclusive_scan(pair, compose)[1]),
            *(block.exclusive_scan(pair[0], operator.add, 7), block.sum(np.float32(pair[0]))),
            *(
                block.reduce(pair[0] % modulus, lambda a, b: (a + b) % modulus),
                block.any(i == 3),
                block.all(i != 3),
            ),
        )
        for k, value in enumerate(results):
            out[i, k] = value

    x, out = RANDOM.integers(1, 1009, (2, threads, 2)), place.put(np.zeros((2 * threads, 7), int))
    combine[2, threads](place.put(x.reshape(-1, 2)), out)
    v, scanned = x[..., 0], prefixes(x)[..., 1]
    total = v.sum(1, keepdims=True)
    expected = (
        scanned[:, -1:],
        scanned,
        v.cumsum(1) - v + 7,
        total,
        total % (2 * threads + 1),
        [[1], [0]],
        [[0], [1]],
    )
    assert_same(out, np.stack(np.broadcast_arrays(*expected), axis=-1).reshape(-1, 7))


def test_grid_sync(place):
    @kernel
    def rotate(a: Mutable, b: Mutable):
        i = thread.index()
        for _ in range(5):
            b[i] = a[i - 70] + 1
            grid.sync()
            a, b = b, a

    x = np.arange(640)
    for _ in range(2):
        a, b = place.put(x), place.put(x)
        rotate[10, 64](a, b)
        assert_same(b, np.roll(x, 350) + 5)
    if place.name == "gpu":
        with pytest.raises(ValueError, match="all 100000 blocks must run at once"):
            rotate[100_000, 64](a, b)


def test_clusters_share_memory(place):
    @kernel(cluster=(2, 2), debug=True)
    def gossip(out: Mutable):
        own, total = shared.empty(block.size, np.int32), shared.empty(1, np.int32)
        own[thread.x] = 1000 * block.rank + thread.x
        if thread.x == 0:
            total[0] = 0
        cluster.sync()
        atomic.add(cluster.map(total, 0), 0, 1, scope="cluster")
        cluster.sync()
        heard = cluster.map(own, (cluster.block_rank + 1) % cluster.size)[-1 - thread.x]
        if thread.x == 1:
            for k, value in enumerate((heard, cluster.map(total, 0)[0], cluster.x, cluster.y, cluster.dim.y)):
                out[block.y, block.x, k] = value

    out = place.put(np.zeros((4, 6, 5), int))
    gossip[(3, 2), 32](out)
    for (y, x), _ in np.ndenumerate(np.empty((4, 6))):
        dy, dx = divmod((y % 2 * 2 + x % 2 + 1) % 4, 2)
        neighbour = (y // 2 * 2 + dy) * 6 + x // 2 * 2 + dx
        assert get(out)[y, x].tolist() == [1000 * neighbour + 30, 128, x // 2, y // 2, 2]


@pytest.mark.parametrize("part", [np.s_[:512], np.s_[1:513], np.s_[::2]])
def test_asynchronous_copies(place, part):
    @kernel
    def reverse(x, out: Mutable):
        stages, at = shared.empty((2, 256), x.dtype), 4 * thread.x
        for k in range(2):
            copy.start(stages[k, at : at + 4], x[256 * k + at :][:4])
            copy.commit()
        copy.wait(1)
        copy.wait()
        block.sync()
        for i in range(thread.x, 512, block.size):
            out[i] = stages[i // 256, -1 - i % 256]

    x, out = RANDOM.random(1024, np.float32), place.put(np.zeros(512, np.float32))
    reverse[1, 64](place.put(x)[part], out)
    assert_same(out, x[part].reshape(2, 256)[:, ::-1].ravel())


def test_a_pipeline_of_bulk_copies(place):
    @kernel(debug=True)
    def sum_rows(x, out: Mutable):
        stages, sums, full = shared.empty((2, 64), x.dtype), shared.empty(64, x.dtype), shared.barriers(2, 1)

        def fetch(row):
            if thread.x == 0 and row < len(x):
                copy.load(stages[row % 2], x[row], full[row % 2])
                full[row % 2].arrive()

        fetch(0)
        fetch(1)
        sums[thread.x] = 0
        for row in range(len(x)):
            full[row % 2].wait(row // 2)
            sums[thread.x] += stages[row % 2, thread.x]
            copy.fence()
            block.sync()
            fetch(row + 2)
        if thread.x == 0:
            copy.store(out, sums)

    x, out = RANDOM.integers(0, 100, (7, 64)), place.put(np.zeros(64, int))
    sum_rows[1, 64](place.put(x), out)
    assert_same(out, x.sum(0))


@kernel
def shift_tiles(x, shift, out: Mutable):
    tile, landed = shared.empty((8, 32), x.dtype), shared.barrier(1)
    if thread.rank == 0:
        copy.load_tile(tile, x, (8 * block.y - 3, 32 * block.x - shift), landed)
        landed.arrive()
    landed.wait(0)
    tile[thread.y, thread.x] += 1
    copy.fence()
    block.sync()
    if thread.rank == 0:
        copy.store_tile(out, (8 * block.y, 32 * block.x), tile)
        copy.wait_stores()


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_tile_copies_handle_the_edges(place, dtype):
    x, out = RANDOM.integers(1, 99, (20, 80)).astype(dtype), place.put(np.zeros((20, 80), dtype))
    shift_tiles[(3, 3), (32, 8)](place.put(x)[:, :70], 8, out[:, :72])
    expected = np.zeros_like(x)
    expected[:, :72] = np.pad(x[:, :70], ((3, 0), (8, 0)))[:20, :72] + 1
    assert_same(out, expected)


def test_copies_that_the_hardware_cannot_do_are_errors(place):
    x, out = place.put(np.ones((20, 80), "f4")), place.put(np.zeros((20, 80), "f4"))
    with pytest.raises(ValueError, match=r"Tile copies need x .* multiples of 16 bytes"):
        shift_tiles[1, (32, 8)](x[:, 1:], 8, out[:, :72])
    with pytest.raises(ValueError, match=r"cannot copy a tile at \(-3, -1\)"):
        shift_tiles[1, (32, 8)](x[:, :70], 1, out[:, :72])
        get(out)

    @kernel
    def misaligned(x):
        landed = shared.barrier(1)
        copy.load(shared.empty(8, x.dtype), x[0, 1:9], landed)
        landed.arrive()
        landed.wait(0)

    with pytest.raises(ValueError, match="cannot copy 32 bytes to 32 in bulk"):
        misaligned[1, 1](x)
        get(x)
