"""Where things are found, on made-up trees of empty files, for Linux and Windows."""

import os

import pytest

from cuda.pathfinder import UnsupportedArchError
from cuda.pathfinder._catalog import ARCHIVE, BITCODE, HEADERS, LIBRARY, TOOL
from cuda.pathfinder._files import find
from cuda.pathfinder._host import Host


@pytest.fixture
def look(machine):
    """Makes files, and returns the search's choice and how it was found. Variables are relative paths."""

    def run(kind, name, *files, platform="linux", cpu="x86_64", major=None, **variables):
        for file in files:
            os.chmod(machine.write(file), 0o755)
        root = machine.root
        environ = {key: str(root / value) for key, value in variables.items()}
        host = Host(platform, environ, [str(root / "site")], str(root / "prefix"), cpu, str(root))
        match, search = find(kind, name, host, major)
        return (os.path.relpath(match.path, root), match.found_via) if match else search.failure()

    return run


WHEELS = [
    ("linux", LIBRARY, "nvrtc", "cu13/lib/libnvrtc.so.13"),
    ("linux", LIBRARY, "nvrtc", "cuda_nvrtc/lib/libnvrtc.so.12"),
    ("linux", LIBRARY, "nvvm", "cu13/lib/libnvvm.so.4"),
    ("linux", LIBRARY, "nvvm", "cuda_nvcc/nvvm/lib64/libnvvm.so"),
    ("linux", LIBRARY, "cufft", "cufft/lib/libcufft.so.11"),
    ("linux", LIBRARY, "cublasmp", "cublasmp/cu12/lib/libcublasmp.so.0"),
    ("linux", LIBRARY, "nccl", "nccl/lib/libnccl.so.2"),
    ("linux", HEADERS, "cccl", "cu13/include/cccl/cuda/std/version"),
    ("linux", HEADERS, "cccl", "cuda_cccl/include/cuda/std/version"),
    ("linux", HEADERS, "nvvm", "cuda_nvcc/nvvm/include/nvvm.h"),
    ("linux", ARCHIVE, "cudadevrt", "cu13/lib/libcudadevrt.a"),
    ("linux", ARCHIVE, "cudadevrt", "cuda_runtime/lib/libcudadevrt.a"),
    ("linux", BITCODE, "device", "cu13/nvvm/libdevice/libdevice.10.bc"),
    ("linux", BITCODE, "device", "cuda_nvcc/nvvm/libdevice/libdevice.10.bc"),
    ("linux", TOOL, "ptxas", "cu13/bin/ptxas"),
    ("linux", TOOL, "ptxas", "cuda_nvcc/bin/ptxas"),
    ("win-amd64", LIBRARY, "nvrtc", "cu13/bin/x86_64/nvrtc64_130_0.dll"),
    ("win-amd64", LIBRARY, "cublas", "cublas/bin/cublas64_12.dll"),
    ("win-amd64", LIBRARY, "nvvm", "cuda_nvcc/nvvm/bin/nvvm64_40_0.dll"),
    ("win-amd64", LIBRARY, "cupti", "cu13/bin/x86_64/cupti64_2025.3.1.dll"),
    ("win-amd64", ARCHIVE, "cudadevrt", "cu13/lib/x64/cudadevrt.lib"),
    ("win-amd64", TOOL, "nvcc", "cu13/bin/nvcc.exe"),
    ("win-arm64", LIBRARY, "cudart", "cu13/bin/arm64/cudart64_13.dll"),
]


@pytest.mark.parametrize(("platform", "kind", "name", "file"), WHEELS)
def test_wheel_layouts(look, platform, kind, name, file):
    path = f"site/nvidia/{file}"
    assert look(kind, name, path, platform=platform) == (path, "site-packages")


@pytest.mark.parametrize(
    ("platform", "kind", "name", "file"),
    [
        ("linux", LIBRARY, "nvrtc", "lib/libnvrtc.so.13"),
        ("linux", LIBRARY, "nvvm", "nvvm/lib64/libnvvm.so.4"),
        ("linux", HEADERS, "cudart", "targets/x86_64-linux/include/cuda_runtime.h"),
        ("linux", TOOL, "nvcc", "bin/nvcc"),
        ("win-amd64", LIBRARY, "nvrtc", "Library/bin/x64/nvrtc64_130_0.dll"),
        ("win-amd64", LIBRARY, "nvrtc", "Library/bin/nvrtc64_120_0.dll"),
        ("win-amd64", HEADERS, "cccl", "Library/include/targets/x64/cccl/cuda/std/version"),
        ("win-amd64", ARCHIVE, "cudadevrt", "Library/lib/x64/cudadevrt.lib"),
        ("win-amd64", BITCODE, "device", "Library/nvvm/libdevice/libdevice.10.bc"),
        ("win-amd64", TOOL, "nvcc", "Library/bin/nvcc.exe"),
    ],
)
def test_conda_needs_no_activation(look, platform, kind, name, file):
    path = f"prefix/{file}"
    assert look(kind, name, "prefix/conda-meta/history", path, platform=platform) == (path, "conda")


def test_the_order_of_places(look, machine):
    places = {
        "site/nvidia/nccl/lib": "site-packages",
        "prefix/lib": "conda",
        "activated/lib": "conda",
        "nccl/build/lib": "NCCL_HOME",
        "toolkit/lib64": "CUDA_PATH",
        "usr/local/cuda/lib64": "system-ctk-root",
    }
    machine.write("prefix/conda-meta/history")
    for folder, found_via in reversed(places.items()):
        path = f"{folder}/libnccl.so.2"
        chosen = look(LIBRARY, "nccl", path, CONDA_PREFIX="activated", NCCL_HOME="nccl", CUDA_HOME="toolkit")
        assert chosen == (path, found_via)


@pytest.mark.parametrize(("cpu", "target"), [("x86_64", "x86_64-linux"), ("aarch64", "sbsa-linux")])
def test_a_system_toolkit_is_traced_from_its_runtime(look, machine, cpu, target):
    runtime = machine.write(f"opt/cuda/targets/{target}/lib/libcudart.so.13")
    machine.write("etc/ld.so.cache", f"glibc-ld.so.cache\0libcudart.so.13\0{runtime}\0")
    for kind, name, path in (
        (LIBRARY, "nvvm", "opt/cuda/nvvm/lib64/libnvvm.so.4"),
        (HEADERS, "cudart", f"opt/cuda/targets/{target}/include/cuda_runtime.h"),
    ):
        assert look(kind, name, path, cpu=cpu) == (path, "system-ctk-root")


def test_the_newest_product_folder_wins(look):
    files = [f"Programs/NVIDIA/CUDNN/v9.{minor}/bin/cudnn64_9.dll" for minor in (9, 10)]
    assert look(LIBRARY, "cudnn", *files, platform="win-amd64", ProgramFiles="Programs")[0] == files[1]


def test_headers_match_the_compiler(look, machine):
    machine.write("usr/local/cuda/include/cuda_runtime_api.h", "#define CUDART_VERSION  12080\n")
    old, header = "usr/local/cuda/include/cuda_runtime.h", "site/nvidia/cuda_runtime/include/cuda_runtime.h"
    assert look(HEADERS, "cudart", old)[0] == old
    assert "which is for CUDA 12 and not 13" in look(HEADERS, "cudart", "site/nvidia/cu13/lib/libnvrtc.so.13")
    new = "site/nvidia/cu13/include/cuda_runtime.h"
    assert look(HEADERS, "cudart", header, new)[0] == new
    assert look(HEADERS, "cudart", major=12)[0] == header


def test_a_tool_must_be_executable(look, machine):
    machine.write("site/nvidia/cu13/bin/nvcc")
    assert look(TOOL, "nvcc", "usr/local/cuda/bin/nvcc")[1] == "system-ctk-root"


def test_a_failure_lists_every_place_and_what_to_install(look, machine):
    message = look(LIBRARY, "nvrtc", CONDA_PREFIX="conda", CUDA_PATH="toolkit")
    assert "pip install nvidia-cuda-nvrtc" in message and "nvidia/cuda_nvrtc in each folder" in message
    for folder in ("conda/lib", "toolkit/lib64", "usr/local/cuda/lib64"):
        assert f"  {machine.root / folder}\n" in message


def test_variables_that_disagree_warn(look):
    with pytest.warns(UserWarning, match="using CUDA_PATH"):
        assert look(TOOL, "nvcc", "a/bin/nvcc", "b/bin/nvcc", CUDA_PATH="a", CUDA_HOME="b")[0] == "a/bin/nvcc"


def test_a_32_bit_python_is_refused(look):
    with pytest.raises(UnsupportedArchError, match="win32"):
        look(LIBRARY, "nvrtc", platform="win32")
