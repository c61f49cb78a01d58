"""Memory stays flat however often something is done. Most of these also run on the libcuda double."""

import gc
from pathlib import Path

import pytest

from cuda import core
from cuda.bindings import driver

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


def assert_flat(cycle, count):
    def repeat(times):
        for done in range(times):
            cycle()
            if done % 1000 == 0:
                core.Device().sync()

    repeat(count // 10)
    before = in_use()
    repeat(count)
    assert all(late - early < SLACK for early, late in zip(before, in_use(), strict=True)), (before, in_use())


def test_a_million_launches(stream, code):
    add, total = code.get_kernel("add"), core.Array.from_numpy([0], stream=stream).view("i4")
    assert_flat(lambda: core.launch(stream, ONE, add, total, 1), 1_000_000)
    assert total.to_numpy()[0] == 1_100_000


def captured(stream, add):
    builder = core.Device().create_graph_builder().begin_building()
    core.launch(builder, ONE, add, core.Device().allocate(4, stream=stream), 1)
    return builder.end_building().complete()


CYCLES = {
    "stream": lambda stream, add: core.Device().create_stream(),
    "event": lambda stream, add: stream.record(),
    "buffer": lambda stream, add: core.Device().allocate(1024, stream=stream),
    "buffer of two streams": lambda stream, add: core.launch(
        core.Device().create_stream(), ONE, add, core.Device().allocate(4, stream=stream), 1
    ),
    "exported array": lambda stream, add: core.Array.empty(9, "f4", stream=stream)[1:].__dlpack__(),
    "host call": lambda stream, add: core.host_launch(stream, lambda: None),
    "graph": captured,
}


# The double's own record of what is ordered after what grows with every stream that has run something.
@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.hardware] * ("two streams" in kind)) for kind in CYCLES]
)
def test_making_and_dropping(stream, code, kind):
    add = code.get_kernel("add")
    assert_flat(lambda: CYCLES[kind](stream, add), 100_000)
