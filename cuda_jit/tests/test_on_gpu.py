"""Other libraries' arrays, streams, graphs, and when a fault is raised."""

import gc
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from keel_testing.compute import get

from cuda import core
from cuda.core import Array
from cuda.jit import Disjoint, kernel, thread, tile

pytestmark = [pytest.mark.gpu, pytest.mark.hardware]


def add(x, y, out: Disjoint):
    i = thread.index()
    if i in out:
        out[i] = x[i] + y[i]


add_kernel = kernel(add)


def ones(count, stream):
    return Array.from_numpy(np.ones(count, "f4"), stream=stream)


def test_a_thread_with_no_context_compiles_and_launches(stream):
    x, out = ones(64 * 64, stream), ones(64 * 64, stream)
    halves = Array.from_numpy(np.ones((64, 64), "f2"), stream=stream)

    @tile.kernel
    def square(out, a):
        out.store(tile.mma(a.load_like(out), a.load_like(out)))

    def on_new_thread():
        kernel(add)(x, x, out)
        square(tile.partition(squared := Array.empty((64, 64), "f4", stream=stream), (64, 64)), halves)
        return set(get(out)), set(get(squared).flat)

    assert ThreadPoolExecutor(1).submit(on_new_thread).result() == ({2}, {64})


def test_arrays_of_every_library(stream):
    import cupy
    import jax.numpy as jnp
    import torch

    x = np.arange(12, dtype="f4").reshape(3, 4)
    out = torch.zeros(3, 4, device="cuda")
    add_kernel(torch.tensor(x.T.copy(), device="cuda").T, cupy.asarray(x)[::-1], out)
    assert out.tolist() == (x + x[::-1]).tolist()
    add_kernel(jnp.asarray(x), Array.from_numpy(x), out := cupy.zeros((3, 4), "f8"))
    assert out.tolist() == (2 * x).tolist()
    halves = torch.tensor(x, device="cuda", dtype=torch.bfloat16)
    add_kernel(halves, halves, out := torch.zeros_like(halves))
    assert out.tolist() == (2 * x).tolist()
    add_kernel(torch.tensor(x), x, out := torch.zeros(3, 4))
    assert out.tolist() == (2 * x).tolist()
    with pytest.raises(ValueError, match="out is written by the kernel, but the array is read-only"):
        add_kernel(halves, halves, jnp.asarray(x))
    with pytest.raises(ValueError, match="y has an array on the host, but x has one on device 0"):
        add_kernel(halves, x, torch.zeros_like(halves))


def test_an_object_may_have_the_array_interface_as_its_own_attribute(stream):
    x, out = ones(4, stream), ones(4, stream)
    wrapper = types.SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
    add_kernel(wrapper, x, out)
    assert get(out).tolist() == [2] * 4


def test_a_call_follows_the_current_stream():
    import cupy
    import torch

    x, out, side = torch.zeros(1000, device="cuda"), torch.zeros(1000, device="cuda"), torch.cuda.Stream()
    add_kernel(x, x, out)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(100_000_000)
        x.fill_(2)
        add_kernel(x, x, out)
        assert (out == 4).all()
    with cupy.cuda.Stream(non_blocking=True) as other:
        y, out = cupy.zeros(1000, "f4"), cupy.zeros(1000, "f4")
        with torch.cuda.stream(torch.cuda.ExternalStream(other.ptr)):
            torch.cuda._sleep(100_000_000)
        y.fill(3)
        add_kernel(y, y, out)
        assert (out == 6).all()


def test_pytorch_graphs_keep_the_kernel_and_its_captures():
    import torch

    x, out, graph, step = (
        torch.zeros(99, device="cuda"),
        torch.zeros(99, device="cuda"),
        torch.cuda.CUDAGraph(),
        1,
    )

    @kernel
    def accumulate(x, out: Disjoint):
        i = thread.index()
        if i in out:
            out[i] += x[i] + step

    with torch.cuda.graph(graph):
        accumulate(x, out)  # Its first call.
    step = 1000
    del accumulate
    gc.collect()
    for value in (10, 20):
        x.fill_(value)
        graph.replay()
    assert (out == 32).all()


def test_a_graph_reports_faults_on_whichever_stream_replays_it(stream):
    x, short, out = ones(64, stream), ones(60, stream), ones(64, stream)
    builder = core.Device().create_graph_builder().begin_building()
    add_kernel[None, None, builder](x, short, out)
    graph = builder.end_building().complete()
    for _ in range(2):
        graph.launch(stream)
        with pytest.raises(IndexError, match=r"index 6[0-3] is out of bounds for shape \(60,\)"):
            stream.sync()
    assert get(out).tolist() == [2] * 60 + [1] * 4


def wait_unseen(stream):
    from cuda.bindings import driver

    assert driver.cuStreamSynchronize(stream.handle) == (driver.CUresult.CUDA_SUCCESS,)


def test_each_kind_of_call_raises_a_fault_once_and_on_its_own_stream(stream):
    x, short, out, other = ones(64, stream), ones(63, stream), ones(64, stream), core.Device().create_stream()
    empty = core.Program('extern "C" __global__ void f() {}', "c++").compile("cubin").get_kernel("f")
    for later_call in (
        stream.sync,
        core.Device().sync,
        lambda: stream.record().sync(),
        out.to_numpy,
        lambda: add_kernel(x, x, out),
        lambda: core.launch(stream, core.LaunchConfig(grid=1, block=1), empty),
    ):
        add_kernel(x, short, out)
        wait_unseen(stream)
        other.sync()
        with pytest.raises(IndexError, match=r"(?s)index 63 is out of bounds for shape \(63,\).*y\[i\]"):
            later_call()
        later_call()
    add_kernel[None, None, other](x, short, out)
    with pytest.raises(IndexError):
        out.to_numpy()


def test_every_thread_of_a_large_launch_may_fault(stream):
    x, out = ones(1, stream), Array.empty(2**26, "f4", stream=stream)
    add_kernel(x, x, out)
    with pytest.raises(IndexError, match=r"out of bounds for shape \(1,\)"):
        stream.sync()
    assert (out[0].item(), out[-1].item()) == (2, 0)


def test_a_fault_on_pytorchs_stream_arrives_with_the_next_call():
    import torch

    x, out = torch.ones(8, device="cuda"), torch.zeros(9, device="cuda")
    add_kernel(x, x, out)
    torch.cuda.synchronize()
    with pytest.raises(IndexError, match="index 8"):
        add_kernel(x, x, out[:8])
    assert out.tolist() == [2] * 8 + [0]
