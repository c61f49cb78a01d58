"""Memory stays flat however often something is done. Most of these also run on the libcuda double."""

import functools
import gc
from pathlib import Path

import pytest
from keel_testing.pools import capped

from cuda import compute, core, jit
from cuda.bindings import driver
from cuda.core.texture import OpaqueArrayOptions, ResourceDescriptor

pytestmark = pytest.mark.gpu

SLACK = 4 << 20  # At 100,000 cycles, a leak of 42 bytes each would show.
ONE = core.LaunchConfig(grid=1, block=1)


@pytest.fixture
def stream():
    core.Device().set_current()
    return core.Device().create_stream()


@pytest.fixture(scope="module")
def code():
    return core.Program(
        (Path(__file__).parents[1] / "cuda_core/tests/kernels.cu").read_text(), "c++"
    ).compile("cubin")


def in_use():
    """Bytes of the host and of the device."""
    core.Device().sync()
    gc.collect()
    _, free, total = driver.cuMemGetInfo()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096, total - free


def assert_flat(cycle, cycles):
    def repeat(times):
        for done in range(times):
            cycle()
            if done % 1000 == 0:
                core.Device().sync()

    repeat(cycles // 10)
    before = in_use()
    repeat(cycles)
    assert all(late - early < SLACK for early, late in zip(before, in_use(), strict=True)), (before, in_use())


def test_a_million_launches(stream, code):
    add, total = code.get_kernel("add"), core.Array.from_numpy([0], stream=stream).view("i4")
    assert_flat(lambda: core.launch(stream, ONE, add, total, 1), 1_000_000)
    assert total.to_numpy()[0] == 1_100_000


@jit.kernel(block=1)
def count(total: jit.Disjoint):
    total[jit.thread.index()] += 1


@pytest.mark.hardware
def test_a_million_calls_of_a_python_kernel(stream):
    total = core.Array.from_numpy([0], stream=stream)
    assert_flat(lambda: count(total), 1_000_000)
    assert total.item() == 1_100_000


def captured(stream, code):
    builder = core.Device().create_graph_builder().begin_building()
    core.launch(builder, ONE, code.get_kernel("add"), core.Device().allocate(4, stream=stream), 1)
    return builder.end_building().complete()


def texture(stream, code):
    texels = core.Device().create_opaque_array(OpaqueArrayOptions((64, 4), "float32", 1))
    return core.Device().create_texture_object(resource=ResourceDescriptor.from_opaque_array(texels))


def from_two_streams(stream, code):
    buffer = core.Device().allocate(4, stream=stream)
    core.launch(core.Device().create_stream(), ONE, code.get_kernel("add"), buffer, 1)


CYCLES = {
    "stream": lambda stream, code: core.Device().create_stream(),
    "event": lambda stream, code: stream.record(),
    "buffer": lambda stream, code: core.Device().allocate(1024, stream=stream),
    "exported array": lambda stream, code: core.Array.empty(9, "f4", stream=stream)[1:].__dlpack__(),
    "host call": lambda stream, code: core.host_launch(stream, lambda: None),
    "graph": captured,
    "pool": lambda stream, code: core.DeviceMemoryResource(0, capped(core.DeviceMemoryResourceOptions)),
    "library": lambda stream, code: core.ObjectCode.from_cubin(code.code).get_kernel("add"),
}
# The double lacks some of these, and its record of the order of work grows with every stream that is used.
HARDWARE_CYCLES = {
    "buffer of two streams": from_two_streams,
    "pinned buffer": lambda stream, code: core.PinnedMemoryResource().allocate(1024, stream=stream),
    "managed buffer": lambda stream, code: core.ManagedMemoryResource().allocate(1024, stream=stream),
    "virtual buffer": lambda stream, code: core.VirtualMemoryResource(0).allocate(1024, stream=stream),
    "texture": texture,
    "algorithm": lambda stream, code: compute.scan(core.Array.empty(9000, "i4", stream=stream)),
}


@pytest.mark.parametrize(
    "kind", [*CYCLES, *(pytest.param(kind, marks=pytest.mark.hardware) for kind in HARDWARE_CYCLES)]
)
def test_making_and_dropping(stream, code, kind):
    assert_flat(functools.partial((CYCLES | HARDWARE_CYCLES)[kind], stream, code), 100_000)
