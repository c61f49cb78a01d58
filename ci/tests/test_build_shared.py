import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.workspace
SHARED = Path(__file__).parents[2] / "_build_shared.py"
shared = runpy.run_path(str(SHARED))
cmake_settings = shared["cmake_settings"]


@pytest.fixture(autouse=True)
def compilers(tmp_path, monkeypatch):
    """Works in an empty folder, where the only compilers are stand-ins for GCC. Returns their folder."""
    monkeypatch.chdir(tmp_path)
    for name in ("CC", "CXX", "CUDA_PYTHON_TOOLCHAIN", "CUDA_PYTHON_CYTHON_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("gcc", "g++"):
        (tmp_path / name).write_text("#!/bin/sh\necho 12.1\n")
        (tmp_path / name).chmod(0o755)
    return tmp_path


def test_the_toolchain_and_flags_reach_cmake(compilers, monkeypatch):
    monkeypatch.setenv("CUDA_PYTHON_TOOLCHAIN", "gnu")
    release, debug = cmake_settings(None), cmake_settings({"debug": "true", "build.verbose": "true"})
    assert release["cmake.define.CMAKE_CXX_COMPILER"] == str(compilers / "g++")
    assert (release["cmake.build-type"], debug["cmake.build-type"]) == ("Release", "Debug")
    assert release["build-dir"] != debug["build-dir"] and debug["build.verbose"] == "true"


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CUDA_PYTHON_TOOLCHAIN", "llvm", r"needs clang and clang\+\+ on PATH"),
        ("CUDA_PYTHON_TOOLCHAIN", "intel", "expected one of: gnu, llvm"),
        ("CUDA_PYTHON_PARALLEL_LEVEL", "0", "expected a positive integer"),
    ],
)
def test_bad_settings(monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(SystemExit, match=message):
        cmake_settings(None)


def test_output_is_kept_until_the_toolchain_or_toolkit_changes(compilers, monkeypatch):
    def survives(toolkit):
        output = Path(cmake_settings(None, toolkit)["build-dir"], "module.o")
        existed = output.exists()
        output.touch()
        return existed

    assert [survives("13.5"), survives("13.5"), survives("13.3"), survives("13.3")] == [False, True] * 2
    monkeypatch.setenv("CUDA_PYTHON_TOOLCHAIN", "gnu")
    assert [survives("13.3"), survives("13.3")] == [False, True]
    (compilers / "g++").write_text("#!/bin/sh\necho 12.2\n")
    assert not survives("13.3")


def test_cython_output_is_reused_in_another_folder_until_a_header_changes(tmp_path):
    def translate(name, size):
        (folder := tmp_path / name / "package").mkdir(parents=True)
        (folder / "__init__.py").touch()
        (folder / "sizes.pxd").write_text(f"cdef enum:\n    SIZE = {size}\n")
        (folder / "module.pyx").write_text("from . cimport sizes\nprint(sizes.SIZE)\n")
        environment = os.environ | {"CUDA_PYTHON_CYTHON_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, SHARED, "-3", folder / "module.pyx", "-o", folder / "module.c"]
        subprocess.run(command, env=environment, check=True)
        assert str(folder / "sizes.pxd") in (folder / "module.c.dep").read_text()
        return (folder / "module.c").read_text()

    assert "= 1234" in translate("first", 1234)
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_text("from the cache")
    assert translate("second", 1234) == "from the cache"
    assert "= 5678" in translate("third", 5678)


def test_readme_links_are_pinned_to_the_tag(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "cuda-core"\nversion = "1.3.0+keel"')
    (tmp_path / "README.md").write_text(
        text := "[a](../docs/a.md#top) [b](tests) [c](#c) [d](https://d.invalid)"
    )
    monkeypatch.delenv("CUDA_PYTHON_REPOSITORY_URL", raising=False)
    assert shared["pinned_readme"](tmp_path)["text"] == text
    monkeypatch.setenv("CUDA_PYTHON_REPOSITORY_URL", "https://r.invalid/")
    at = "https://r.invalid/blob/cuda-core-v1.3.0"
    expected = f"[a]({at}/docs/a.md#top) [b]({at}/cuda_core/tests) [c](#c) [d](https://d.invalid)"
    assert shared["pinned_readme"](tmp_path)["text"] == expected
