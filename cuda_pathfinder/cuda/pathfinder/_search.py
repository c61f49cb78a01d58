"""The one search: which folders are tried for an entry, in what order, and what they hold."""

from __future__ import annotations

import os

from cuda.pathfinder._catalog import CATALOG, FOLDERS, LIBRARY, MAJORS, TOOL, Entry
from cuda.pathfinder._host import Host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# The values of `found_via`. Programs compare against them.
WHEEL = "site-packages"
CONDA = "conda"
SYSTEM_LOADER = "system-search"
CUDA_PATH = "CUDA_PATH"
SYSTEM_TOOLKIT = "system-ctk-root"
INSTALL_DIR = "supported_install_dir"
PROGRAM_FILES = "ProgramFiles"
ALREADY_LOADED = "was-already-loaded-from-elsewhere"


class Match:
    """A file that was found. `major` is its CUDA major version, where its place or name tells."""

    def __init__(self, folder: str, filename: str, found_via: str, major: int | None) -> None:
        self.folder, self.filename, self.found_via, self.major = folder, filename, found_via, major
        self.path = os.path.join(folder, filename)


class Search:
    """Looks for one entry, and remembers where it looked."""

    def __init__(self, entry: Entry, host: Host, major: int | None = None) -> None:
        self.entry, self.host = entry, host
        self.major = major  # Wheels of this CUDA major version are tried first.
        self.filenames = entry.windows if host.windows else entry.linux
        self.tried: list[str] = []

    def in_environment(self) -> Iterator[Match]:
        """What was installed for this interpreter: wheels, then conda."""
        wheels = sorted(self.entry.wheels, key=lambda wheel: self._wheel_major(wheel) != self.major)
        for wheel in wheels:
            roots = [os.path.join(site, wheel) for site in self.host.site_dirs]
            roots = [root for root in roots if os.path.isdir(root)]
            if not roots:
                self.tried.append(f"{wheel} in each folder of sys.path")
            for root in roots:
                yield from self._in_root(root, WHEEL, self._wheel_major(wheel))
        for root in self.host.conda_roots():
            yield from self._in_root(root, CONDA)

    def on_machine(self) -> Iterator[Match]:
        """What was installed for everyone: where variables point, then where installers put things."""
        entry, host = self.entry, self.host
        if home := host.environ.get(entry.home):
            yield from self._in_root(home, entry.home)
        if root := host.cuda_path():
            yield from self._in_root(root, CUDA_PATH)
        else:
            self.tried.append("CUDA_PATH and CUDA_HOME, which are not set")
        for root in host.system_toolkits():
            yield from self._in_root(root, SYSTEM_TOOLKIT)
        for pattern in entry.system:
            for folder in self._system_folders(pattern):
                yield from self._in_folder(folder, PROGRAM_FILES if entry.kind == LIBRARY else INSTALL_DIR)

    def everywhere(self) -> Iterator[Match]:
        yield from self.in_environment()
        yield from self.on_machine()

    def failure(self) -> str:
        entry = self.entry
        if entry.package:
            remedy = f"Install it with `pip install {entry.package}`, or set {entry.home or CUDA_PATH}."
        elif entry.kind == LIBRARY:
            remedy = "It is part of the NVIDIA display driver: install that."
        else:
            remedy = "Install the CUDA Toolkit and set CUDA_PATH."
        places = "".join(f"\n  {place}" for place in dict.fromkeys(self.tried))
        filenames = ", ".join(self.filenames)
        return f"cannot find the {entry.kind} {entry.name!r} ({filenames}). {remedy} Tried:{places}"

    def _wheel_major(self, wheel: str) -> int | None:
        if len(self.entry.wheels) != len(MAJORS):
            return None
        return MAJORS[self.entry.wheels.index(wheel)]

    def _in_root(self, root: str, found_via: str, major: int | None = None) -> Iterator[Match]:
        entry, host = self.entry, self.host
        layouts = FOLDERS[entry.kind]
        folders = layouts.get(host.platform, layouts.get("windows", "")).format(target=host.target).split()
        for inner in (*entry.within, ""):
            extra = []
            if inner and host.windows and entry.kind == LIBRARY:  # NVVM and CUPTI have layouts of their own.
                extra = ["lib/x64", "lib64"] if host.platform == "win-amd64" else ["lib/arm64"]
            for folder in (*folders, *extra):
                for below in dict.fromkeys((entry.below, "")):
                    path = os.path.join(root, *filter(None, (inner, folder, below)))
                    yield from self._in_folder(path, found_via, major)

    def _in_folder(self, folder: str, found_via: str, major: int | None = None) -> Iterator[Match]:
        self.tried.append(folder)
        for pattern in self.filenames:
            for filename in _matching(folder, pattern):
                runnable = self.host.windows or os.access(os.path.join(folder, filename), os.X_OK)
                if runnable or self.entry.kind != TOOL:
                    yield Match(folder, filename, found_via, major or self.major_of(pattern))

    def major_of(self, filename: str) -> int | None:
        versioned = self.entry.toolkit and self.entry.kind == LIBRARY and self.entry.name != "nvvm"
        if versioned and len(self.filenames) == len(MAJORS) and filename in self.filenames:
            return MAJORS[self.filenames.index(filename)]
        return None

    def _system_folders(self, pattern: str) -> list[str]:
        import glob

        host = self.host
        if pattern.startswith("/") == host.windows:
            return []
        if host.windows:
            root, pattern = host.environ.get(PROGRAM_FILES, ""), pattern.removeprefix("${ProgramFiles}")
        else:
            root = host.system_root
        pattern = pattern.lstrip("/").format(cpu="armv8" if host.platform == "win-arm64" else "x64")
        self.tried.append(os.path.join(root, pattern))
        return _newest_first(glob.glob(os.path.join(glob.escape(root), pattern))) if root else []


def _matching(folder: str, pattern: str) -> list[str]:
    if "*" not in pattern:
        return [pattern] if os.path.isfile(os.path.join(folder, pattern)) else []
    import glob

    return _newest_first(glob.glob(pattern, root_dir=folder))


def _newest_first(names: list[str]) -> list[str]:
    import re

    return sorted(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)], reverse=True)


def supported(kind: str, windows: bool) -> dict[str, Entry]:
    """The entries of a kind that exist on an operating system."""
    return {
        name: entry for name, entry in CATALOG[kind].items() if (entry.windows if windows else entry.linux)
    }
