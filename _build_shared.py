"""Build logic shared by every component. Each holds a symlink to this file."""

import os
import shutil
import sys

TOOLCHAINS = {"gnu": ("gcc", "g++"), "llvm": ("clang", "clang++")}
RELEASE_FLAGS = ("-O2", "-g0", "-fvisibility=hidden")
DEBUG_FLAGS = ("-O0", "-g", "-D_GLIBCXX_ASSERTIONS")


def compilers() -> tuple[str, str] | None:
    """The C and C++ compilers that CUDA_PYTHON_TOOLCHAIN asks for, or None to leave it to CMake."""
    name = os.environ.get("CUDA_PYTHON_TOOLCHAIN")
    if not name:
        return None
    if name not in TOOLCHAINS:
        raise SystemExit(f"CUDA_PYTHON_TOOLCHAIN is {name!r}; expected one of: {', '.join(TOOLCHAINS)}")
    c, cxx = (shutil.which(program) for program in TOOLCHAINS[name])
    if not (c and cxx):
        raise SystemExit(f"CUDA_PYTHON_TOOLCHAIN={name} needs {' and '.join(TOOLCHAINS[name])} on PATH")
    return c, cxx


def cmake_settings(config_settings: dict[str, str] | None) -> dict[str, str]:
    """The scikit-build-core settings of a compiled component. The caller's own settings win."""
    given = dict(config_settings or {})
    debug = given.pop("debug", "false").lower() in ("1", "true")
    settings = {"cmake.build-type": "Debug" if debug else "Release"}
    if sys.platform != "win32":
        for language in ("C", "CXX"):
            settings[f"cmake.define.CMAKE_{language}_FLAGS_RELEASE"] = " ".join(RELEASE_FLAGS)
            settings[f"cmake.define.CMAKE_{language}_FLAGS_DEBUG"] = " ".join(DEBUG_FLAGS)
    if chosen := compilers():
        settings["cmake.define.CMAKE_C_COMPILER"], settings["cmake.define.CMAKE_CXX_COMPILER"] = chosen
    if level := os.environ.get("CUDA_PYTHON_PARALLEL_LEVEL"):
        if not level.isdigit() or int(level) < 1:
            raise SystemExit(f"CUDA_PYTHON_PARALLEL_LEVEL is {level!r}; expected a positive integer")
        os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] = level
    return settings | given
