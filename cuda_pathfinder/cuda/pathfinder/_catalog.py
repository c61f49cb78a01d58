"""Everything that can be looked up: its file names, and the folders where installers put it.

Lists are written as space-separated words, best first. Where a toolkit library has one name per CUDA
major version, they are in the order of MAJORS.
"""

MAJORS = (13, 12)

LIBRARY, HEADERS, ARCHIVE, BITCODE, TOOL = (
    "library",
    "header set",
    "static library",
    "bitcode library",
    "tool",
)

# Below the root of a wheel, conda environment or toolkit. {target} is the toolkit's name for the CPU.
FOLDERS = {
    LIBRARY: {
        "linux": "lib64 lib targets/{target}/lib",
        "win-amd64": "bin/x86_64 bin/x64 bin",
        "win-arm64": "bin/arm64 bin",
    },
    HEADERS: {"linux": "include targets/{target}/include", "windows": "include include/targets/x64"},
    ARCHIVE: {
        "linux": "lib64 lib targets/{target}/lib",
        "win-amd64": "lib/x64 lib",
        "win-arm64": "lib/arm64",
    },
    BITCODE: {"linux": "lib libdevice", "windows": "libdevice"},
    TOOL: {"linux": "bin", "win-amd64": "bin/x64 bin/x86_64 bin", "win-arm64": "bin/arm64 bin"},
}


class Entry:
    """One thing to find.

    linux, windows  its file names; none where it does not exist. On Windows they may be glob patterns.
    wheels          the roots of its wheels within site-packages; none if it comes with the driver
    package         what to `pip install`
    toolkit         whether it is part of the CUDA Toolkit, and so belongs to one major version
    within          folders of a root that are laid out like a root themselves
    below           a subfolder of the usual folder that is tried first
    home            the environment variable that names its own installation
    system          glob patterns of the folders that system-wide installers use
    needs, wants    libraries to load first; those it wants may be missing
    """

    def __init__(
        self,
        kind: str,
        name: str,
        linux: str,
        windows: str = "",
        wheels: str = "",
        package: str = "",
        *,
        toolkit: bool = False,
        within: str = "",
        below: str = "",
        home: str = "",
        system: str = "",
        needs: str = "",
        wants: str = "",
        deep_bind: bool = False,
    ) -> None:
        self.kind, self.name, self.package, self.toolkit = kind, name, package, toolkit
        self.linux, self.windows, self.wheels = linux.split(), windows.split(), wheels.split()
        self.within, self.below, self.home, self.system = within.split(), below, home, system.split()
        self.needs, self.wants, self.deep_bind = needs.split(), wants.split(), deep_bind


CATALOG: dict[str, dict[str, Entry]] = {kind: {} for kind in FOLDERS}


def _add(kind: str, name: str, linux: str, windows: str, wheels: str, package: str, **more: object) -> None:
    CATALOG[kind][name] = Entry(kind, name, linux, windows, wheels, package, **more)  # type: ignore[arg-type]


def _toolkit(kind: str, name: str, linux: str, windows: str, cu12_wheel: str, **more: object) -> None:
    """CUDA 13's wheels share one folder; CUDA 12's have one each."""
    package = "nvidia-" + cu12_wheel.replace("_", "-")
    package = "nvidia-nvvm" if more.get("within") == "nvvm" else package
    _add(kind, name, linux, windows, f"nvidia/cu13 nvidia/{cu12_wheel}", package, toolkit=True, **more)


def _library(name: str, cu12_wheel: str, versions: str = "13 12", dlls: str = "", **more: object) -> None:
    linux = " ".join(f"lib{name}.so.{version}" for version in versions.split())
    windows = dlls or " ".join(f"{name}64_{version}*.dll" for version in versions.split())
    _toolkit(LIBRARY, name, linux, windows, cu12_wheel, **more)


def _product(name: str, versions: str, dlls: str, wheels: str, package: str, **more: object) -> None:
    linux = " ".join(f"lib{name}.so.{version}" for version in versions.split())
    _add(LIBRARY, name, linux, dlls, wheels, package, **more)


_BY_MAJOR = "nvidia/cu13 nvidia/cu12"
_CUDNN = "${ProgramFiles}/NVIDIA/CUDNN/v9.*"

_add(LIBRARY, "cuda", "libcuda.so.1", "nvcuda.dll", "", "")
_add(LIBRARY, "nvml", "libnvidia-ml.so.1", "nvml.dll", "", "")
_add(LIBRARY, "nvcudla", "libnvcudla.so", "", "", "")

_library("cudart", "cuda_runtime")
_library("nvfatbin", "nvfatbin", dlls="nvfatbin_130_0.dll nvfatbin_120_0.dll")
_library("nvJitLink", "nvjitlink", dlls="nvJitLink_130_0.dll nvJitLink_120_0.dll")
_library("nvrtc", "cuda_nvrtc", dlls="nvrtc64_130_0.dll nvrtc64_120_0.dll")
_NVVM_DLLS = "nvvm70.dll nvvm64_40_0.dll nvvm64.dll"
_toolkit(LIBRARY, "nvvm", "libnvvm.so.4 libnvvm.so", _NVVM_DLLS, "cuda_nvcc", within="nvvm")
_library("cublas", "cublas", needs="cublasLt")
_library("cublasLt", "cublas")
_library("cufft", "cufft", "12 11")
_library("cufftw", "cufft", "12 11", needs="cufft")
_library("curand", "curand", "11 10")
_library("cusolver", "cusolver", "12 11", needs="nvJitLink cusparse cublasLt cublas")
_library("cusolverMg", "cusolver", "12 11", needs="nvJitLink cublasLt cublas")
_library("cusparse", "cusparse", "12", needs="nvJitLink")
_library("nppc", "npp")
for _part in ("ial", "icc", "idei", "if", "ig", "im", "ist", "isu", "itc", "s"):
    _library(f"npp{_part}", "npp", needs="nppc")
_library("nvblas", "cublas", needs="cublas cublasLt")
_library("nvjpeg", "nvjpeg")
_library("cupti", "cuda_cupti", dlls="cupti64_*.dll", within="extras/CUPTI")
_library("cudla", "cudla", "1", dlls="cudla.dll")
_toolkit(LIBRARY, "cufile", "libcufile.so.0", "", "cufile")

_product("cublasmp", "0", "", "nvidia/cublasmp/cu13 nvidia/cublasmp/cu12", "nvidia-cublasmp-cu13",
         needs="cublas cublasLt")  # fmt: skip
_product("cufftMp", "12 11", "", "nvidia/cufftmp/cu13 nvidia/cufftmp/cu12", "nvidia-cufftmp-cu13",
         needs="nvshmem_host", deep_bind=True)  # fmt: skip
_product("cudnn", "9", "cudnn64_9.dll", "nvidia/cudnn", "nvidia-cudnn-cu13", needs="cublasLt", wants="nvrtc",
         home="CUDNN_PATH", system=f"{_CUDNN}/bin/x64 {_CUDNN}/bin")  # fmt: skip
_product("cusolverMp", "0", "", _BY_MAJOR, "nvidia-cusolvermp-cu13", needs="cublas cudart cusolver nccl")
_product("mathdx", "0", "mathdx64_0.dll", _BY_MAJOR, "nvidia-libmathdx-cu13", needs="nvrtc")
_product("cudss", "1 0", "cudss64_1.dll cudss64_0.dll", _BY_MAJOR, "nvidia-cudss-cu13",
         needs="cublas cublasLt", wants="nvrtc")  # fmt: skip
_product("cusparseLt", "0", "cusparseLt_13.dll cusparseLt.dll", "nvidia/cu13 nvidia/cusparselt",
         "nvidia-cusparselt-cu13")  # fmt: skip
_product("cutensor", "2", "cutensor.dll", "cutensor", "cutensor-cu13", needs="cublasLt")
_product("cutensorMg", "2", "cutensorMg.dll", "cutensor", "cutensor-cu13", needs="cutensor cublasLt")
_product("cutensorMp", "2", "", "cutensor", "cutensor-cu13", needs="cutensor cublasLt cudart nccl")
_product("cudensitymat", "0", "", "cuquantum", "cudensitymat-cu13",
         needs="cutensornet cutensor cusolver cublasLt cublas curand cusparse nvJitLink")  # fmt: skip
_product("cupauliprop", "0", "", "cuquantum", "cupauliprop-cu13")
_product("cutensornet", "2", "", "cuquantum", "cutensornet-cu13", needs="cutensor cublas cusolver")
_product("custabilizer", "0", "", "cuquantum", "custabilizer-cu13")
_product("custatevec", "1", "", "cuquantum", "custatevec-cu13", needs="cublas cublasLt")
_product("nccl", "2", "", "nvidia/nccl", "nvidia-nccl-cu13", home="NCCL_HOME", within="build")
_product("nvpl_fftw", "0", "", "nvpl", "nvpl-fft")
_product("nvshmem_host", "3", "", "nvidia/nvshmem", "nvidia-nvshmem-cu13")

_toolkit(HEADERS, "cccl", "cuda/std/version", "cuda/std/version", "cuda_cccl", below="cccl")
for _name, _header, _wheel in (
    ("cublas", "cublas.h", "cublas"),
    ("cudart", "cuda_runtime.h", "cuda_runtime"),
    ("cufft", "cufft.h", "cufft"),
    ("curand", "curand.h", "curand"),
    ("cusolver", "cusolverDn.h", "cusolver"),
    ("cusparse", "cusparse.h", "cusparse"),
    ("npp", "npp.h", "npp"),
    ("profiler", "cuda_profiler_api.h", "cuda_profiler_api"),
    ("nvcc", "fatbinary_section.h", "cuda_nvcc"),
    ("nvfatbin", "nvFatbin.h", "nvfatbin"),
    ("nvjitlink", "nvJitLink.h", "nvjitlink"),
    ("nvjpeg", "nvjpeg.h", "nvjpeg"),
    ("nvrtc", "nvrtc.h", "cuda_nvrtc"),
):
    _toolkit(HEADERS, _name, _header, _header, _wheel)
_toolkit(HEADERS, "nvvm", "nvvm.h", "nvvm.h", "cuda_nvcc", within="nvvm")
_toolkit(HEADERS, "cufile", "cufile.h", "", "cufile")
_toolkit(HEADERS, "cudla", "cudla.h", "", "cudla")

for _name in ("cudnn", "cusolverMp", "cusparseLt", "cutensor", "cudensitymat", "cupauliprop", "cutensornet",
              "custabilizer", "custatevec", "mathdx", "nccl", "nvshmem"):  # fmt: skip
    _of = CATALOG[LIBRARY]["nvshmem_host" if _name == "nvshmem" else _name]
    _header = "libmathdx.h" if _name == "mathdx" else f"{_name}.h"
    _system = {
        "cudnn": f"/usr/include /usr/include/*-linux-gnu /usr/local/include {_CUDNN}/include",
        "nccl": "/usr/include /usr/local/include",
        "nvshmem": "/usr/include/nvshmem_*",
    }.get(_name, "")
    _add(HEADERS, _name, _header, _header if _of.windows else "", " ".join(_of.wheels), _of.package,
         home=_of.home, within=" ".join(_of.within), system=_system)  # fmt: skip
for _name, _header in (("cute", "cute/tensor.hpp"), ("cutlass", "cutlass/cutlass.h")):
    _add(HEADERS, _name, _header, _header, "cutlass_library/source", "nvidia-cutlass")

_toolkit(ARCHIVE, "cudadevrt", "libcudadevrt.a", "cudadevrt.lib", "cuda_runtime")
_toolkit(ARCHIVE, "cudart_static", "libcudart_static.a", "cudart_static.lib", "cuda_runtime")
_add(ARCHIVE, "cufft_static", "libcufft_static.a", "", "", "", toolkit=True)

_toolkit(BITCODE, "device", "libdevice.10.bc", "libdevice.10.bc", "cuda_nvcc", within="nvvm")
_add(BITCODE, "nccl_device", "libnccl_device.bc", "", "nvidia/nccl", "nvidia-nccl-cu13", home="NCCL_HOME")
_add(BITCODE, "nvshmem_device", "libnvshmem_device.bc", "", "nvidia/nvshmem", "nvidia-nvshmem-cu13")

for _name in ("nvcc", "ptxas", "nvdisasm", "cuobjdump", "nvprune", "fatbinary", "bin2c", "nvlink", "cuda-gdb",
              "cuda-gdbserver", "compute-sanitizer", "nvprof"):  # fmt: skip
    _toolkit(TOOL, _name, _name, f"{_name}.bat {_name}.exe", "cuda_nvcc")
for _name, _wheel, _system in (
    ("nsys", "nsight_systems", "Nsight?Systems*/target-windows-{cpu}"),
    ("nsight-sys", "nsight_systems", "Nsight?Systems*/host-windows-{cpu}"),
    ("ncu", "nsight_compute", "Nsight?Compute*"),
    ("nsight-compute", "nsight_compute", "Nsight?Compute*"),
):
    _add(TOOL, _name, _name, f"{_name}.bat {_name}.exe", f"nvidia/{_wheel}", "",
         system="${ProgramFiles}/NVIDIA?Corporation/" + _system)  # fmt: skip
