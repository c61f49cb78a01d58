"""What only a GPU can show: huge inputs, streams, graphs, other libraries and reproducible bits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from keel_testing.compute import Place, assert_same, get
from keel_testing.core import run_python

from cuda import compute
from cuda.compute import ConstantIterator, CountingIterator, OpKind

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    import torch

    yield torch
    torch.cuda.empty_cache()


def test_past_two_to_the_32(torch):
    n = 2**32 + 1
    x = torch.ones(n, dtype=torch.uint8, device="cuda")
    assert int(compute.sum(x)) == n
    compute.inclusive_scan(d_in=x, d_out=x, op=OpKind.PLUS, num_items=n)  # x[i] is i + 1, modulo 256.
    assert int(compute.lazy(x).enumerate(1).filter(lambda p: p[0] % 256 != p[1]).count()) == 0
    assert x[-3:].tolist() == [255, 0, 1]
    counts = compute.histogram(x, 256, 0, 256).to_numpy()
    assert counts.tolist() == [2**24, 2**24 + 1, *[2**24] * 254]

    y = torch.empty_like(x)
    backwards = compute.PermutationIterator(x, compute.ReverseIterator(CountingIterator(n - 1)))
    compute.unary_transform(d_in=backwards, d_out=y, op=OpKind.IDENTITY, num_items=n)
    assert (y[:3].tolist(), y[-2:].tolist()) == ([1, 0, 255], [2, 1])

    count = torch.zeros(1, dtype=torch.int64, device="cuda")
    x[-1] = 77
    compute.select(d_in=x, d_out=y, d_num_selected_out=count, cond=lambda v: True, num_items=n)
    assert count.item() == n and y[-3:].tolist() == [255, 0, 77]

    for size in (2**32 - 1, n):
        compute.radix_sort(d_in_keys=x, d_out_keys=y, num_items=size, order=compute.SortOrder.ASCENDING)
        assert int(compute.lazy(y[: size - 1]).zip(y[1:size]).filter(lambda p: p[0] > p[1]).count()) == 0
        before, after = (compute.histogram(v[:size], 256, 0, 256).to_numpy().tolist() for v in (x, y))
        assert before == after

    x.zero_()[-1] = 9
    assert int(compute.argmax(x)) == n - 1
    assert compute.top_k(x, 2)[1].to_numpy().tolist() == [n - 1, 0]
    ends = {"start_offsets_in": ConstantIterator(0), "end_offsets_in": ConstantIterator(n), "num_segments": 1}
    compute.segmented_reduce(d_in=x, d_out=count, op=OpKind.PLUS, h_init=np.int64(0), **ends)
    assert count.item() == 9


def test_floats_give_the_same_bits_every_time(torch):
    x = torch.randn(10_000_019, device="cuda") * 1e3
    keys = torch.arange(len(x), device="cuda") // 3_000_000
    offsets = torch.tensor([0, 5, 900, 4_000_000, len(x)], device="cuda")
    ends = {"start_offsets_in": offsets[:-1], "end_offsets_in": offsets[1:], "num_segments": 4}

    def results():
        sums = torch.empty(4, device="cuda")
        compute.segmented_reduce(d_in=x, d_out=sums, op=OpKind.PLUS, h_init=np.float32(0), **ends)
        return [
            sums,
            *map(torch.from_dlpack, (compute.sum(x), compute.scan(x), compute.reduce_by_key(keys, x)[1])),
        ]

    first = results()
    assert torch.allclose(first[2].double(), x.double().cumsum(0), rtol=1e-4, atol=50)
    for _ in range(200):
        assert all(map(torch.equal, results(), first))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_totals_with_padding_pass_between_blocks(torch, dtype):
    x = torch.ones(3_000_000, dtype=getattr(torch, dtype), device="cuda")
    x[1_234_567] = 0
    assert int(compute.argmin(x)) == 1_234_567  # An item and a 64-bit index.
    assert int(compute.lazy(x).filter(lambda v: v > 0).min()) == 1  # An item and a flag.


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "float64"])
def test_prefixes_with_padding_pass_through_a_grid_too_large_for_mail(dtype):
    """Each of these carries a flag or a count beside its items."""
    x = np.random.default_rng(0).integers(-1, 2, (3, 2_000_003)).astype(dtype)
    flat, there = x.ravel(), Place("gpu").put(x)
    items, out = Place("gpu").put(flat), Place("gpu").garbage(x.size, dtype)
    compute.scan(there, axis=1, out=there)
    assert_same(there, x.cumsum(1, dtype))

    offsets = Place("gpu").put(np.arange(4) * x.shape[1])
    rows = {"num_segments": 3, "start_offsets_in": offsets[:-1], "end_offsets_in": offsets[1:]}
    compute.segmented_scan_into(d_in=items, d_out=out, num_items=x.size, op=OpKind.PLUS, **rows)
    assert_same(out, x.cumsum(1, dtype).ravel())

    assert np.array_equal(get(compute.lazy(items).filter(lambda v: v != 0).scan()), flat[flat != 0].cumsum())

    keys, totals = Place("gpu").put(np.arange(x.size) // x.shape[1]), Place("gpu").garbage(3, dtype)
    runs = {
        "d_out_keys": Place("gpu").garbage(3, "int64"),
        "d_num_runs_out": Place("gpu").garbage(1, "int64"),
    }
    compute.reduce_by_key_into(
        d_in_keys=keys, d_in_values=items, d_out_values=totals, op=OpKind.PLUS, num_items=x.size, **runs
    )
    assert_same(totals, x.sum(1, dtype))


@pytest.mark.parametrize("fields", ["i1,i2", "i2,i1", "f4,i1", "i1,f8"])
def test_records_with_padding_keep_their_fields_in_a_long_scan(fields):
    x = np.zeros(6_000_011, np.dtype(fields, align=True))
    for name in x.dtype.names:
        x[name] = np.random.default_rng(0).integers(-1, 2, len(x))
    totals = get(compute.scan(Place("gpu").put(x), lambda a, b: (a.f0 + b.f0, a.f1 + b.f1)))
    for name in x.dtype.names:
        assert_same(totals[name], x[name].cumsum(dtype=x.dtype[name]))


def test_large_sorts(torch):
    x = torch.randint(-(2**20), 2**20, (20_000_003,), dtype=torch.int32, device="cuda")
    values, order = x.sort(stable=True)
    assert torch.equal(torch.from_dlpack(compute.sort(x)), values)
    assert torch.equal(torch.from_dlpack(compute.argsort(x)), order)
    assert torch.equal(torch.from_dlpack(compute.argsort(x, less=OpKind.LESS)), order)
    for k in (1, 1024, 5000, 2**20, 1_700_000, 2**22):
        assert torch.equal(torch.from_dlpack(compute.top_k(x, k, largest=False)[1]), order[:k])
    whole = x[: 2**21].double()  # The most that is sorted with no list.
    assert torch.equal(torch.from_dlpack(compute.top_k(whole, 2**21)[1]), (-whole).sort(stable=True)[1])


def test_work_follows_pytorchs_current_stream(torch):
    x = torch.zeros(1 << 20, device="cuda")
    compute.sum(x), torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(1)
        assert torch.from_dlpack(compute.sum(x)).item() == 1 << 20


def test_cupys_stream_and_pytorchs_are_joined(torch):
    import cupy

    x, y = torch.zeros(1000, device="cuda"), cupy.zeros(1000, "f4")
    given = {"d_in": x, "d_out": y, "op": OpKind.NEGATE, "num_items": 1000}
    compute.unary_transform(**given), y.sum(), torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(200_000_000)
        x.fill_(1)
        compute.unary_transform(**given)
        assert y.sum().item() == -1000


def test_results_reach_other_libraries_with_no_copy(torch):
    import cupy
    import jax.numpy as jnp

    result = compute.sort(jnp.array([3, 1, 2], jnp.int32))
    address = result.__cuda_array_interface__["data"][0]
    views = torch.from_dlpack(result), cupy.from_dlpack(result), jnp.from_dlpack(result)
    assert [view.tolist() for view in views] == [[1, 2, 3]] * 3
    assert views[0].data_ptr() == views[1].data.ptr == views[2].unsafe_buffer_pointer() == address
    halves = torch.ones(100, dtype=torch.bfloat16, device="cuda")
    assert torch.from_dlpack(compute.scan(halves))[-1].item() == 100


def test_capture_in_a_graph(torch):
    n = 1_000_003
    x, count = (
        torch.zeros(n, dtype=torch.int32, device="cuda"),
        torch.zeros(1, dtype=torch.int64, device="cuda"),
    )
    kept, ordered, total, best = (
        torch.zeros_like(x),
        torch.zeros_like(x),
        torch.zeros_like(count),
        x.new_zeros(9),
    )

    def job():
        compute.select(d_in=x, d_out=kept, d_num_selected_out=count, cond=lambda v: v % 3 == 0, num_items=n)
        compute.radix_sort(
            d_in_keys=kept, d_out_keys=ordered, num_items=count, order=compute.SortOrder.ASCENDING
        )
        compute.reduce_into(d_in=ordered, d_out=total, op=OpKind.PLUS, h_init=np.int64(0), num_items=count)
        compute.top_k_into(d_in=x, d_out=best, k=9, num_items=n)

    graph = torch.cuda.CUDAGraph()
    job()
    with torch.cuda.graph(graph):
        job()
    for _ in range(3):
        x.random_(10**6)
        graph.replay()
        expected = x[x % 3 == 0].sort().values
        assert torch.equal(ordered[: count.item()], expected) and total.item() == expected.sum().item()
        assert torch.equal(best, x.topk(9).values)


@pytest.mark.parametrize("captured", [False, True])
def test_segmented_calls_keep_their_order_though_their_kernels_overlap(torch, captured):
    """Each call reads what the last wrote. Long segments come and go."""
    n, rounds, segments = 1 << 20, 40, 300
    x, ordered = (torch.zeros(n, dtype=torch.int32, device="cuda") for _ in range(2))
    totals, copies = (x.new_zeros(rounds, segments) for _ in range(2))
    start, seen = torch.randint_like(x, 1000), x.new_zeros(rounds, n)
    offsets = (torch.rand(rounds, segments + 1, device="cuda").sort().values * n).int()
    offsets[::3] = offsets[::3] // 16  # All are short.
    offsets[1::3] = offsets[1::3] // 300_000 * 300_000  # A few are long.

    def job():
        for r in range(rounds):
            ends = {"start_offsets_in": offsets[r, :-1], "end_offsets_in": offsets[r, 1:]}
            ends["num_segments"] = segments
            compute.unary_transform(d_in=start, d_out=x, op=lambda v: v ^ r, num_items=n)  # noqa: B023
            order = compute.SortOrder.ASCENDING
            compute.segmented_sort(d_in_keys=x, d_out_keys=ordered, num_items=n, order=order, **ends)
            compute.unary_transform(d_in=ordered, d_out=seen[r], op=OpKind.NEGATE, num_items=n)
            compute.segmented_reduce(d_in=seen[r], d_out=totals[r], op=OpKind.PLUS, h_init=0, **ends)
            compute.unary_transform(d_in=totals[r], d_out=copies[r], op=OpKind.NEGATE, num_items=segments)

    job()
    graph = torch.cuda.CUDAGraph()
    if captured:
        with torch.cuda.graph(graph):
            job()
    for _ in range(10):
        start.random_(1000)
        torch.cuda._sleep(20_000_000)  # So that the calls queue up.
        graph.replay() if captured else job()
        for r in range(rounds):
            running = torch.cat([x.new_zeros(1), start ^ r]).cumsum(0)
            assert torch.equal(copies[r].long(), running[offsets[r].long()].diff())
            covered = slice(*offsets[r, [0, -1]].tolist())
            segment = torch.repeat_interleave(offsets[r].diff())
            expected = (segment * 1024 + (start ^ r)[covered]).sort().values % 1024
            assert torch.equal(-seen[r, covered], expected.int())


def test_threads_share_a_prepared_object(torch):
    items = compute.ProxyArray(np.int64)
    scan = compute.make_inclusive_scan(d_in=items, d_out=items, op=OpKind.PLUS)

    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.arange(300_000 + seed, device="cuda") * seed
            given = {"d_in": x, "d_out": torch.empty_like(x), "op": OpKind.PLUS, "num_items": len(x)}
            storage = torch.empty(scan(temp_storage=None, **given), dtype=torch.uint8, device="cuda")
            for _ in range(50):
                scan(temp_storage=storage, **given)
            return torch.equal(given["d_out"], x.cumsum(0))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_iterators_alone_run_on_the_stream_given():
    from cuda.core import Array, Device

    stream = Device().create_stream()
    total = compute.lazy(CountingIterator(1), 1000, stream=stream).sum()
    assert isinstance(total, Array) and total.item() == 500_500


def test_the_first_call_needs_no_set_up_and_exits_cleanly():
    program = """
        import numpy as np
        from cuda import compute, core
        print(compute.sum(core.Array.from_numpy(np.arange(5))).item())
    """
    assert run_python(program) == "10"


def test_asking_for_a_size_checks_the_stream(torch):
    x = torch.ones(3, device="cuda")
    given = {"d_in": x, "d_out": x[:1], "op": compute.OpKind.PLUS, "h_init": np.float32(0)}
    with pytest.raises(TypeError, match="Expected a Stream"):
        compute.make_reduce_into(**given)(temp_storage=None, num_items=3, stream="default", **given)
