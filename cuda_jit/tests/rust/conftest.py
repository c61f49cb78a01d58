import pytest
from keel_testing import rust
from keel_testing.compute import Place


@pytest.fixture
def toolchain():
    if reason := rust.rust_missing_reason():
        pytest.skip(f"needs Rust: {reason}")
    from cuda.jit.rust import _toolchain

    return _toolchain.find()


@pytest.fixture
def kernels():
    return rust.kernels()


@pytest.fixture(params=["host", pytest.param("gpu", marks=[pytest.mark.gpu, pytest.mark.hardware])])
def place(request, monkeypatch):
    """Where arrays go. On the host a kernel is assembled for sm_90, and then its IR is simulated."""
    if request.param == "host":
        request.getfixturevalue("toolchain")
        rust.simulate(monkeypatch)
    return Place(request.param)
