import gc

import pytest
from keel_testing.core import ON_DOUBLE, TESTS, Double

import cuda.core as core

# These need the double in place of the driver, so they run in the child that test_on_double.py starts.
collect_ignore = [] if ON_DOUBLE else ["double"]


@pytest.fixture
def device():
    device = core.Device(0)
    device.set_current()
    yield device
    core.Device(0).set_current()
    if ON_DOUBLE:
        gc.collect(1)
        assert Double().take_faults() == []


@pytest.fixture
def stream(device):
    return device.create_stream()


@pytest.fixture(scope="session")
def compile_kernels():
    def compile_(**options):
        source = (TESTS / "kernels.cu").read_text()
        return core.Program(source, "c++", core.ProgramOptions(**options)).compile("cubin")

    return compile_


@pytest.fixture(scope="session")
def cubin(compile_kernels):
    return compile_kernels()


@pytest.fixture
def kernel(device, cubin):
    """Gets a kernel of kernels.cu by name."""
    return cubin.get_kernel


@pytest.fixture
def run(kernel, stream):
    """Launches a kernel of kernels.cu with one thread, or with `block` of them."""

    def run_(name, *args, on=stream, block=1):
        core.launch(on, core.LaunchConfig(grid=1, block=block), kernel(name), *args)

    return run_
