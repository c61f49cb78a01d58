"""How libraries and symbols are found, and what calls do with the GIL. The driver is a stand-in."""

import subprocess

import pytest


def test_import_loads_no_library_and_nothing_slow(in_child):
    @in_child()
    def _():
        import sys

        before = set(sys.modules)
        from cuda.bindings import cufile, driver, nvfatbin, nvjitlink, nvml, nvrtc, nvvm, runtime  # noqa: F401

        assert driver.cuInit and driver.CUlaunchConfig() and nvml.Return.SUCCESS == 0
        assert not {"numpy", "ctypes", "enum", "inspect", "cuda.pathfinder"} & (set(sys.modules) - before)
        with open("/proc/self/maps") as maps:
            assert not [line for line in maps if "/libcu" in line or "/libnv" in line]


def test_utils_comes_with_the_package(in_child):
    @in_child()
    def _():
        import cuda.bindings

        assert cuda.bindings.utils.get_ptx_ver(".version 9.0") == "9.0"


def test_a_missing_symbol_names_the_function_and_its_version(in_child, stand_in):
    @in_child(**stand_in)
    def _():
        import pytest

        from cuda.bindings import driver

        for _ in range(2):
            with pytest.raises(RuntimeError, match=r"cuGraphExecGetId.*libcuda.so.1.*CUDA 13\.1 or later"):
                driver.cuGraphExecGetId(0)
        assert driver.cuInit(Flags=0) == (driver.CUresult.CUDA_SUCCESS,)


def test_a_library_with_another_abi_raises(in_child, tmp_path):
    link = ["-shared", "-Wl,-soname,libnvJitLink.so.12", "-o", tmp_path / "old.so"]
    subprocess.run(["cc", "-xc", "-", *link], input=b"int __nvJitLinkCreate_12_0() { return 0; }", check=True)

    @in_child(OLD=str(tmp_path / "old.so"))
    def _():
        import ctypes
        import os

        import pytest

        from cuda.bindings import nvjitlink
        from cuda.bindings._internal.nvjitlink import _inspect_function_pointer

        ctypes.CDLL(os.environ["OLD"])
        assert _inspect_function_pointer("__nvJitLinkVersion") == 0
        with pytest.raises(RuntimeError, match=r'"nvJitLinkVersion" not found in .*old.so: it needs a newer'):
            nvjitlink.version()


def test_a_later_call_never_changes_an_earlier_result(in_child, stand_in):
    @in_child(**stand_in)
    def _():
        import ctypes

        from cuda.bindings import driver

        def echo(value):
            return driver.cuStreamGetCtx(value)

        results = [echo(i) for i in range(5)]
        handles = [echo(i)[1] for i in range(5)]
        hashes = [hash(echo(i)) for i in range(5)]
        assert [int(context) for _, context in results] == list(map(int, handles)) == list(range(5))
        assert hashes == [hash((0, i)) for i in range(5)]
        cell = ctypes.c_uint64(7)
        echo(1)[1].__init__(_ptr=ctypes.addressof(cell))
        assert [int(echo(i)[1]) for i in range(5)] == list(range(5)) and cell.value == 7


def test_a_launch_passes_each_form_of_argument(in_child, stand_in):
    @in_child(**stand_in)
    def _():
        import ctypes as c
        import struct

        from cuda.bindings import driver

        def launch(values, types):
            """The stand-in copies four bytes of each argument to the address given as the function."""
            seen = c.create_string_buffer(4 * len(values))
            head = (c.addressof(seen), len(values), 1, 1, 1, 1, 1, 0, None)
            assert driver.cuLaunchKernel(*head, (values, types), None) == (0,)
            return seen.raw

        values = (-5, 1.5, 2**40 + 6, driver.CUdeviceptr(7), driver.CUdeviceptr(8), 2**32 - 1)
        types = (c.c_int, c.c_float, c.c_void_p, None, c.c_void_p, c.c_uint)
        expected = struct.pack("if4I", -5, 1.5, 6, 7, 8, 2**32 - 1)
        # The first use of a type, lists, and many arguments each take the general route.
        assert launch(values, types) == launch(values, types) == launch(list(values), list(types)) == expected
        assert launch(values * 6, types * 6) == expected * 6
        assert launch((2, 2**63 + 1), (c.c_float, c.c_void_p)) == struct.pack("fI", 2, 1)
        assert launch((), ()) == b""


def test_a_grid_that_was_rounded_up_with_a_true_division_is_truncated(in_child, stand_in):
    @in_child(**stand_in)
    def _():
        import ctypes as c

        from cuda.bindings import driver

        seen = (c.c_int * 3)()  # The stand-in copies as many arguments here as the grid has blocks.
        head = (c.addressof(seen), (500 + 255) / 256, 1, 1, 1, 1, 1, 0, None)
        assert driver.cuLaunchKernel(*head, ((7, 8, 9), (c.c_int,) * 3), None) == (0,)
        assert list(seen) == [7, 8, 0]


def test_a_failure_gives_none_for_each_output(in_child, stand_in):
    @in_child(**stand_in)
    def _():
        from cuda.bindings import driver

        assert driver.cuDeviceGet(101) == (driver.CUresult.CUDA_ERROR_INVALID_DEVICE, None)
        status, _ = driver.cuDeviceGet(12345)  # A status that only a newer driver knows.
        assert isinstance(status, driver.CUresult) and (status, status.name) == (12345, "UNKNOWN_12345")


@pytest.mark.parametrize(("setting", "status"), [("", 0), ("0", 0), ("1", 600)])
def test_the_variable_chooses_the_per_thread_symbols(in_child, stand_in, setting, status):
    @in_child(**stand_in, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=setting, STATUS=str(status))
    def _():
        import os

        from cuda.bindings import driver

        assert driver.cuStreamQuery(0) == (int(os.environ["STATUS"]),)


def test_a_setting_that_is_no_number_is_refused(in_child, stand_in):
    @in_child(**stand_in, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM="yes")
    def _():
        import pytest

        from cuda.bindings import driver

        with pytest.raises(ValueError, match="PER_THREAD_DEFAULT_STREAM is 'yes'"):
            driver.cuStreamQuery(0)


@pytest.mark.parametrize(("version", "quiet", "warnings"), [(12090, "", 1), (12090, "1", 0), (13000, "", 0)])
def test_an_older_major_version_warns_once(in_child, stand_in, version, quiet, warnings):
    settings = {"STAND_IN_VERSION": str(version), "CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING": quiet}

    @in_child(**stand_in, **settings, WARNINGS=str(warnings))
    def _():
        import os
        import warnings

        from cuda.bindings import utils

        with warnings.catch_warnings(record=True, action="always") as caught:
            utils.warn_if_cuda_major_version_mismatch()
            utils.warn_if_cuda_major_version_mismatch()
        assert len(caught) == int(os.environ["WARNINGS"])
        assert all("version 13" in str(w.message) and "CUDA 12" in str(w.message) for w in caught)


def test_a_blocking_call_releases_the_gil(in_child, stand_in):
    @in_child(**stand_in)
    def _():
        from concurrent.futures import ThreadPoolExecutor

        from cuda.bindings import driver

        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(driver.cuCtxSynchronize)
            while driver.cuCtxSetFlags(0)[0] and not waiting.done():
                pass
            assert waiting.result() == (0,)


def test_threads_that_race_to_a_name_get_one_class(in_child):
    @in_child()
    def _():
        import sys
        from concurrent.futures import ThreadPoolExecutor

        from cuda.bindings import driver

        sys.setswitchinterval(1e-6)
        with ThreadPoolExecutor(4) as pool:
            seen = list(pool.map(lambda _: [getattr(driver, name) for name in driver.__all__], range(4)))
        assert all(first is other for row in seen for first, other in zip(seen[0], row, strict=True))
        assert type(driver.CUmemAccessDesc().location) is driver.CUmemLocation


def test_callbacks_are_given_as_ctypes_functions_handles_or_addresses(in_child, stand_in):
    @in_child(**stand_in)
    def _():
        import ctypes

        from cuda.bindings import driver

        seen = []
        function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(seen.append)
        address = ctypes.cast(function, ctypes.c_void_p).value
        for data, form in enumerate((function, driver.CUhostFn(_ptr=ctypes.addressof(function)), address), 1):
            assert driver.cuLaunchHostFunc(0, form, data) == (0,)
        assert seen == [1, 2, 3]


def test_returned_structs_own_their_bytes(in_child, stand_in):
    @in_child(**stand_in)
    def _():
        from cuda.bindings import driver

        assert driver.cuGraphGetEdges(3) == (0, [], [], [], 3)
        _, _, targets, edges, _ = driver.cuGraphGetEdges(3, 3)
        litter = [bytearray(b"\xff" * size) for size in range(200)]
        assert litter and [int(node) for node in targets] == [2, 3, 4]
        assert [edge.from_port for edge in edges] == [7, 8, 9]


def test_attributes_are_decoded_in_their_true_types(in_child, stand_in):
    @in_child(**stand_in)
    def _():
        from cuda.bindings import driver

        wide = 0x8000000100000002
        for name, expected in {
            "CONTEXT": driver.CUcontext(wide),
            "DEVICE_POINTER": driver.CUdeviceptr(wide),
            "HOST_POINTER": wide,
            "RANGE_SIZE": wide,
            "BUFFER_ID": wide,
            "MEMORY_TYPE": 2,
            "IS_MANAGED": True,
            "DEVICE_ORDINAL": -2,
        }.items():
            _, value = driver.cuPointerGetAttribute(
                driver.CUpointer_attribute[f"CU_POINTER_ATTRIBUTE_{name}"], 1
            )
            assert (type(value), value) == (type(expected), expected), name


def test_outputs_fill_any_writable_buffer(in_child, stand_in):
    @in_child(**stand_in)
    def _():
        import ctypes

        import pytest

        from cuda.bindings import driver

        source = ctypes.create_string_buffer(b"abcd")
        for target in (bytearray(4), (ctypes.c_char * 4)(), bytes(bytearray(4))):
            assert driver.cuMemcpyDtoH(target, ctypes.addressof(source), 4) == (0,)
            assert bytes(target) == b"abcd"
        with pytest.raises(ValueError, match="use a bytearray"):  # The interpreter shares this object.
            driver.cuMemcpyDtoH(b" ", ctypes.addressof(source), 1)
