"""Arguments are converted, or refused, before any library is loaded."""

import ctypes
import enum
import inspect
import pickle
import struct

import numpy as np
import pytest

from cuda.bindings import driver, runtime

LAUNCH = (0, 1, 1, 1, 1, 1, 1, 0, 0)


class Colour(enum.IntEnum):
    BLUE = -3


class Pair(ctypes.Structure):
    _fields_ = [("a", ctypes.c_int), ("b", ctypes.c_double)]


@pytest.mark.parametrize(
    ("value", "ctype", "expected"),
    [
        (-2, ctypes.c_byte, b"\xfe"),
        (2**16 - 1, ctypes.c_ushort, b"\xff\xff"),
        (2**63, ctypes.c_size_t, struct.pack("Q", 2**63)),
        (np.int16(-4), ctypes.c_longlong, struct.pack("q", -4)),
        (True, ctypes.c_bool, b"\1"),
        (b"x", ctypes.c_char, b"x"),
        (1.5, ctypes.c_float, struct.pack("f", 1.5)),
        (2, ctypes.c_double, struct.pack("d", 2)),
        (ctypes.c_int(9), ctypes.c_int, struct.pack("i", 9)),
        (2**40, ctypes.c_void_p, struct.pack("Q", 2**40)),
        (None, ctypes.c_void_p, bytes(8)),
        (driver.CUdeviceptr(2**40), None, struct.pack("Q", 2**40)),
        (driver.CUdeviceptr(2**40), ctypes.c_void_p, struct.pack("Q", 2**40)),
        (runtime.dim3(x=5), None, struct.pack("3I", 5, 1, 1)),
        (Pair(1, 2.5), None, struct.pack("id", 1, 2.5)),
        (np.float16(1), None, b"\0\x3c"),
        (Colour.BLUE, None, struct.pack("i", -3)),
    ],
)
def test_kernel_arguments_are_packed_as_c_would(value, ctype, expected):
    params = driver.CUDA_KERNEL_NODE_PARAMS(kernelParams=((7, value), (ctypes.c_int, ctype)))
    first, second = (ctypes.c_void_p * 2).from_address(params.kernelParams)
    assert ctypes.string_at(first, 4) == struct.pack("i", 7)
    assert ctypes.string_at(second, len(expected)) == expected


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (((1, 2), (ctypes.c_int,)), TypeError, "2 values but 1 types"),
        (((256,), (ctypes.c_ubyte,)), OverflowError, "kernel argument 0: 256 is outside the range 0 to 255"),
        (((1.5,), (ctypes.c_int,)), TypeError, "expected an integer, got float"),
        (((1e300,), (ctypes.c_float,)), OverflowError, "32-bit float"),
        (((1,), (None,)), TypeError, "give its ctypes type"),
        (((1,), (int,)), TypeError, "expected a ctypes"),
        (((np.zeros(4),), (ctypes.c_void_p,)), TypeError, "kernel argument 0"),
        ((1, 2, 3), TypeError, r"the pair \(values, types\)"),
    ],
)
def test_bad_kernel_arguments_are_refused(arguments, error, message):
    for _ in range(2):  # The second time, the types are known and the shortcut is tried.
        with pytest.raises(error, match=message):
            driver.cuLaunchKernel(*LAUNCH, arguments, 0)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("cuInit", (), TypeError, "is missing 'Flags'"),
        ("cuInit", (0, 0), TypeError, "takes 1 arguments, got 2"),
        ("cuInit", (-1,), OverflowError, r"cuInit\(\) argument 'Flags': -1 is outside"),
        ("cuInit", (0.0,), TypeError, "expected an integer, got float"),
        ("cuDeviceGet", (2**31,), OverflowError, "outside the range"),
        ("cuMemAlloc", (2**64,), OverflowError, "outside the range"),
        ("cuMemAlloc", (None,), TypeError, "got NoneType"),
        ("cuStreamQuery", (driver.CUevent(1),), TypeError, "expected CUstream, got CUevent"),
        ("cuMemPoolCreate", (driver.CUmemLocation(),), TypeError, "expected CUmemPoolProps"),
        ("cuMemcpyDtoH", (bytearray(4), 0, 8), ValueError, "uses 8 bytes, but this has only 4"),
        ("cuMemcpyDtoH", (memoryview(b"12345678"), 0, 8), ValueError, "read-only"),
        ("cuMemcpyHtoD", (0, np.zeros(8)[::2], 8), ValueError, "contiguous"),
        ("cuGraphAddEmptyNode", (0, [1], 2), ValueError, "uses 2 items, but this has only 1"),
        ("cuGraphAddEmptyNode", (0, ["a"], 1), TypeError, "item 0"),
        ("cuDeviceGetName", (-1, 0), ValueError, "negative"),
        ("cuPointerGetAttribute", (999, 0), ValueError, "999 is not a CUpointer_attribute"),
        ("cuModuleGetFunction", (0, None), TypeError, "expected bytes or str"),
    ],
)
def test_a_bad_argument_raises(name, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(driver, name)(*arguments)


def test_keywords_are_checked():
    with pytest.raises(TypeError, match="has no argument 'flags'"):
        driver.cuInit(flags=0)
    with pytest.raises(TypeError, match="two values"):
        driver.cuInit(0, Flags=0)


@pytest.mark.parametrize("module", [driver, runtime])
def test_no_function_accepts_an_arbitrary_object(module):
    accepted = []
    for name in module.__all__:
        function = getattr(module, name)
        if inspect.isbuiltin(function) and (count := len(inspect.signature(function).parameters)):
            try:
                accepted.append((name, function(*[object()] * count)))
            except TypeError as error:
                assert f"{name}() argument" in str(error)
    assert accepted == []


def test_functions_can_be_inspected_and_pickled():
    assert driver.cuMemAlloc.__name__ == "cuMemAlloc"
    assert str(inspect.signature(driver.cuDeviceGetAttribute)) == "(attrib, dev)"
    assert pickle.loads(pickle.dumps(driver.cuMemAlloc)) is driver.cuMemAlloc
