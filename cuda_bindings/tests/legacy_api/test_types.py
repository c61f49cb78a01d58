"""Handles, enums and structs. None of this needs a driver."""

import ctypes
import gc
import pickle
import weakref

import numpy as np
import pytest

from cuda.bindings import driver, runtime, utils


def test_a_handle_is_real_storage():
    pointer = driver.CUdeviceptr()
    ctypes.c_uint64.from_address(pointer.getPtr()).value = 2**63 + 5
    assert int(pointer) == utils.get_cuda_native_handle(pointer) == 2**63 + 5
    assert int(driver.CUdeviceptr(_ptr=pointer.getPtr())) == 2**63 + 5


def test_handles_compare_hash_and_pickle_by_value():
    stream = driver.CUstream(7)
    assert stream == driver.CUstream(7) == runtime.cudaStream_t(7) == pickle.loads(pickle.dumps(stream))
    assert stream != driver.CUstream(8) and stream != driver.CUevent(7)
    assert len({stream, driver.CUstream(7)}) == 1
    assert (repr(stream), stream.__cuda_stream__()) == ("<CUstream 0x7>", (0, 7))
    assert isinstance(runtime.cudaStream_t(7), driver.CUstream)


def test_enums_behave_as_int_enums():
    result = driver.CUresult
    member = result.CUDA_ERROR_OUT_OF_MEMORY
    assert result(2) is result["CUDA_ERROR_OUT_OF_MEMORY"] is pickle.loads(pickle.dumps(member)) is member
    assert (member.name, member.value, member + 1) == ("CUDA_ERROR_OUT_OF_MEMORY", 2, 3)
    assert list(result)[:3] == [0, 1, 2] and not isinstance(member, runtime.cudaError_t)
    with pytest.raises(ValueError, match="-5 is not a valid CUresult"):
        result(-5)


def test_nested_fields_write_through_and_outlive_their_parent():
    properties = driver.CUmemPoolProps()
    location = properties.location
    location.id = 3
    assert properties.location.id == 3
    assert ctypes.c_int.from_address(properties.getPtr() + 12).value == 3
    del properties
    gc.collect()
    others = [driver.CUmemPoolProps() for _ in range(100)]
    assert location.id == 3 and all(other.location.id == 0 for other in others)


def test_assigning_a_struct_copies_it():
    location, access = driver.CUmemLocation(id=1), driver.CUmemAccessDesc()
    access.location = location
    location.id = 2
    assert access.location.id == 1


def test_union_members_share_their_bytes():
    value = driver.CUlaunchAttributeValue()
    value.clusterDim.x = 4
    assert (value.priority, value.cooperative) == (4, 4)


def test_arrays_have_their_declared_length():
    texture = driver.CUDA_TEXTURE_DESC(borderColor=[0.5, 1, 2, 3])
    assert texture.borderColor == [0.5, 1.0, 2.0, 3.0]
    with pytest.raises(ValueError, match="borderColor: expected 4 items, got 5"):
        texture.borderColor = [0.0] * 5


def test_a_struct_owns_the_items_of_its_pointer_fields():
    config = driver.CUlaunchConfig(attrs=[driver.CUlaunchAttribute(id=i) for i in (2, 8)], numAttrs=2)
    earlier = config.attrs
    config.attrs = []
    gc.collect()
    assert ([int(attribute.id) for attribute in earlier], config.attrs) == ([2, 8], [])


def test_assigning_an_array_copies_even_its_own_items():
    planes = runtime.cudaEglFrame().frame
    first = planes.pPitch[0]
    first.pitch = 64
    assert planes.pPitch[0].pitch == 64
    planes.pPitch = [first] * 3
    first.pitch = 128
    assert (first.pitch, [plane.pitch for plane in planes.pPitch]) == (128, [64] * 3)


@pytest.mark.parametrize("cls", [driver.CUDA_CONDITIONAL_NODE_PARAMS, runtime.cudaConditionalNodeParams])
def test_an_output_that_cuda_has_not_set_reads_as_null_handles(cls):
    parameters = cls(size=3)
    before = bytes(parameters)
    assert [int(graph) for graph in parameters.phGraph_out] == [0, 0, 0]
    assert bytes(parameters) == before and cls().phGraph_out == []


def test_a_view_leaves_no_pointer_to_the_items_that_die_with_it():
    config = driver.CUlaunchConfig(numAttrs=1)
    before, view = bytes(config), driver.CUlaunchConfig(_ptr=config.getPtr())
    view.attrs = [driver.CUlaunchAttribute(id=2)]
    assert config.attrs[0].id == 2
    del view
    assert bytes(config) == before

    view = driver.CUlaunchConfig(_ptr=config.getPtr())
    view.attrs, config.attrs = [driver.CUlaunchAttribute(id=2)], [driver.CUlaunchAttribute(id=8)]
    del view
    assert config.attrs[0].id == 8


def test_bytes_may_fill_a_text_field():
    properties = runtime.cudaDeviceProp(name=b"x" * 256)
    assert properties.name == b"x" * 256
    with pytest.raises(ValueError, match="at most 256 bytes fit, got 257"):
        properties.name = b"x" * 257


def test_a_struct_keeps_a_buffer_alive_while_it_points_to_it():
    copy, data = driver.CUDA_MEMCPY2D(), np.zeros(8)
    copy.srcHost, address, alive = data, data.ctypes.data, weakref.ref(data)
    del data
    assert copy.srcHost == address and alive() is not None
    copy.srcHost = 0
    assert alive() is None


def test_a_dim3_starts_as_ones_but_never_inside_a_union():
    grid = runtime.cudaKernelNodeParams().gridDim
    assert (grid.x, grid.y, grid.z) == (1, 1, 1)
    assert not any(bytes(runtime.cudaGraphNodeParams()))


def test_the_make_functions_return_no_status():
    extent = runtime.make_cudaExtent(2**40, 2, 3)
    assert (extent.width, extent.height, extent.depth) == (2**40, 2, 3)
    status, channel = runtime.cudaCreateChannelDesc(8, 0, 0, 0, 1)
    assert (status, channel.x) == (0, 8)


def test_over_aligned_structs_are_aligned():
    maps = [driver.CUtensorMap() for _ in range(20)]
    assert {tensor_map.getPtr() % 64 for tensor_map in maps} == {0}


@pytest.mark.parametrize(
    ("field", "value", "error"),
    [
        ("gridDimX", -1, OverflowError),
        ("gridDimX", 2**32, OverflowError),
        ("gridDimX", 1.5, TypeError),
        ("gridDimX", "1", TypeError),
        ("hStream", driver.CUevent(1), TypeError),
        ("hStream", 2**64, OverflowError),
        ("attrs", [driver.CUmemLocation()], TypeError),
    ],
)
def test_a_bad_value_names_its_field_and_changes_nothing(field, value, error):
    config = driver.CUlaunchConfig()
    with pytest.raises(error, match=f"CUlaunchConfig.{field}"):
        setattr(config, field, value)
    assert not any(bytes(config))


def test_a_misspelled_field_is_refused():
    with pytest.raises(AttributeError):
        driver.CUlaunchConfig().gridDimx = 1
    with pytest.raises(TypeError, match="no field 'gridDimx'"):
        driver.CUlaunchConfig(gridDimx=1)


@pytest.mark.parametrize("module", [driver, runtime])
def test_every_struct_can_be_made_and_shown(module):
    classes = [getattr(module, name) for name in module.__all__]
    structs = [cls for cls in classes if isinstance(cls, type) and hasattr(cls, "_fields")]
    assert len(structs) > 80
    for cls in structs:
        assert len(bytes(cls())) == module.sizeof(cls)
        assert all(f"{name} :" in repr(cls()) for name in cls._fields)


@pytest.mark.parametrize("name", ["CUtensorMap", "CUtensorMap_st", "CUstream"])
def test_c_code_sees_a_classs_full_name(name):
    tp_name = ctypes.c_char_p.from_address(id(getattr(driver, name)) + 3 * ctypes.sizeof(ctypes.c_void_p))
    assert (tp_name.value.decode(), getattr(driver, name).__name__) == (f"cuda.bindings.driver.{name}", name)


def test_whole_floats_and_void_pointers_are_taken():
    assert driver.CUlaunchConfig(gridDimX=8 / 2).gridDimX == 4
    assert int(driver.CUDA_MEMCPY2D(srcDevice=2**47 + 8 / 2).srcDevice) == 2**47 + 4
    for kind, value in ((driver.CUdeviceptr, 4.5), (driver.CUstream, 4.0)):
        with pytest.raises(TypeError, match="got float"):
            kind(value)
    assert [int(driver.CUstream(ctypes.c_void_p(value))) for value in (7, None)] == [7, 0]


@pytest.mark.parametrize(
    ("value", "expected"),
    [(" ", "default"), ("0", False), ("Off", False), ("-0x0", False), ("10", True), ("y", True)],
)
def test_a_setting_as_a_truth_value(monkeypatch, value, expected):
    monkeypatch.setenv("KEEL_SETTING", value)
    assert utils.envvar_bool("KEEL_SETTING", "default") == expected
