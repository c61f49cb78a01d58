"""The algorithms on a GPU that is full, crowded or small, and a lost context."""

import gc

import numpy as np
import pytest
from keel_testing.core import run_python

from cuda import compute, core
from cuda.bindings import driver

pytestmark = [pytest.mark.gpu, pytest.mark.hardware]

HOG = """
extern "C" __global__ void hog(volatile int* stop) {
  for (long long start = clock64(); !*stop && clock64() - start < 60000000000ll;) __nanosleep(1000);
}"""


@pytest.fixture
def device():
    core.Device().set_current()
    yield core.Device()
    gc.collect()
    core.Device().sync()
    core.Device().memory_resource.trim()  # Later tests start processes of their own.


def check_single_pass_algorithms(stream):
    """Their blocks wait for earlier ones, which must therefore be running."""
    host = np.random.default_rng(0).integers(0, 1000, 5_000_000, np.int32)
    x = core.Array.from_numpy(host, stream=stream)
    assert compute.sum(x, stream=stream).item() == host.sum()
    assert np.array_equal(compute.scan(x, stream=stream).to_numpy(), host.cumsum())
    assert np.array_equal(compute.filter(x, lambda v: v < 9, stream=stream).to_numpy(), host[host < 9])
    assert np.array_equal(compute.sort(x, stream=stream).to_numpy(), np.sort(host))
    assert np.array_equal(compute.histogram(x, 1000, 0, 1000, stream=stream).to_numpy(), np.bincount(host))
    assert np.array_equal(compute.top_k(x, 5, stream=stream)[1].to_numpy(), np.flatnonzero(host == 999)[:5])


def test_while_another_kernel_holds_all_but_two_multiprocessors(device):
    own, other, control = (device.create_stream() for _ in range(3))
    check_single_pass_algorithms(own)  # Loading a kernel can wait for the whole device.
    hog = core.Program(HOG, "c++").compile("cubin").get_kernel("hog")
    stop = device.allocate(4, stream=other)
    stop.fill(0, stream=other), other.sync()
    blocks, room = (
        device.properties.multiprocessor_count - 2,
        device.properties.max_shared_memory_per_block_optin,
    )
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    assert not driver.cuKernelSetAttribute(limit, room, hog.handle, device.device_id)[0]
    core.launch(other, core.LaunchConfig(grid=blocks, block=1024, shmem_size=room), hog, stop)
    try:
        check_single_pass_algorithms(own)
        assert not other.record().is_done
    finally:
        stop.fill(1, stream=control)
        other.sync()


def test_inside_a_small_green_context(device):
    groups, _ = device.resources.sm.split(core.SMResourceOptions(count=(16,)))
    context = device.create_context(core.ContextOptions(resources=[groups[0]]))
    check_single_pass_algorithms(context.create_stream())


def test_out_of_memory_half_way_leaks_nothing(device):
    stream = device.create_stream()
    _, free, _ = driver.cuMemGetInfo()
    count = int(0.4 * free) // 8  # Room for the input and the result, but not for the sort's spare buffer.
    x = compute.lazy(compute.CountingIterator(0), count, stream=stream).collect()
    stream.sync()
    before = device.memory_resource.attributes.used_mem_current
    with pytest.raises(core.CUDAError, match="OUT_OF_MEMORY"):
        compute.sort(x)
    stream.sync()
    assert device.memory_resource.attributes.used_mem_current == before
    assert driver.cuMemGetInfo()[1] > 0.15 * free
    assert compute.sort(x[:3], descending=True).to_numpy().tolist() == [2, 1, 0]


def test_after_a_fault_the_process_exits_cleanly():
    program = """
        from cuda import core
        source = 'extern "C" __global__ void fault(int* p) { *p = 1; }'
        fault = core.Program(source, "c++").compile("cubin").get_kernel("fault")
        stream = core.Device().create_stream()
        kept = core.Device().allocate(8, stream=stream), stream.record()
        core.launch(stream, core.LaunchConfig(grid=1, block=1), fault, 8)
        try:
            stream.sync()
        except core.CUDAError as error:
            print("the context is lost" in str(error))
    """
    assert run_python(program) == "True"
