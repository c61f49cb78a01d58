"""Extensions cimport the cy modules from the installed package, and link no CUDA library."""

import importlib.util
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from keel_testing import with_clients

from cuda.bindings import nvfatbin, nvjitlink, nvrtc, nvvm
from cuda.pathfinder import find_nvidia_header_directory


def build(name, folder):
    source, target = folder / f"{name}.cpp", folder / f"{name}.so"
    pyx = Path(__file__).with_name(f"{name}.pyx")
    # On a GPU test host, site-packages has NVIDIA's .pxd files, which Cython can prefer to ours.
    python = [sys.executable, "-S"] if "KEEL_SITE" in os.environ else [sys.executable]
    subprocess.run([*python, "-m", "cython", "--cplus", pyx, "-o", source], env=with_clients(), check=True)
    includes = (sysconfig.get_path("include"), *map(find_nvidia_header_directory, ("cudart", "nvcc")))
    flags = ["-shared", "-fPIC", "-w", *(f"-I{path}" for path in includes)]
    subprocess.run(["c++", source, *flags, "-o", target], check=True)
    spec = importlib.util.spec_from_file_location(name, target)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return build("calls", tmp_path_factory.mktemp("cython"))


def test_the_runtime_can_be_called(calls):
    assert calls.runtime_error_name() == b"cudaErrorMemoryAllocation"


def test_driver_calls_follow_the_settings_and_raise_for_missing_symbols(calls, in_child, stand_in):
    @in_child(**stand_in, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM="1", BUILT=calls.__file__)
    def _():
        import os
        import sys

        import pytest

        sys.path.append(os.path.dirname(os.environ["BUILT"]))
        import calls

        assert calls.query_stream() == 600
        with pytest.raises(RuntimeError, match="cuMemsetD32"):
            calls.fill_and_read(1)


@pytest.mark.gpu
def test_memory_through_the_driver_and_the_runtime(calls):
    assert calls.fill_and_read(77) == [77, 77]


@pytest.mark.workspace
def test_the_other_libraries_can_be_called(tmp_path):
    libraries = build("libraries", tmp_path)
    expected = (nvrtc.nvrtcVersion()[1:], nvvm.version(), nvjitlink.version(), nvfatbin.version())
    assert libraries.compiler_versions() == expected
    assert (libraries.cufile_text(), libraries.nvml_memory_size()) == (b"cufile success", 24)
