import gc

import numpy as np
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


class Tracker(core.MemoryResource):
    """Device memory whose allocations and frees can be watched."""

    is_device_accessible, is_host_accessible, device_id = True, False, 0

    def __init__(self):
        self.live, self.freed_on = {}, []

    def allocate(self, size, *, stream):
        inner = core.Device(0).allocate(size, stream=stream)
        self.live[inner.handle] = inner
        return core.Buffer.from_handle(inner.handle, size, self, stream=stream)

    def deallocate(self, ptr, size, *, stream):
        self.freed_on.append(stream)
        self.live.pop(ptr).close(stream)


@pytest.fixture
def tracker(device):
    return Tracker()


@pytest.fixture
def ints(stream):
    """Makes an Array of the given int32 values."""
    return lambda *values: core.Array.from_numpy(np.array(values, "i4"), stream=stream)


@pytest.fixture(scope="session")
def conditions(compile_kernels):
    """The kernels that set a graph's conditions."""
    return compile_kernels(define_macro="CONDITIONS")
