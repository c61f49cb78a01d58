"""How reported faults reach the caller. The double runs no such kernel, so the tests write the records."""

import ctypes

import numpy as np
import pytest

import cuda.core as core
from cuda.core import dispatch

pytestmark = pytest.mark.gpu
SOURCE = 'struct Words { long long w[6]; }; extern "C" __global__ void checked(Words) {}'


class Faulty(dispatch.Launcher):
    """A kernel of one array, whose faults say what their first detail was."""

    def __init__(self):
        super().__init__(1, (1, 1, 1))
        self.plan = dispatch.LaunchPlan(
            "checked", 3, block=(1, 1, 1), cluster=(1, 1, 1), rank=1, shared_bytes=0, dynamic_limit=0,
            cooperative=False, exclusive=[0], tiled=[], check_overlap=None,
            explain=lambda *d: IndexError(d[0]),
        )  # fmt: skip
        self.plan.bind_kernel(core.Program(SOURCE, "c++").compile("cubin").get_kernel("checked"), 0)

    def _prepare(self, arguments, block, wide, stream):
        return dispatch.Packer(["x"], {core.Array: None})(*arguments), self.plan


def report(detail):
    """Does what the latest kernel would, with the words that it was given."""
    latest = ctypes.CDLL("libcuda.so.1").double_latest_parameter
    latest.restype = ctypes.POINTER(ctypes.c_uint64)
    address, plan = latest()[3], latest()[4] >> 32
    record = (ctypes.c_uint64 * 4).from_address(address)
    record[2], record[3], record[0] = plan, detail, 2
    ctypes.c_uint64.from_address(address - 8 * record[1]).value = 1


def test_a_fault_is_raised_once_and_on_its_own_stream(device, stream, ints, run):
    kernel, x, other = Faulty(), ints(1, 2), device.create_stream()
    later_calls = (
        *(stream.sync, device.sync, x.to_numpy, lambda: stream.record().sync(), lambda: kernel(x)),
        *(lambda: core.Array.from_numpy(np.ones(1), stream=stream), lambda: run("add", x, 1)),
    )
    for number, later_call in enumerate(later_calls):
        kernel(x)
        report(number)
        other.sync()
        core.Device(1).sync()
        with pytest.raises(IndexError, match=str(number)):
            later_call()
        later_call()


def test_a_copy_raises_the_faults_of_streams_that_used_the_array(device, ints):
    x = ints(1, 2)
    Faulty()[None, None, device.create_stream()](x)
    report(5)
    with pytest.raises(IndexError, match="5"):
        x.to_numpy()


def test_a_graphs_fault_counts_for_every_stream(device, stream, ints):
    x, builder = ints(1, 2), device.create_graph_builder().begin_building()
    Faulty()[None, None, builder](x)
    builder.end_building().complete().launch(stream)
    report(6)
    with pytest.raises(IndexError, match="6"):
        stream.sync()


def test_freeing_memory_leaves_a_fault_for_the_caller(device, stream, ints):
    pinned = core.LegacyPinnedMemoryResource().allocate(8, stream=stream)
    Faulty()(ints(1, 2))
    report(7)
    pinned.close(stream)
    with pytest.raises(IndexError, match="7"):
        stream.sync()
