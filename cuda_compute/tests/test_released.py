"""What the first release stored still opens. The files of released/ are never written again."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from cuda import compute, core, jit
from cuda.jit import Disjoint, kernel, rust, thread, tile

FOLDER = Path(__file__).with_name("released")
X = np.float32([3, 1, 4, 1, 5])


@kernel
def double(x, out: Disjoint):
    i = thread.index()
    if i in out:
        out[i] = 2 * x[i]


def rust_kernels():
    module = rust.load(FOLDER / "rust_kernels.keel")
    saved = module.kernel("apply", T="f32", f=rust.closure("|v| v * factor", factor="f32"))
    return module, [saved, pickle.loads((FOLDER / "rust_kernel.pickle").read_bytes())]


def test_a_serialized_algorithm():
    reducer, total = compute.deserialize((FOLDER / "reduce.algorithm").read_bytes()), np.zeros(1, np.float32)
    given = {"d_in": X, "d_out": total, "op": compute.OpKind.PLUS, "h_init": np.float32(0), "num_items": 5}
    reducer(temp_storage=np.empty(reducer(temp_storage=None, **given), np.uint8), **given)
    assert total[0] == 14


def test_a_saved_python_kernel():
    double.load(FOLDER / "python_kernel.keel")
    double(X, out := np.zeros_like(X))
    assert out.tolist() == [6, 2, 8, 2, 10]


def test_saved_and_pickled_rust_kernels_need_no_rust(monkeypatch):
    monkeypatch.setenv("RUSTC", "absent")
    module, kernels = rust_kernels()
    assert "rust_larger" in module.function("larger").cpp
    assert all(each.cubin("sm_90").startswith(b"\x7fELF") for each in kernels)


@pytest.mark.gpu
@pytest.mark.hardware
def test_saved_and_pickled_rust_kernels_run():
    for scale in rust_kernels()[1]:
        scale(3.0, core.Array.from_numpy(X), out := core.Array.from_numpy(np.zeros_like(X)))
        assert out.tolist() == [9, 3, 12, 3, 15]


@pytest.mark.skipif(sys.version_info[:2] != (3, 12), reason="the pickle holds bytecode of Python 3.12")
def test_pickles_that_name_modules_which_have_moved():
    found = pickle.loads((FOLDER / "objects.pickle").read_bytes())
    found["simt"](X, out := np.zeros_like(X))
    assert out.tolist() == [6, 2, 8, 2, 10]
    found["tile"](tile.partition(out, 8), X)
    assert out.tolist() == [4, 2, 5, 2, 6]
    assert compute.map(X, found["portable"]).tolist() == [9, 3, 12, 3, 15]
    assert found["names"] == [jit.Disjoint, jit.CompileError, thread.index, tile.mma, tile.zeros, core.Stream]
    assert found["constant"] == jit.constant((2, 3))
    assert found["options"] == [core.ProgramOptions(arch="sm_90"), core.StreamOptions(priority=-1)]
    assert found["code"].code.startswith(b"//") and found["code"].code_type == "ptx"
    assert isinstance(found["error"], core.CUDAError)
