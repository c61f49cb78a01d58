"""Layouts, enum values and the compilers' results are those of NVIDIA's packages."""

import pytest

KNOWN = [
    "EGLint ",  # NVIDIA's is unsigned; EGL's is not.
    r".* le id\[0\]: ours cuuint32_t",  # As in the header. NVIDIA's has another class for the same integer.
    "new cudaKernelNodeParamsV2 #1 (block|grid)Dim",  # A dim3 starts as ones; here NVIDIA's does not.
    "cudaDeviceProp #1 name",  # With no terminator, NVIDIA's reads on past the field.
    "value_dtype #1 ul_val",  # NVIDIA's takes `unsigned long` for 32 bits.
]


@pytest.mark.parametrize(
    "library", ["driver", "runtime", "nvrtc", "nvvm", "nvjitlink", "nvfatbin", "nvml", "cufile"]
)
def test_layouts_and_values_agree(compare, library):
    compare("without_gpu.py", "layouts", library, known=KNOWN)


@pytest.mark.parametrize("scenario", ["nvrtc_calls", "linkers"])
def test_compilers_agree(compare, scenario):
    compare("without_gpu.py", scenario)


@pytest.mark.workspace
@pytest.mark.parametrize("scenario", ["cufile_settings", "pathfinder_results"])
def test_results_with_the_pinned_wheels_agree(compare, scenario):
    compare("without_gpu.py", scenario)
