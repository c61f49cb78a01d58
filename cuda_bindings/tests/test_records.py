"""The structs, arrays and exceptions of the modules that raise."""

import ctypes
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from cuda.bindings import cufile, nvjitlink, nvml, nvvm, utils


def test_records_share_memory_with_numpy():
    data = np.zeros(3, nvml.process_info_dtype)
    processes = nvml.ProcessInfo.from_data(data)
    processes.pid = [5, 6, 7]
    processes[1].used_gpu_memory = 2**40
    assert processes.ptr == data.ctypes.data and len(processes) == 3
    assert (data["pid"].tolist(), data["used_gpu_memory"].tolist()) == ([5, 6, 7], [0, 2**40, 0])
    assert (processes[-1].pid, processes[::2].pid.tolist()) == (7, [5, 7])
    with pytest.raises(IndexError):
        processes[3]


def test_records_refuse_what_does_not_fit():
    with pytest.raises(ValueError, match="dtype of ProcessInfo"):
        nvml.ProcessInfo.from_data(np.zeros(24, np.uint8))
    with pytest.raises(ValueError, match="has 24 bytes, but the buffer has 25"):
        nvml.ProcessInfo.from_buffer(bytearray(25))
    with pytest.raises(ValueError, match="address 0x0"):
        nvml.Memory.from_ptr(0)
    with pytest.raises(OverflowError):
        nvml.ProcessInfo(2).pid = -1
    with pytest.raises(ValueError, match="at most 31 bytes"):
        nvml.PciInfo().bus_id = "x" * 32


def test_a_read_only_view_stays_so():
    memory = ctypes.create_string_buffer(24)
    with pytest.raises(ValueError, match="read-only"):
        nvml.Memory.from_ptr(ctypes.addressof(memory), readonly=True, owner=memory).total = 1


def test_a_union_field_writes_through():
    descriptor = cufile.Descr()
    descriptor.handle.fd = 9
    assert ctypes.c_int.from_address(descriptor.ptr + 8).value == 9


@pytest.mark.workspace
def test_a_zeroed_struct_is_passed_with_its_version(in_child, tmp_path):
    source = (
        b"int nvmlDeviceSetNvlinkBwMode(unsigned *seen, unsigned *version) { *seen = *version; return 0; }"
    )
    link = ["-shared", "-Wl,-soname,libnvidia-ml.so.1", "-o", tmp_path / "libnvidia-ml.so.1"]
    subprocess.run(["cc", "-xc", "-", *link], input=source, check=True)

    @in_child(LD_LIBRARY_PATH=str(tmp_path))
    def _():
        import ctypes

        from cuda.bindings import nvml
        from cuda.pathfinder import load_nvidia_dynamic_lib

        assert not hasattr(
            ctypes.CDLL(load_nvidia_dynamic_lib("nvml").abs_path), "nvmlInit_v2"
        )  # The stand-in.
        seen = ctypes.c_uint()
        nvml.device_set_nvlink_bw_mode(
            ctypes.addressof(seen), nvml.NvlinkSetBwMode_v1.from_buffer(bytearray(12))
        )
        assert seen.value == 1 << 24 | 12


def test_a_request_pads_short_bytes_and_refuses_long_ones():
    from cuda.bindings._internal import requests

    name = "device_get_conf_compute_gpu_attestation_report"
    parts = {f".{name}": lambda report: None, "Report": nvml.ConfComputeGpuAttestationReport}
    parts[f".{name}"].__doc__ = ""
    request = {
        "passed": [],
        "takes": {"nonce": "nonce"},
        "classes": ["Report"],
        "grows": "",
        "returns": "nonce",
    }
    send = requests.function(SimpleNamespace(get=parts.get, module="nvml"), name, request)
    assert send(b"abc").tobytes() == b"abc" + bytes(29)
    with pytest.raises(ValueError, match="expected 32 items, got 33"):
        send(bytes(33))


def test_an_enum_member_may_have_a_docstring():
    from cuda.bindings._internal._fast_enum import FastEnum

    class Mode(FastEnum):
        OFF = 0
        ON = 1, "Running."

    assert (list(Mode), Mode(1).__doc__) == ([0, 1], "Running.")


def test_nvml_has_an_exception_for_each_status():
    assert nvml.check_status(0) == nvml.check_status_size(nvml.Return.ERROR_INSUFFICIENT_SIZE) == 0
    errors = [getattr(nvml, name) for name in nvml.__all__ if name.endswith("Error")]
    assert len({error for error in errors if issubclass(error, nvml.NvmlError)}) == len(nvml.Return)


def test_a_failure_carries_its_status_and_function():
    with pytest.raises(nvjitlink.nvJitLinkError, match=r"ERROR_UNRECOGNIZED_OPTION \(1\)") as caught:
        nvjitlink.create(2, ["-arch=sm_90", "-nonsense"])
    assert caught.value.__notes__ == ["raised by cuda.bindings.nvjitlink.create()"]
    assert pickle.loads(pickle.dumps(caught.value)).status == nvjitlink.Result.ERROR_UNRECOGNIZED_OPTION


@pytest.mark.parametrize("from_file", [False, True])
def test_the_linker_keeps_its_inputs_names_until_it_is_destroyed(from_file, tmp_path):
    code = (
        b".version 8.0\n.target sm_75\n.address_size 64\n.extern .func lost();\n.entry k() { call lost; }\n"
    )
    (path := tmp_path / "input.ptx").write_bytes(code)
    name, handle = bytes(bytearray(bytes(path))), nvjitlink.create(1, ["-arch=sm_90"])
    references = sys.getrefcount(name)
    if from_file:
        nvjitlink.add_file(handle, nvjitlink.InputType.PTX, name)
    else:
        nvjitlink.add_data(handle, nvjitlink.InputType.PTX, code, len(code), name)
    assert sys.getrefcount(name) == references + 1
    with pytest.raises(nvjitlink.nvJitLinkError):
        nvjitlink.complete(handle)
    nvjitlink.get_error_log(handle, log := bytearray(nvjitlink.get_error_log_size(handle)))
    assert name in log
    nvjitlink.destroy(handle)
    assert sys.getrefcount(name) == references


def test_a_buffer_too_small_for_the_output_is_refused():
    program = nvvm.create_program()
    nvvm.add_module_to_program(program, b"nonsense", 8, "a")
    with pytest.raises(nvvm.nvvmError):
        nvvm.compile_program(program, 0, [])
    with pytest.raises(
        ValueError, match=f"uses {nvvm.get_program_log_size(program)} bytes, but this has only 2"
    ):
        nvvm.get_program_log(program, bytearray(2))
    nvvm.destroy_program(program)


def test_the_names_that_numba_cuda_imports():
    from cuda.bindings._internal import _fast_enum
    from cuda.bindings._internal import nvjitlink as linker
    from cuda.bindings._internal import nvvm as compiler
    from cuda.bindings._internal.utils import NotSupportedError
    from cuda.bindings.runtime import cudaRoundMode

    assert linker._inspect_function_pointer("__nvJitLinkVersion") != 0
    assert compiler._inspect_function_pointer("__nvvmCreateProgram") != 0
    assert issubclass(NotSupportedError, RuntimeError) and issubclass(cudaRoundMode, _fast_enum.FastEnum)
    assert type(cudaRoundMode) is _fast_enum.FastEnumMetaclass


def test_ptx_versions():
    assert utils.get_ptx_ver("// .version 1.0\n/* .version 2.0 */ .version 8.8\n") == "8.8"
    assert utils.get_minimal_required_cuda_ver_from_ptx_ver("8.8") == 12090
    with pytest.raises(ValueError, match=r"No \.version"):
        utils.get_ptx_ver("// nothing")
    with pytest.raises(TypeError, match="Unknown type"):
        utils.get_cuda_native_handle(5)
