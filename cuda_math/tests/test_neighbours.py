"""Other libraries' arrays, streams, threads and graphs, on a GPU."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from keel_testing.math import ON_GPU, close, get, random, wide

from cuda import core, math
from cuda.math import fft, linalg, sparse

pytestmark = ON_GPU

A, Z = random((32, 32)) + 12 * np.eye(32, dtype=np.float32), random((8, 64), "complex64")
S = scipy.sparse.random_array((40, 32), density=0.2, dtype=np.float32, rng=0).tocsr()


@pytest.fixture
def torch():
    import torch

    gc.collect()  # If an earlier test's CUDAGraph were collected during a capture, PyTorch would spoil that.
    return torch


def capture(torch, graph):
    """Once JAX has run in a process, a thread of its own can spoil a capture in the global mode."""
    return torch.cuda.graph(graph, capture_error_mode="thread_local")


def converter(library):
    if library == "torch":
        import torch

        return lambda x: torch.as_tensor(x, device="cuda")
    if library == "torch on the host":
        import torch

        return torch.as_tensor
    if library == "cupy":
        import cupy

        return cupy.asarray
    import jax

    return jax.device_put if library == "jax" else lambda x: jax.device_put(x, jax.devices("cpu")[0])


@pytest.mark.parametrize("library", ["torch", "torch on the host", "cupy", "jax", "jax on the host"])
def test_a_result_belongs_to_its_operands_library(library):
    put = converter(library)
    a, z, relu = put(A), put(Z), linalg.advanced.MatmulEpilog.RELU_AUX
    for got, want in [
        (linalg.matmul(a, a), wide(A) @ A),
        (linalg.matmul(put(A[0]), put(A[1])), wide(A[0]) @ A[1]),
        (linalg.advanced.matmul(a, a, epilog=relu)[0], np.maximum(wide(A) @ A, 0)),
        (linalg.direct_solver(a, put(A[:, :3].copy())), np.eye(32, 3)),
        (fft.fft(z, axes=[0]), np.fft.fft(wide(Z), axis=0)),
        (fft.fft(z, axes=[1], epilog=abs), abs(np.fft.fft(wide(Z)))),
    ]:
        assert type(got) is type(a) and got.device == a.device
        close(got, want)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("format_", ["csr", "csc", "coo"])
def test_the_sparse_matrices_of_pytorch_and_cupy(torch, format_):
    import cupy
    import cupyx.scipy.sparse

    for device in ("cuda", "cpu"):
        a = torch.as_tensor(S.toarray(), device=device).to_sparse(layout=getattr(torch, f"sparse_{format_}"))
        close(sparse.matmul(a, torch.as_tensor(A, device=device)), S @ wide(A))
    a = cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(S)).asformat(format_)
    close(sparse.matmul(a, cupy.asarray(A[0])), S @ wide(A[0]))
    close(sparse.matmul(a.T, cupy.ones(40, "f4")), S.T @ np.ones(40))


def test_an_uncoalesced_tensor(torch):
    a = torch.sparse_coo_tensor([[2, 0, 2], [1, 0, 1]], [1.0, 2.0, 4.0], (3, 2), device="cuda")
    assert sparse.matmul(a, torch.tensor([1.0, 10.0], device="cuda")).tolist() == [2, 0, 50]


def test_execution_on_the_gpu_for_operands_on_the_host():
    close(fft.fft(Z, execution="cuda"), np.fft.fftn(wide(Z)))
    z = Z.copy()
    assert fft.fft(z, execution=fft.ExecutionCUDA(device_id=0), options={"inplace": True}) is z
    close(z, np.fft.fftn(wide(Z)))
    x = linalg.direct_solver(A, A, execution="cuda")
    assert isinstance(x, np.ndarray)
    close(x, np.eye(32))
    close(sparse.matmul(S, A, execution="cuda"), S @ wide(A))
    with pytest.raises(ValueError, match='execution is "cpu", but the operands are on a GPU'):
        fft.fft(core.Array.from_numpy(Z), execution="cpu")


def test_a_mix_of_host_and_gpu_names_the_operands(torch):
    with pytest.raises(ValueError, match="b has an array on the host, but a has one on device 0"):
        linalg.matmul(torch.ones(3, 3, device="cuda"), torch.ones(3, 3))


def operations(torch):
    """Each is linear in a 32 x 32 matrix."""
    a, s = torch.as_tensor(A, device="cuda"), torch.as_tensor(S.toarray(), device="cuda").to_sparse_csr()
    batch, window = a.expand(4, 32, 32), torch.as_tensor(A[0], device="cuda")
    torch.cuda.synchronize()
    return [
        (lambda x, **k: linalg.matmul(a, x, **k), wide(A)),
        (lambda x, **k: linalg.direct_solver(a, x, **k), np.linalg.inv(wide(A))),
        (lambda x, **k: linalg.direct_solver(batch, x.expand(4, 32, 32), **k)[3], np.linalg.inv(wide(A))),
        (lambda x, **k: sparse.matmul(s, x, **k), S.toarray()),
        (lambda x, **k: fft.rfft(x, axes=[0], **k), np.fft.rfft(np.eye(32), axis=0)),
        (
            lambda x, **k: fft.rfft(x, axes=[0], prolog=lambda v, i: v * window[i[0]], **k),
            np.fft.rfft(np.diag(A[0]), axis=0),
        ),
    ]


@pytest.mark.parametrize("as_address", [False, True])
def test_a_call_on_another_stream_waits_for_its_operand_and_keeps_it(torch, as_address):
    side, ones = torch.cuda.Stream(), np.ones((32, 32))
    for operation, matrix in operations(torch):
        x = torch.zeros(32, 32, device="cuda")
        operation(x)
        torch.cuda._sleep(20_000_000)
        x += 1
        with torch.cuda.stream(side):
            torch.cuda._sleep(40_000_000)
        got = operation(x, stream=side.cuda_stream if as_address else side)
        del x
        litter = [torch.full((32, 32), 9.0, device="cuda") for _ in range(4)]
        side.synchronize()
        close(got, matrix @ ones)
        del litter


def test_one_plan_serves_many_threads_and_streams(torch):
    def work(k):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.full((32, 32), k + 1.0, device="cuda")
            results = [(operation(x), matrix) for _ in range(20) for operation, matrix in shared]
            for got, matrix in results:
                close(got, matrix @ np.full((32, 32), k + 1.0))
        return len(results)

    shared = operations(torch)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [120] * 4


@pytest.mark.parametrize("number", range(6))
@pytest.mark.parametrize("is_planned", [True, False])
def test_a_graph_keeps_its_plans(torch, is_planned, number):
    (operation, matrix), x = operations(torch)[number], torch.zeros(32, 32, device="cuda")
    operation(x)
    if not is_planned:
        math.clear_cache()
    with capture(torch, graph := torch.cuda.CUDAGraph()):
        got = operation(x)
    math.clear_cache()
    gc.collect()
    for seed in range(2):
        x.copy_(torch.as_tensor(values := random((32, 32), seed=seed)))
        operation(2 * x)
        graph.replay()
        close(got, matrix @ values)


def test_graphs_of_one_plan_keep_their_own_captures(torch):
    z, graphs = torch.as_tensor(Z, device="cuda"), []

    def scaled(gain):
        return fft.fft(z, axes=[1], prolog=lambda v: v * gain)

    for gain in (2.0, 3.0):
        with capture(torch, graph := torch.cuda.CUDAGraph()):
            graphs.append((graph, gain, scaled(gain)))
    for graph, gain, got in graphs:
        scaled(5.0)
        graph.replay()
        close(got, gain * np.fft.fft(wide(Z)))


def test_a_length_that_cannot_be_planned_in_a_capture_leaves_it_whole(torch):
    z = torch.randn(2, 1009, dtype=torch.complex64, device="cuda")
    with capture(torch, graph := torch.cuda.CUDAGraph()):
        with pytest.raises(RuntimeError, match=r"1009.*once before the capture"):
            fft.fft(z, axes=[1])
        twice = 2 * z
    graph.replay()
    assert torch.equal(twice, 2 * z)
    want = fft.fft(z, axes=[1])
    with capture(torch, second := torch.cuda.CUDAGraph()):
        got = fft.fft(z, axes=[1])
    second.replay()
    assert torch.equal(got, want)


def test_large_systems_that_are_solved_side_by_side_keep_their_streams_order(torch):
    a = torch.rand(6, 400, 400, device="cuda") + 60 * torch.eye(400, device="cuda")
    b, late = torch.rand(6, 400, 3, device="cuda"), torch.zeros_like(a)
    want = torch.linalg.solve(a, b)
    linalg.direct_solver(a, b)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert torch.allclose(linalg.direct_solver(late.copy_(a), b), want, atol=1e-5)
    with capture(torch, graph := torch.cuda.CUDAGraph()):
        got = linalg.direct_solver(a, b)
    b *= 2
    graph.replay()
    assert torch.allclose(got, 2 * want, atol=1e-5)


def test_a_singular_matrix_in_a_graph_is_a_fault(torch):
    a = torch.eye(4, device="cuda")
    linalg.direct_solver(a, a)
    with capture(torch, graph := torch.cuda.CUDAGraph()):
        linalg.direct_solver(a, a)
    a.zero_()
    graph.replay()
    with pytest.raises(AssertionError, match="matrix 0 of a is singular"):
        torch.cuda.synchronize()
        linalg.matmul(a, a)


def test_plans_are_dropped_while_their_work_is_queued(torch):
    math.set_cache_size(1)
    try:
        signals = [
            torch.as_tensor(random((4, n), "complex64"), device="cuda") for n in (1000, 131, 2**15, 77)
        ]
        torch.cuda._sleep(50_000_000)
        results = [fft.fft(x, axes=[1]) for x in signals]
    finally:
        math.set_cache_size(128)
    for x, got in zip(signals, results, strict=True):
        close(got, np.fft.fft(wide(get(x))))


def test_autograd_is_told_of_a_write(torch):
    z = torch.ones(8, dtype=torch.complex64, device="cuda")
    fft.fft(z)
    assert z._version == 0
    fft.fft(z, options={"inplace": True})
    assert z._version == 1


def test_a_lazily_conjugated_factor(torch):
    z = torch.as_tensor(Z, device="cuda")
    close(linalg.matmul(z.mH, z), wide(Z).T.conj() @ Z)
