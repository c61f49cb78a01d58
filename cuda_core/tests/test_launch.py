import ctypes
import enum
import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from keel_testing.core import ON_DOUBLE

from cuda.core import Array, CUDAError, Kernel, LaunchConfig, launch
from cuda.core._driver.handle import current_context

gpu = pytest.mark.gpu
ONE = LaunchConfig(grid=1, block=1)
PAIR = np.dtype([("first", "i4"), ("second", "f8")], align=True)


class Pair(ctypes.Structure):
    _fields_ = [("first", ctypes.c_int), ("second", ctypes.c_double)]


class Colour(enum.IntEnum):
    BLUE = 3


def test_config_pads_to_three_extents():
    config = LaunchConfig(grid=(2, np.int64(3)), block=4, cluster=2)
    assert (config.grid, config.block, config.cluster, config.shmem_size) == (
        (2, 3, 1),
        (4, 1, 1),
        (2, 1, 1),
        0,
    )
    assert repr(config) == "LaunchConfig(grid=(2, 3, 1), cluster=(2, 1, 1), block=(4, 1, 1))"
    assert pickle.loads(pickle.dumps(config)) == config != ONE


@pytest.mark.parametrize("grid", [None, 0, -1, 2**32, 1.5, (), (1, 2, 3, 4), (1, 0), "1"])
def test_config_refuses_a_bad_grid(grid):
    with pytest.raises(ValueError, match="grid must be"):
        LaunchConfig(grid=grid, block=1)


def test_blocks_of_a_cluster_grid_cannot_wrap():
    with pytest.raises(ValueError, match="grid times cluster"):
        LaunchConfig(grid=2**31, cluster=2, block=1)


@gpu
def test_saxpy_with_arrays_buffers_and_addresses(stream, kernel):
    x = Array.from_numpy(np.arange(1000, dtype="f4"), stream=stream)
    y = Array.from_numpy(np.ones(1000, "f4"), stream=stream)
    for pointers in ((x, y), (x.buffer, y.buffer), (x.buffer.handle, y.buffer.handle)):
        launch(stream, LaunchConfig(grid=4, block=256), kernel("saxpy"), 2.0, *pointers, 1000)
    np.testing.assert_array_equal(y.to_numpy(), 6 * np.arange(1000) + 1)


@gpu
@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_only_another_librarys_stream_is_deprecated(stream, kernel):
    class Foreign:
        __cuda_stream__ = stream.__cuda_stream__

    y = Array.from_numpy(np.ones(1, "f4"), stream=stream)
    arguments = ONE, kernel("saxpy"), 1.0, y, y, 1
    with pytest.warns(DeprecationWarning, match="create_stream") as warned:
        launch(Foreign(), *arguments)
    assert warned[0].filename == __file__
    launch(stream.handle, *arguments)
    builder = stream.create_graph_builder().begin_building()
    launch(builder, *arguments)
    builder.end_building().complete().launch(stream)
    assert y.to_numpy().tolist() == [8]


@gpu
@pytest.mark.parametrize(
    "args",
    [
        (-1, -2, 3, -(2**40), 2**32 - 1, 0.5, 0.1, True),
        (np.int8(-1), np.int16(-2), np.int32(3), np.int64(-(2**40)),
         np.uint32(2**32 - 1), np.float32(0.5), np.float64(0.1), np.True_),
        (np.int64(-1), np.int8(-2), Colour.BLUE, -(2**40), np.uint64(2**32 - 1), np.float64(0.5), 0.1, 1),
        (ctypes.c_int8(-1), ctypes.c_int64(-2), ctypes.c_int8(3), ctypes.c_int64(-(2**40)),
         ctypes.c_uint32(2**32 - 1), ctypes.c_double(0.5), ctypes.c_double(0.1), ctypes.c_bool(True)),
    ],
    ids=["python", "numpy", "other sizes", "ctypes"],
)  # fmt: skip
def test_scalars_take_the_size_of_their_parameter(run, stream, args):
    out = Array.empty(8, "f8", stream=stream)
    run("scalars", out, *args)
    assert out.to_numpy().tolist() == [-1, -2, 3, -(2**40), 2**32 - 1, 0.5, 0.1, 1]


@gpu
@pytest.mark.parametrize(
    ("wide", "narrow", "expected"),
    [
        (2**64 - 1, np.float16(1), [2**64 - 1, 0x3C00]),
        (None, ml_dtypes.bfloat16(1), [0, 0x3F80]),
        (np.int32(-1), 65535, [2**64 - 1, 65535]),
        (1 + 2j, b"\1\2", [0x40000000_3F800000, 0x0201]),
        (np.float32(2), -1, [0x40000000_00000000, 65535]),
    ],
)
def test_bit_patterns(run, stream, wide, narrow, expected):
    out = Array.empty(2, "u8", stream=stream)
    run("store_bits", out, wide, narrow)
    assert out.to_numpy().tolist() == expected


@gpu
@pytest.mark.parametrize("pair", [Pair(1, 2.5), np.array((1, 2.5), PAIR), np.array([(1, 2.5)], PAIR)[0]])
def test_structs_are_passed_by_value(run, stream, pair):
    out = Array.empty(3, "f8", stream=stream)
    run("structs", out, pair, (ctypes.c_int * 1000)(*range(1000)))
    assert out.to_numpy().tolist() == [1, 2.5, 999]


@gpu
@pytest.mark.parametrize(
    ("name", "args", "error", "message"),
    [
        ("add", (0,), TypeError, "add takes 2 arguments, but 1 were given"),
        ("nothing", (0,), TypeError, "takes 0 arguments"),
        ("add", (0, 2**32), OverflowError, "Argument 1 of kernel add: 4294967296 does not fit .* 4 bytes"),
        ("add", (0, -(2**31) - 1), OverflowError, "does not fit"),
        ("add", (2**64, 0), OverflowError, "Argument 0"),
        ("add", (0, np.int64(2**40)), OverflowError, "does not fit"),
        ("saxpy", (1e39, 0, 0, 0), OverflowError, "does not fit a float"),
        ("store_bits", (0, 0, 1.0), TypeError, "float16"),
        ("structs", (0, ctypes.c_double(1), bytes(4000)), TypeError, "Argument 1 .* 16 bytes"),
        ("structs", (0, Pair(), bytes(3996)), TypeError, "3996 bytes was given for a parameter of 4000"),
        ("add", (np.zeros(4, "i4"), 0), TypeError, "Argument 0 .* host memory"),
        ("add", ("text", 0), TypeError, "str is not a number"),
        ("add", ([1], 0), TypeError, "list is not a number"),
        ("add", (0, None), TypeError, "pointer, but the parameter has 4 bytes"),
    ],
)
def test_bad_arguments_are_refused_before_the_launch(run, name, args, error, message):
    with pytest.raises(error, match=message):
        run(name, *args)


@gpu
def test_strided_and_broadcast_arrays_are_refused(run, stream):
    values = Array.empty(8, "i4", stream=stream)
    for view in (values[::2], values[::-1], Array(values.buffer, 4, "i4", strides=(0,))):
        with pytest.raises(ValueError, match=r"Argument 0 .* not contiguous"):
            run("add", view, 1)


@gpu
def test_a_contiguous_slice_passes_its_own_address(run, stream):
    values = Array.from_numpy(np.zeros(6, "i4"), stream=stream)
    run("add", values[2:4], 7, block=2)
    assert values.to_numpy().tolist() == [0, 0, 7, 7, 0, 0]


@gpu
def test_a_closed_buffer_is_refused(run, device, stream):
    buffer = device.allocate(4, stream=stream)
    buffer.close()
    with pytest.raises(ValueError, match="closed"):
        run("add", buffer, 1)


@gpu
@pytest.mark.parametrize("bad", [None, 0, object()])
def test_the_stream_must_be_a_stream(kernel, bad):
    with pytest.raises(TypeError, match="Expected a Stream"):
        launch(bad, ONE, kernel("nothing"))


@gpu
@pytest.mark.parametrize(
    ("options", "blocks"),
    [
        ({}, [2, 3, 1]),
        ({"cluster": 2}, [4, 3, 1]),
        ({"cluster": (2, 2), "cluster_scheduling_policy_preference": "SPREAD"}, [4, 6, 1]),
        ({"is_cooperative": True}, [2, 3, 1]),
        ({"priority": -1, "programmatic_stream_serialization": True}, [2, 3, 1]),
    ],
    ids=str,
)
def test_the_grid_counts_clusters_when_there_are_any(stream, kernel, options, blocks):
    out = Array.empty(6, "i4", stream=stream)
    launch(stream, LaunchConfig(grid=(2, 3), block=(4, 2, 2), **options), kernel("store_shape"), out)
    assert out.to_numpy().tolist() == [*blocks, 4, 2, 2]


@gpu
def test_a_refused_launch_names_the_limit(stream, kernel):
    with pytest.raises(CUDAError, match="2048 threads exceeds the kernel's limit of 1024"):
        launch(stream, LaunchConfig(grid=1, block=(1024, 2)), kernel("nothing"))
    with pytest.raises(ValueError, match="cooperative grid size"):
        launch(stream, LaunchConfig(grid=100_000, block=1024, is_cooperative=True), kernel("nothing"))
    with pytest.raises(ValueError, match="priority=-1000 is out of range"):
        LaunchConfig(grid=1, block=1, priority=-1000)


@gpu
def test_opting_in_to_more_shared_memory(stream, compile_kernels):
    nothing, config = (
        compile_kernels().get_kernel("nothing"),
        LaunchConfig(grid=1, block=1, shmem_size=60_000),
    )
    with pytest.raises(CUDAError, match="max_dynamic_shared_size_bytes can be raised"):
        launch(stream, config, nothing)
    nothing.attributes.max_dynamic_shared_size_bytes = 60_000
    launch(stream, config, nothing)
    stream.sync()
    assert nothing.attributes[0].max_dynamic_shared_size_bytes == 60_000


@gpu
def test_kernel_facts(device, kernel):
    saxpy = kernel("saxpy")
    assert saxpy.arguments_info == [(0, 4), (8, 8), (16, 8), (24, 4)]
    assert saxpy.attributes.num_regs > 0
    assert saxpy.attributes.binary_version == int(device.arch)
    assert saxpy.occupancy.max_active_blocks_per_multiprocessor(256, 0) >= 4
    assert str(saxpy) == "<Kernel saxpy>"
    with pytest.raises(AttributeError):
        saxpy.attributes.num_regs = 1
    with pytest.raises(CUDAError, match="looking for kernel 'absent'"):
        kernel("absent")


def test_a_kernels_owner_must_be_object_code():
    with pytest.raises(TypeError, match="ObjectCode or None, got str"):
        Kernel.from_handle(8, "saxpy.cubin")


@gpu
def test_kernel_handles_and_occupancy_through_the_bindings(stream, kernel, cubin):
    saxpy = kernel("saxpy")
    assert Kernel.from_handle(int(saxpy.handle), cubin) == saxpy
    assert saxpy.occupancy.max_potential_block_size(0, 128).max_block_size == 128
    assert saxpy.occupancy.available_dynamic_shared_memory_per_block(1, 128) > 0
    clusters = LaunchConfig(grid=8, cluster=2, block=128)
    assert saxpy.occupancy.max_active_clusters(clusters, stream=stream) > 0
    assert saxpy.occupancy.max_potential_cluster_size(clusters, stream=stream) >= 8


@gpu
def test_a_thread_with_no_context_can_use_a_stream(stream, compile_kernels, ints):
    values, code = ints(1), compile_kernels()

    def on_new_thread():
        assert code.get_kernel("saxpy").num_arguments == 4
        launch(stream, LaunchConfig(grid=1, block=1), code.get_kernel("add"), values, 2)
        if not ON_DOUBLE:
            occupancy = code.get_kernel("saxpy").occupancy
            assert occupancy.max_potential_block_size(0, 64).max_block_size == 64
            assert occupancy.available_dynamic_shared_memory_per_block(1, 64) > 0
        stream.sync()
        assert current_context() is None
        return values.item()

    assert ThreadPoolExecutor(1).submit(on_new_thread).result() == 3
