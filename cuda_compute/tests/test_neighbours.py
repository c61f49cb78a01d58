"""Keel inside programs of PyTorch, CuPy and JAX. test_stream_model.py has the ordering of
streams at large.
"""

import gc
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from keel_testing.core import eventually

from cuda import compute, core
from cuda.jit import Disjoint, kernel, thread, tile

pytestmark = pytest.mark.gpu
N = 1 << 20


def double(v):
    return v * 2


@kernel
def fill(out: Disjoint, value):
    i = thread.index()
    if i in out:
        out[i] = value


@pytest.fixture
def torch():
    import torch

    compute.sum(compute.map(torch.ones(N, device="cuda"), double)).item()  # Compiling would hide a race.
    yield torch
    torch.cuda.synchronize()


def delay(torch):
    torch.cuda._sleep(200_000_000)


def test_an_array_keeps_few_of_the_streams_that_it_meets(torch):
    import cupy

    x, streams = core.Array.from_numpy(np.ones(9, "f4")), []
    for _ in range(40):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            assert compute.sum(x, stream=stream) == 9
        streams.append(weakref.ref(stream))
    del stream
    assert eventually(lambda: sum(each() is not None for each in streams) <= 4)


def test_a_result_from_the_default_stream_of_a_thread_that_has_ended(torch):
    x, results = torch.full((N,), 3.0, device="cuda"), []  # The pool's memory holds twos already.

    def work():
        core.Device(0).set_current()
        with torch.cuda.stream(torch.cuda.Stream()):
            delay(torch)
            results.append(compute.map(x, double, stream=core.PER_THREAD_DEFAULT_STREAM))

    torch.cuda.synchronize()
    (worker := threading.Thread(target=work)).start(), worker.join(), time.sleep(0.01)
    assert compute.sum(results[0], stream=torch.cuda.Stream()) == 6 * N


def test_a_temporary_is_held_for_a_given_stream_and_no_longer(torch):
    side, x = torch.cuda.Stream(), torch.ones(N, device="cuda")
    with torch.cuda.stream(side):
        delay(torch)
    held = weakref.ref(temporary := x + 1)
    total = compute.sum(temporary, stream=side)
    del temporary
    torch.zeros_like(x), torch.cuda.synchronize()
    assert eventually(lambda: held() is None) and total == 2 * N


def test_readers_on_two_streams_do_not_wait_for_each_other(torch):
    x, slow, fast = core.Array.from_numpy(np.ones(N, "f4")), torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(slow):
        torch.cuda._sleep(2_000_000_000)
    compute.sum(x, stream=slow)
    assert compute.sum(x, stream=fast) == N and not slow.query()


@pytest.mark.parametrize("size", [N, 40 * N])
def test_exported_memory_is_not_reused_under_a_stream_that_the_consumer_never_named(torch, size):
    x = torch.ones(size, device="cuda")
    other, kept, side = x * 5, x * 0, torch.cuda.Stream()
    taken = torch.from_dlpack(compute.map(x, double))
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        delay(torch)
        kept.copy_(taken)
    del taken
    compute.map(other, double), torch.cuda.synchronize()
    assert (kept == 2).all() or (size > N and (threading.active_count() > 1 or "jax" in sys.modules))


def test_the_host_waits_for_an_export_of_managed_memory(torch):
    side = core.Device().create_stream()
    x = core.Array(core.ManagedMemoryResource().allocate(4096, stream=side), 1024, "f4")
    fill(x, 0.0), side.sync()
    with torch.cuda.stream(torch.cuda.ExternalStream(int(side.handle))):
        delay(torch)
    fill(x, 3.0)
    assert np.from_dlpack(x).sum() == 3 * 1024


def test_a_call_cannot_escape_a_capture(torch):
    x, outside = torch.ones(8, device="cuda"), torch.cuda.Stream()
    fill(x, 1.0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        fill(x, 2.0)
        with pytest.raises(RuntimeError, match="escape the capture"):
            fill[None, None, outside](x, 3.0)
        with pytest.raises(RuntimeError, match="cannot be captured"):
            compute.sum(x).item()
    assert x.sum() == 8
    graph.replay()
    assert x.sum() == 16


def test_a_graph_keeps_its_inputs_but_lets_its_own_pool_be_reused(torch):
    x, out = torch.ones(N, device="cuda"), torch.zeros(N, device="cuda")
    given = {"op": double, "num_items": N}
    compute.unary_transform(d_in=x, d_out=out, **given)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        addresses = set()
        for _ in range(10):
            compute.unary_transform(d_in=x, d_out=(step := torch.empty_like(x)), **given)
            addresses.add(step.data_ptr())
        compute.unary_transform(d_in=step, d_out=out, **given)
    del x, step
    compute.clear_all_caches(), gc.collect()
    litter = [torch.zeros(N, device="cuda") for _ in range(4)]
    graph.replay()
    assert (out == 4).all() and len(addresses) <= 2 and litter


def test_tensors_whose_memory_does_not_hold_their_values_are_refused_by_name(torch):
    x = torch.ones(8, device="cuda")
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(8, device="cuda")
    (freed := x.clone()).untyped_storage().resize_(0)
    with pytest.warns(UserWarning):
        masked = torch.masked.masked_tensor(x, x > 0)
    for tensor, name in [
        (fake, "FakeTensor"),
        (masked, "MaskedTensor"),
        (torch._efficientzerotensor(8, device="cuda")[2:], "ZeroTensor"),
        (x.to_sparse(), "sparse"),
        (x.to("meta"), "meta"),
        (freed, "freed"),
        (torch._neg_view(x), "resolve_neg"),
        (torch.ones(1, dtype=torch.complex64, device="cuda").conj().imag, "resolve_neg"),
    ]:
        with pytest.raises((TypeError, BufferError), match=name):
            compute.sum(tensor)
    assert compute.sum(torch.nn.Parameter(x)) == 8 and compute.sum(x[:0]) == 0


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_tensors_that_are_read_in_place_are_read_as_pytorch_describes_them(torch, device):
    from cuda.core._arrays.reading import describe_array
    from cuda.core._arrays.tensor_impl import kinds_learnt

    for dtype in (torch.int8, torch.half, torch.float32, torch.int32, torch.cdouble) * 2:
        x = torch.zeros(720, dtype=dtype, device=device)
        with torch.inference_mode():
            uncounted = x.clone()
        views = [
            x[7::3],
            x.view(6, -1).T[1:],
            x[5],
            x[9:10].expand(4, 2),
            x.view(2, 3, 4, 5, 6),
            x.view(1, 2, 3, 4, 5, 6),
        ]
        for each in (x, *views, uncounted, torch.from_dlpack(x[2:])):
            address, shape, strides, read, place, *_ = describe_array(each)
            assert (address, shape, place) == (each.data_ptr(), each.shape, each.get_device())
            assert strides == tuple(step * x.itemsize for step in each.stride())
            assert f"torch.{read}" == str(dtype)
    assert kinds_learnt() >= 5


def test_writing_a_tensor_that_shares_memory_until_written_leaves_its_source(torch):
    fill(source := torch.zeros(8, device="cuda"), 1.0)
    fill(copy := torch._lazy_clone(source), 2.0)
    assert (source.tolist(), copy.tolist()) == ([1] * 8, [2] * 8)


def test_a_write_raises_the_version_of_every_view_and_skips_inference_tensors(torch):
    x = torch.zeros(8, device="cuda")
    view, before = x[2:], x._version
    fill(view, 1.0)
    assert x._version == view._version == before + 1
    with torch.inference_mode():
        fill(uncounted := torch.zeros(8, device="cuda"), 3.0)
    assert uncounted.tolist() == [3] * 8


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_only_the_tensors_that_are_written_get_a_new_version(torch, device):
    @tile.kernel
    def copy(z, x):
        z.store(x.load_like(z))

    x, z = torch.ones(8, device=device), torch.ones(8, device=device)
    writes = [
        lambda: fill(z, 1.0),
        lambda: copy(tile.partition(z, 8), x),
        lambda: compute.unary_transform(d_in=x, d_out=z, op=double, num_items=8),
    ]
    for count, write in enumerate(writes * 3, 1):
        write()
        assert (x._version, z._version) == (0, count)


def test_jax_can_donate_an_array_that_a_call_has_read(torch):
    import jax

    x = jax.numpy.ones(N)
    view = core.utils.StridedMemoryView(x)
    assert (view.ptr, view.shape) == (x.unsafe_buffer_pointer(), (N,))
    del view
    step = jax.jit(lambda x: x + 1, donate_argnums=0)
    x = step(x)
    total = compute.sum(x).item()
    x = step(x)
    assert (total, x.sum()) == (2 * N, 3 * N)


def test_an_interrupt_between_two_launches_leaves_the_next_call_right(torch):
    """Ctrl-C is raised at each line of the call in turn."""
    x = torch.randint(0, 1000, (300_000,), device="cuda")
    ends = torch.tensor([0, 5, 200_000, 300_000], device="cuda")
    sums = torch.zeros(3, dtype=x.dtype, device="cuda")

    def calls():
        given = {"start_offsets_in": ends[:-1], "end_offsets_in": ends[1:], "num_segments": 3}
        compute.segmented_reduce(d_in=x, d_out=sums, op=compute.OpKind.PLUS, h_init=np.int64(0), **given)
        compute.top_k_into(d_in=x, d_out=(best := torch.empty_like(x[:99])), k=99, num_items=len(x))
        return sums.tolist(), best.tolist()

    def interrupt(frame, event, _):
        nonlocal lines
        if event == "line" and frame.f_code.co_name == "launch" and (lines := lines - 1) < 0:
            raise KeyboardInterrupt
        return interrupt

    right = [part.sum().item() for part in x.split([5, 199_995, 100_000])], x.topk(99)[0].tolist()
    assert calls() == right
    for count in range(1000):
        lines = count
        sys.settrace(interrupt)
        try:
            calls()
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        assert calls() == right
    assert count > 3


FAULTY = """
import numpy as np, torch
from cuda.jit import Disjoint, kernel, thread

@kernel
def shift(x, out: Disjoint):
    i = thread.index()
    if i in out:
        out[i] = x[i + 1]

x = torch.ones(9, device="cuda")
shift(x, out := torch.empty_like(x))
print(out.sum().item())
"""


def test_a_fault_that_nobody_collects_fails_the_program(tmp_path):
    (script := tmp_path / "faulty.py").write_text(FAULTY)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode and done.stdout == "8.0\n"
    assert "index 9 is out of bounds" in done.stderr and "out[i] = x[i + 1]" in done.stderr


def test_a_short_result_holds_little_memory(torch):
    few = compute.filter(torch.arange(16 * N, device="cuda"), lambda v: v < 5)
    assert few.tolist() == [0, 1, 2, 3, 4] and few.buffer.size < N
