import ctypes
import weakref
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from cuda.core import Array, LaunchConfig, Program, TensorMapDescriptorOptions, launch
from cuda.core._arrays.reading import describe_array
from cuda.core.utils import StridedMemoryView, args_viewable_as_strided_memory

gpu, hardware = pytest.mark.gpu, pytest.mark.hardware
GRID = np.arange(24, dtype="i4").reshape(2, 3, 4)
LAYOUTS = {
    "c": lambda a: a,
    "f": np.asfortranarray,
    "permuted": lambda a: a.transpose(1, 0, 2),
    "stepped": lambda a: a[:, ::2, ::-1],
    "single": lambda a: a[:1, 1:2],
    "scalar": lambda a: a[1, 1, 1, ...],
    "empty": lambda a: a[:0],
}


@pytest.mark.parametrize(
    "make", [StridedMemoryView.from_any_interface, StridedMemoryView.from_array_interface]
)
@pytest.mark.parametrize("name", LAYOUTS)
def test_host_views_agree_with_numpy(make, name):
    array = LAYOUTS[name](GRID)
    view = make(array)
    assert (view.ptr, view.shape, view.size, view.dtype) == (array.ctypes.data, array.shape, array.size, "i4")
    assert (view.device_id, view.is_device_accessible, view.readonly) == (-1, False, False)
    layout = view._layout
    assert (layout.is_contiguous_c, layout.is_contiguous_f) == (
        array.flags.c_contiguous,
        array.flags.f_contiguous,
    )
    assert layout.is_contiguous_any == (name != "stepped")
    np.testing.assert_array_equal(np.from_dlpack(view), array)
    view.copy_to(make(copy := np.zeros(array.shape, "i4")))
    np.testing.assert_array_equal(copy, array)


def test_a_view_and_its_exports_keep_the_array_alive():
    array = np.arange(3)
    gone, exported = (
        weakref.ref(array),
        np.from_dlpack(StridedMemoryView.from_any_interface(array).view(dtype="u1")),
    )
    del array
    assert gone() is not None and exported.shape == (24,)
    del exported
    assert gone() is None


def test_records_dates_and_read_only_arrays():
    packed = np.zeros(3, [("key", "i4"), ("value", "f8")])
    assert StridedMemoryView.from_array_interface(packed).dtype == packed.dtype
    assert StridedMemoryView.from_array_interface(packed[1]).ptr == packed.ctypes.data + 12
    assert StridedMemoryView.from_array_interface(np.zeros(1, "M8[s]")).dtype == "M8[s]"
    with pytest.raises(ValueError, match="not multiples of 8"):
        StridedMemoryView.from_array_interface(packed["value"])
    frozen = StridedMemoryView.from_any_interface(np.broadcast_to(1, 3))
    assert frozen.readonly and describe_array(frozen)[2:6] == ((0,), "i8", -1, True)
    with pytest.raises(ValueError, match="read-only"):
        frozen.copy_from(frozen, None)
    with pytest.raises(BufferError, match="list has no __dlpack__ and no __cuda_array_interface__"):
        StridedMemoryView.from_any_interface([1])


def test_the_decorator_wraps_only_the_chosen_arguments():
    function = args_viewable_as_strided_memory((1,))(lambda first, second: (first, second.view(-1).shape))
    assert function("a", GRID) == ("a", GRID.shape)


def test_the_c_exchange_table():
    pointer, reference = ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p)
    unwrap = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    table = (pointer * 7).from_address(
        unwrap(StridedMemoryView.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
    )
    allocate = ctypes.CFUNCTYPE(ctypes.c_int, pointer, reference, pointer, pointer)(table[2])
    export = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, reference)(table[3])
    adopt = ctypes.PYFUNCTYPE(ctypes.c_int, pointer, ctypes.POINTER(ctypes.py_object))(table[4])
    describe = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, pointer)(table[5])

    view, managed, result, tensor = (
        StridedMemoryView.from_any_interface(GRID),
        pointer(),
        ctypes.py_object(),
        (pointer * 6)(),
    )
    assert export(view, managed) == adopt(managed, result) == 0
    np.testing.assert_array_equal(np.from_dlpack(result.value), GRID)
    assert describe(view, tensor) == 0 and tensor[0] == view.ptr
    assert allocate(tensor, managed, None, None) == adopt(managed, result) == 0
    assert (result.value.shape, result.value.dtype) == (GRID.shape, "i4") and result.value.ptr != view.ptr
    for entry, out in (export, managed), (describe, tensor):
        with pytest.raises(TypeError, match="StridedMemoryView, not a ndarray"):
            entry(GRID, out)


@gpu
@pytest.mark.parametrize("protocol", ["dlpack", "cuda_array_interface"])
def test_the_consumers_stream_waits_for_the_producers(device, run, ints, protocol):
    values, consumer = ints(7, 0, 0), device.create_stream()
    run("slow_copy", values[1], values[0])
    view = getattr(StridedMemoryView, f"from_{protocol}")(values[1:], consumer.handle)
    assert (view.ptr, view.shape, view.device_id) == (values.buffer.handle + 4, (2,), 0)
    view.copy_to(StridedMemoryView.from_any_interface(host := np.zeros(2, "i4")), consumer)
    assert host.tolist() == [7, 0]


@gpu
def test_any_interface_falls_back_for_records(stream):
    records = Array.empty(2, [("a", "i4"), ("b", "i2")], stream=stream)
    only_interface = SimpleNamespace(__cuda_array_interface__=records.__cuda_array_interface__)
    assert (
        StridedMemoryView.from_any_interface(records, -1).dtype
        == StridedMemoryView.from_any_interface(only_interface, -1).dtype
        == records.dtype
    )


@gpu
def test_a_view_of_a_buffer_is_checked_and_keeps_it(tracker, stream, run):
    buffer = tracker.allocate(16, stream=stream)
    with pytest.raises(ValueError, match="bytes 0 to 20"):
        StridedMemoryView.from_buffer(buffer, (3,), (2,), dtype="i4")
    with pytest.raises(ValueError, match="itemsize or dtype"):
        StridedMemoryView.from_buffer(buffer, (3,))
    with pytest.raises(ValueError, match="not contiguous"):
        run("add", StridedMemoryView.from_buffer(buffer, (2,), (2,), dtype="i4"), 1)
    view = StridedMemoryView.from_buffer(buffer, (2, 2), itemsize=4)
    buffer.close()
    assert tracker.live and (view.strides, view.dtype, view.view(dtype="i8").shape) == (None, None, (2, 1))
    del view
    assert not tracker.live


@gpu
@hardware
@pytest.mark.parametrize("dtype", ["u1", "i4", "c16"])
def test_copies_between_any_strides(stream, dtype):
    grid = GRID.astype(dtype)
    first, second = (Array.from_numpy(np.zeros((4, 6, 4), dtype), stream=stream) for _ in range(2))
    here, there = (
        StridedMemoryView.from_any_interface(first[::2, 3:]),
        StridedMemoryView.from_any_interface(second[2:, ::-2]),
    )
    here.copy_from(StridedMemoryView.from_any_interface(np.asfortranarray(grid)), stream)
    here.copy_to(there, stream)
    there.copy_to(StridedMemoryView.from_any_interface((host := np.zeros_like(grid))[::-1]), stream)
    np.testing.assert_array_equal(host[::-1], grid)
    np.testing.assert_array_equal(second.to_numpy()[2:, ::-2], grid)
    assert not second.to_numpy()[:2].any()


@gpu
@pytest.mark.parametrize(
    ("key", "box", "fields", "message"),
    [
        (np.s_[:, 1:], (2, 4), {}, "multiple of 16, not"),
        (np.s_[:, ::2], (2, 4), {}, "last axis must be contiguous"),
        (..., (4,), {}, "it has 2"),
        (..., (2, 257), {}, "from 1 to 256"),
        (..., (2, 3), {}, "rows must be"),
        (..., (2, 4), {"data_type": ml_dtypes.bfloat16}, "BFLOAT16 does not fit"),
        (..., (2, 4), {"swizzle": 9}, "swizzle is 9"),
    ],
)
def test_bad_tensor_maps(stream, key, box, fields, message):
    with pytest.raises(ValueError, match=message):
        StridedMemoryView.from_any_interface(Array.empty((8, 16), "f4", stream=stream)[key]).as_tensor_map(
            box, **fields
        )


LOAD_TILE = r"""
struct alignas(64) Map { char bytes[128]; };
extern "C" __global__ void load_tile(float* out, const __grid_constant__ Map map, int row, int column) {
    __shared__ alignas(128) float tile[8];
    __shared__ alignas(8) long long arrived;
    unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&arrived);
    asm volatile(
        "{ .reg .pred done; mbarrier.init.shared.b64 [%1], 1; fence.proxy.async;"
        "mbarrier.arrive.expect_tx.shared.b64 _, [%1], 32;"
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%2, {%3, %4}], [%1];"
        "again: mbarrier.try_wait.parity.shared.b64 done, [%1], 0; @!done bra again; }"
        :: "r"(to), "r"(barrier), "l"(&map), "r"(column), "r"(row) : "memory");
    for (int i = 0; i < 8; i++) out[i] = tile[i];
}
"""


@gpu
@hardware
def test_a_kernel_loads_a_tile_through_a_tensor_map(stream):
    kernel = Program(LOAD_TILE, "c++").compile("cubin").get_kernel("load_tile")
    image, out = np.arange(128, dtype="f4").reshape(8, 16), Array.empty((2, 4), "f4", stream=stream)
    view = StridedMemoryView.from_any_interface(Array.from_numpy(image, stream=stream))
    tensor_map = view.as_tensor_map(options=TensorMapDescriptorOptions(box_dim=(2, 4)))
    for sign in (1, -1):
        launch(stream, LaunchConfig(grid=1, block=1), kernel, out, tensor_map, 3, 8)
        np.testing.assert_array_equal(out.to_numpy(), sign * image[3:5, 8:12])
        tensor_map.replace_address(Array.from_numpy(-image, stream=stream))
