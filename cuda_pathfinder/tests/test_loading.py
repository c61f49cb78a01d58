"""Loading: tiny libraries in made-up environments, and then the real wheels."""

import ctypes
import os

import pytest

from cuda import pathfinder

CU13 = "site/nvidia/cu13/lib"


def test_the_environment_wins_over_the_system(machine):
    wheel = machine.library(f"{CU13}/libnvrtc.so.13")
    machine.environ["LD_LIBRARY_PATH"] = os.path.dirname(machine.library("system/libnvrtc.so.12"))
    first, again = machine.load("nvrtc", "nvrtc")
    assert (first["abs_path"], first["found_via"], first) == (wheel, "site-packages", again)
    assert first["was_already_loaded_from_elsewhere"] is False


def test_the_systems_loader_comes_before_cuda_path(machine):
    system = machine.library("system/libnvshmem_host.so.3")
    toolkit = machine.library("toolkit/lib64/libnvshmem_host.so.3")
    machine.environ["CUDA_PATH"] = str(machine.root / "toolkit")
    assert machine.load("nvshmem_host")[0]["abs_path"] == toolkit
    machine.environ["LD_LIBRARY_PATH"] = os.path.dirname(system)
    (found,) = machine.load("nvshmem_host")
    assert (found["abs_path"], found["found_via"]) == (system, "system-search")


def test_a_loaded_copy_wins_and_sets_the_major_version(machine):
    loaded, linker = machine.library("app/libnvrtc.so.12"), "site/nvidia/nvjitlink/lib/libnvJitLink.so.12"
    for path in (f"{CU13}/libnvrtc.so.13", f"{CU13}/libnvJitLink.so.13", linker):
        machine.library(path)
    nvrtc, nvjitlink = machine.load("nvrtc", "nvJitLink", first=f"ctypes.CDLL({loaded!r})")
    assert (nvrtc["abs_path"], nvrtc["was_already_loaded_from_elsewhere"]) == (loaded, True)
    assert nvjitlink["abs_path"].endswith(linker)


def test_a_32_bit_python_is_told_why_nothing_loads(machine):
    machine.library(f"{CU13}/libnvrtc.so.13")
    (error,) = machine.load("nvrtc", first="import struct; struct.calcsize = lambda code: 4")
    assert "this Python is 32-bit" in error


def test_a_tool_is_looked_up_once_until_the_cache_is_cleared(machine):
    os.chmod(tool := machine.write("site/nvidia/cu13/bin/nvdisasm"), 0o755)
    child = machine.python(
        "-c",
        "import os; from cuda.pathfinder import find_nvidia_binary_utility as find\n"
        "first = find('nvdisasm'); os.remove(first); print(first, find('nvdisasm') is first)\n"
        "find.cache_clear(); print(find('nvdisasm') == first)",
    )
    assert child.stdout.split() == [tool, "True", "False"], child.stderr


def test_dependencies_load_first(machine):
    light = machine.library(f"{CU13}/libcublasLt.so.13")
    blas = machine.library(f"{CU13}/libcublas.so.13", links=[light])  # With no RPATH.
    cublas, cublas_lt = machine.load("cublas", "cublasLt")
    assert (cublas["abs_path"], cublas_lt["abs_path"], cublas_lt["found_via"]) == (
        blas,
        light,
        "site-packages",
    )


@pytest.mark.parametrize(("folder", "version"), [(CU13, "13.0"), ("site/nvidia/cuda_nvrtc/lib", "12.9")])
@pytest.mark.parametrize("loaded_already", [False, True])
def test_nvrtc_can_open_its_builtins_by_bare_name(machine, folder, version, loaded_already):
    nvrtc = machine.library(f"{folder}/libnvrtc.so.{version[:2]}")
    builtins = os.path.basename(machine.library(f"{folder}/libnvrtc-builtins.so.{version}"))
    first = f"ctypes.CDLL({nvrtc!r}); " * loaded_already
    first += f"load_nvidia_dynamic_lib('nvrtc'); ctypes.CDLL({builtins!r})"
    assert machine.load("nvrtc", first=first)[0]["abs_path"] == nvrtc


def test_a_missing_dependency_is_named(machine):
    needed = machine.library("elsewhere/libcutensor.so.2")
    machine.library("site/cutensor/lib/libcutensorMg.so.2", links=[needed])
    (error,) = machine.load("cutensorMg")
    assert "but cannot load it" in error and "pip install cutensor-cu13" in error


def test_wheels_of_two_majors_do_not_mix(machine):
    machine.library(f"{CU13}/libnvrtc.so.13")
    machine.library("site/nvidia/nvjitlink/lib/libnvJitLink.so.12")
    _, error = machine.load("nvrtc", "nvJitLink")
    assert "only for CUDA 12" in error and "already uses CUDA 13" in error and "nvidia-nvjitlink" in error


def test_a_damaged_file_is_an_error_and_not_passed_over(machine):
    damaged = machine.write(f"{CU13}/libnvrtc.so.13", "not a library")
    machine.environ["LD_LIBRARY_PATH"] = os.path.dirname(machine.library("system/libnvrtc.so.13"))
    assert machine.load("nvrtc")[0].startswith(f"found {damaged}, but cannot load it")


def test_a_look_up_needs_only_the_quick_parts_of_the_standard_library(machine):
    machine.library(f"{CU13}/libnvrtc.so.13")
    code = "import sys, cuda.pathfinder as p; p.load_nvidia_dynamic_lib('nvrtc'); print(*sys.modules)"
    modules = set(machine.python("-c", code).stdout.split())
    assert "ctypes" in modules and not modules & {"re", "typing", "dataclasses", "pathlib", "subprocess"}


def test_unknown_names_list_the_known_ones():
    with pytest.raises(pathfinder.DynamicLibUnknownError, match=r"unknown library 'nvjitlink'.*nvJitLink"):
        pathfinder.load_nvidia_dynamic_lib("nvjitlink")
    for kind in ("nvidia_header_directory", "static_lib", "bitcode_lib", "nvidia_binary_utility"):
        with pytest.raises(ValueError, match="'nothing'; known on this platform"):
            getattr(pathfinder, f"find_{kind}")("nothing")


@pytest.mark.workspace
@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("cudart", "cudaMalloc"),
        ("nvrtc", "nvrtcVersion"),
        ("nvJitLink", "nvJitLinkVersion"),
        ("nvfatbin", "nvFatbinVersion"),
        ("nvvm", "nvvmVersion"),
        ("cufile", "cuFileGetVersion"),
    ],
)
def test_the_real_wheels_load(name, symbol):
    loaded = pathfinder.load_nvidia_dynamic_lib(name)
    assert "site-packages/nvidia/cu13" in loaded.abs_path
    assert hasattr(ctypes.CDLL(name, handle=loaded._handle_uint), symbol)


@pytest.mark.workspace
def test_the_real_wheels_have_headers_and_archives():
    for name in ("cccl", "cudart", "cufile", "nvfatbin", "nvjitlink", "nvrtc", "nvvm", "profiler"):
        located = pathfinder.locate_nvidia_header_directory(name)
        assert located.found_via == "site-packages"
        assert os.path.isfile(os.path.join(located.abs_path, pathfinder.SUPPORTED_HEADERS_CTK[name]))
    for path, magic in (
        (pathfinder.find_static_lib("cudadevrt"), b"!<"),
        (pathfinder.find_bitcode_lib("device"), b"BC"),
    ):
        with open(path, "rb") as file:
            assert file.read(2) == magic
