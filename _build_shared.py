"""Build logic shared by every component. Each holds a symlink to this file, and its sdist a copy.

The build backends import it, with the component's folder as the working directory. CMake runs it as a
program, in place of Cython.
"""

import hashlib
import os
import posixpath
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

TOOLCHAINS = {"gnu": ("gcc", "g++"), "llvm": ("clang", "clang++")}
RELEASE_FLAGS = ("-O2", "-g0", "-DNDEBUG", "-fvisibility=hidden", "-fno-plt")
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


def _identify(command: str) -> str:
    """A compiler's path and version. One that is missing is CMake's to report."""
    program, *arguments = [command] if os.path.isfile(command) else command.split()
    if not (path := shutil.which(program)):
        return command
    answer = subprocess.run([path, *arguments, "--version"], capture_output=True, text=True, check=False)
    return f"{os.path.realpath(path)} {answer.stdout}"


def stamp(toolkit: str) -> str:
    """What compiled output depends on, other than the files that the build tool watches."""
    from importlib.metadata import version

    chosen = compilers() or (os.environ.get("CC") or "cc", os.environ.get("CXX") or "c++")
    flags = (f"{name}={os.environ.get(name, '')}" for name in ("CFLAGS", "CXXFLAGS", "LDFLAGS"))
    return "\n".join([*map(_identify, chosen), version("cython"), *flags, toolkit])


def build_folder(kind: str, toolkit: str) -> Path:
    """The folder for compiled output, emptied first if what is there was made with another stamp."""
    folder = Path("build", f"{sys.implementation.cache_tag}-{kind.lower()}")
    record, current = folder / "stamp.txt", stamp(toolkit)
    if not record.exists() or record.read_text() != current:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        record.write_text(current)
    return folder


def cmake_settings(config_settings: dict[str, str] | None, toolkit: str = "") -> dict[str, str]:
    """The scikit-build-core settings of a compiled component. The caller's own settings win.

    `toolkit` identifies the CUDA toolkit that the component is compiled against, if there is one.
    """
    given = dict(config_settings or {})
    debug = given.pop("debug", "false").lower()
    if debug not in ("0", "false", "1", "true"):
        raise SystemExit(f"The build setting debug is {debug!r}; expected true or false")
    if level := os.environ.get("CUDA_PYTHON_PARALLEL_LEVEL"):
        if not level.isdecimal() or int(level) < 1:
            raise SystemExit(f"CUDA_PYTHON_PARALLEL_LEVEL is {level!r}; expected a positive integer")
        os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] = level

    kind = "Debug" if debug in ("1", "true") else "Release"
    settings = {"cmake.build-type": kind, "build-dir": build_folder(kind, toolkit).as_posix()}
    if sys.platform != "win32":
        for language in ("C", "CXX"):
            settings[f"cmake.define.CMAKE_{language}_FLAGS_RELEASE"] = " ".join(RELEASE_FLAGS)
            settings[f"cmake.define.CMAKE_{language}_FLAGS_DEBUG"] = " ".join(DEBUG_FLAGS)
    if chosen := compilers():
        settings["cmake.define.CMAKE_C_COMPILER"], settings["cmake.define.CMAKE_CXX_COMPILER"] = chosen
    return settings | given


def cythonize(arguments: list[str]) -> None:
    """Runs Cython's command line for one source, and writes OUTPUT.dep for the build tool.

    With CUDA_PYTHON_CYTHON_CACHE_DIR set, output is reused. Cython's own cache is keyed by absolute paths,
    which differ in every isolated build; this one is keyed by content.
    """
    from Cython import __version__
    from Cython.Build.Dependencies import create_dependency_tree
    from Cython.Compiler import CmdLine, Main

    options, (source,) = CmdLine.parse_command_line(arguments)
    output = Path(options.output_file).absolute()
    found = create_dependency_tree(Main.Context.from_options(options)).all_dependencies(source)
    # That scan misses `from package cimport module`, so every header beside the source counts too.
    inputs = {Path(name).absolute() for name in (*found, *Path(source).parent.glob("*.pxd"))}
    escaped = [path.as_posix().replace(" ", "\\ ") for path in (output, *sorted(inputs))]
    Path(f"{output}.dep").write_text(f"{escaped[0]}: {' '.join(escaped[1:])}\n")

    entry = None
    if cache := os.environ.get("CUDA_PYTHON_CYTHON_CACHE_DIR"):
        contents = sorted((path.name, hashlib.sha256(path.read_bytes()).digest()) for path in inputs)
        flags = [word for word in arguments if not os.path.isabs(word)]
        entry = Path(cache, hashlib.sha256(repr((__version__, flags, contents)).encode()).hexdigest())
        if entry.exists():
            shutil.copyfile(entry, output)
            return
    if status := subprocess.run([sys.executable, "-m", "cython", *arguments], check=False).returncode:
        raise SystemExit(status)
    if entry:
        entry.parent.mkdir(parents=True, exist_ok=True)
        os.replace(shutil.copyfile(output, f"{entry}.{os.getpid()}"), entry)


def pinned_readme(folder: Path) -> dict[str, str]:
    """A component's README as a package's description, in which relative links would lead nowhere.

    They become links to the release's tag, under CUDA_PYTHON_REPOSITORY_URL if that is set.
    """
    text = (folder / "README.md").read_text(encoding="utf-8")
    if repository := os.environ.get("CUDA_PYTHON_REPOSITORY_URL", "").rstrip("/"):
        project = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        tag = f"{project['name']}-v{project['version'].partition('+')[0]}"
        home = project["name"].replace("-", "_")
        text = re.sub(
            r"(?<=\]\()(?![a-z]+:|#)[^)\s]+(?=\))",
            lambda link: f"{repository}/blob/{tag}/{posixpath.normpath(f'{home}/{link[0]}')}",
            text,
        )
    return {"content-type": "text/markdown", "text": text}


def dynamic_metadata(settings: Any, project: Any) -> dict[str, Any]:
    """scikit-build-core's metadata hook."""
    return {"readme": pinned_readme(Path())}


def get_metadata_hook() -> type:
    """hatchling's metadata hook."""
    from hatchling.metadata.plugin.interface import MetadataHookInterface

    class PinReadme(MetadataHookInterface):
        def update(self, metadata: dict[str, Any]) -> None:
            metadata["readme"] = pinned_readme(Path(self.root))

    return PinReadme


def get_build_hook() -> type:
    """hatchling's hook for sdists, which would otherwise hold links that point outside them."""
    from hatchling.builders.hooks.plugin.interface import BuildHookInterface

    class CopyLinks(BuildHookInterface):
        def initialize(self, version: str, build_data: dict[str, Any]) -> None:
            root, forced = Path(self.root), build_data["force_include"]
            for path in (*root.iterdir(), *root.glob("cuda/**/*")):
                if path.is_symlink():
                    forced.pop(str(path), None)
                    forced[str(path.resolve())] = path.relative_to(root).as_posix()

    return CopyLinks


if __name__ == "__main__":
    cythonize(sys.argv[1:])
