"""Builds sdists and wheels, and uploads them."""

import platform
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .components import LABEL, Component
from .programs import THIS_PYTHON, ReleaseError, conda_bin, interpreter, outside_workspace, run, say

# What a wheel needs of the system is what it was compiled against, so the machine's compiler will not do.
GLIBC = "2.28"
COMPILERS = ("gxx_impl_linux-64=12.4", f"sysroot_linux-64={GLIBC}")


def _stem(component: Component) -> str:
    return f"{component.folder.name}-{component.version}{LABEL}"


def sdist_of(component: Component, folder: Path) -> Path:
    return _existing(folder, f"{_stem(component)}.tar.gz", "")


def wheel_pattern(component: Component, python: str = THIS_PYTHON) -> str:
    tag = f"cp{python.replace('.', '')}" if component.is_compiled else "py3"
    return f"{_stem(component)}-{tag}-*.whl"


def wheel_of(component: Component, folder: Path, python: str = THIS_PYTHON) -> Path:
    return _existing(folder, wheel_pattern(component, python), f" --python {python}")


def _existing(folder: Path, pattern: str, option: str) -> Path:
    if not (found := sorted(folder.glob(pattern))):
        raise ReleaseError(f"There is no {folder / pattern}; ./pixiw run dist{option} builds it")
    return found[0]


def _remove_search_paths(wheel: Path) -> None:
    """conda-forge's linker writes its own folder into each library. The repair renews the wheel's RECORD."""
    shutil.unpack_archive(wheel, files := wheel.with_suffix(""), "zip")
    run("patchelf", "--remove-rpath", *files.rglob("*.so"))
    Path(shutil.make_archive(str(files), "zip", files)).replace(wheel)


def _compile(sdist: Path, python: str, scratch: Path) -> None:
    """Leaves a manylinux wheel beside the sdist."""
    machine, tools = platform.machine(), conda_bin(*COMPILERS)
    compilers = {"CC": "gcc", "CXX": "g++"}
    environment = outside_workspace() | {
        variable: str(tools / f"{machine}-conda-linux-gnu-{name}") for variable, name in compilers.items()
    }
    environment.pop("CUDA_PYTHON_TOOLCHAIN", None)
    environment.setdefault("CUDA_PYTHON_CYTHON_CACHE_DIR", str(scratch / "cython"))
    raw = scratch / python
    run(interpreter(python), "-m", "pip", "wheel", "--no-deps", "--wheel-dir", raw, sdist, env=environment)
    (wheel,) = raw.glob("*.whl")
    _remove_search_paths(wheel)
    policy = f"--plat=manylinux_{GLIBC.replace('.', '_')}_{machine}"
    repair = [sys.executable, "-m", "auditwheel", "repair", policy, "--only-plat", "--strip"]
    run(*repair, "--wheel-dir", sdist.parent, wheel)


def build(component: Component, folder: Path, pythons: Sequence[str] = (THIS_PYTHON,)) -> list[Path]:
    """Writes the sdist, and wheels that are built from it alone. Returns their paths."""
    say(f"Building {component.distribution} {component.version}")
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, "built")
        only_sdist = ["--sdist"] if component.is_compiled else []
        frontend = [sys.executable, "-P", "-m", "build", "--no-isolation", "--skip-dependency-check"]
        run(*frontend, *only_sdist, "--outdir", built, component.folder)
        for python in pythons if component.is_compiled else ():
            _compile(sdist_of(component, built), python, Path(scratch))
        folder.mkdir(parents=True, exist_ok=True)
        return [Path(shutil.copy(path, folder)) for path in sorted(built.iterdir())]


def upload(component: Component, folder: Path, index: str) -> None:
    """Sends the current version's files. Twine takes the credentials from its own variables."""
    if not index.startswith(("https://", "http://")):
        raise ReleaseError(f"--index is {index!r}; expected the URL of an index's upload API")
    if component.last_release() != component.version:
        raise ReleaseError(
            f"{component.tag(component.version)} is not released; ./pixiw run release makes it"
        )
    files = [sdist_of(component, folder), *sorted(folder.glob(f"{_stem(component)}-*.whl"))]
    run(sys.executable, "-m", "twine", "upload", "--non-interactive", "--repository-url", index, *files)
    say("\n  ".join([f"Uploaded to {index}:", *(file.name for file in files)]))
