"""Finding headers, archives, bitcode and tools. Nothing here loads a library or starts a process."""

import os
import sys

from cuda.pathfinder._catalog import ARCHIVE, BITCODE, CATALOG, HEADERS, LIBRARY, TOOL
from cuda.pathfinder._errors import BitcodeLibNotFoundError, StaticLibNotFoundError, UnknownNameError
from cuda.pathfinder._host import Host
from cuda.pathfinder._libraries import major_in_use
from cuda.pathfinder._results import LocatedBitcodeLib, LocatedHeaderDir, LocatedStaticLib
from cuda.pathfinder._search import Match, Search, supported

_WINDOWS = sys.platform == "win32"
SUPPORTED_HEADERS_CTK = {name: e.linux[0] for name, e in supported(HEADERS, _WINDOWS).items() if e.toolkit}
SUPPORTED_STATIC_LIBS = tuple(supported(ARCHIVE, _WINDOWS))
SUPPORTED_BITCODE_LIBS = tuple(supported(BITCODE, _WINDOWS))
SUPPORTED_BINARY_UTILITIES = tuple(supported(TOOL, _WINDOWS))

_found: dict[tuple[str, str, int | None], tuple[Match, str]] = {}


def find(kind: str, name: str, host: Host, major: int | None = None) -> tuple[Match | None, Search]:
    """The best match. Toolkit headers are of the same CUDA major version as the NVRTC that will read them."""
    entries = supported(kind, host.windows)
    if name not in entries:
        raise UnknownNameError(
            f"unknown {kind} {name!r}; known on this platform: {', '.join(sorted(entries))}"
        )
    entry = entries[name]
    if entry.toolkit and major is None:
        compiler = next(Search(CATALOG[LIBRARY]["nvrtc"], host).in_environment(), None)
        major = compiler.major if compiler else None
    search = Search(entry, host, major)
    for match in search.everywhere():
        if kind == HEADERS and entry.toolkit and major:
            found = match.major or (header_version(match.folder) or (None,))[0]
            if found not in (None, major):
                search.tried.append(f"{match.folder}, which is for CUDA {found} and not {major}")
                continue
        return match, search
    return None, search


def header_version(folder: str) -> tuple[int, int] | None:
    """The major and minor CUDA version of the toolkit that an include folder belongs to."""
    for relative in (".", "..", "../../include"):  # The toolkit's own folder, CCCL's and NVVM's.
        try:
            with open(os.path.join(folder, relative, "cuda_runtime_api.h"), "rb") as header:
                for line in header:
                    if line.startswith(b"#define CUDART_VERSION"):
                        return divmod(int(line.split()[2]) // 10, 100)
        except OSError:
            continue
    return None


def _locate(kind: str, name: str, error: type[Exception] | None = None) -> tuple[Match, str] | None:
    """The match, and the real path of its file, or of its folder for headers."""
    key = kind, name, major_in_use()
    if key not in _found:
        match, search = find(kind, name, Host.current(), major_in_use())
        if match is None:
            if error:
                raise error(search.failure())
            return None
        _found[key] = match, os.path.realpath(match.folder if kind == HEADERS else match.path)
    return _found[key]


def locate_nvidia_header_directory(libname: str) -> LocatedHeaderDir | None:
    """The include folder of a library such as "cudart" or "cccl" and how it was found, or None."""
    if not (found := _locate(HEADERS, libname)):
        return None
    match, path = found
    return LocatedHeaderDir(path, match.found_via)


def find_nvidia_header_directory(libname: str) -> str | None:
    """The include folder of a library such as "cudart" or "cccl", or None."""
    located = locate_nvidia_header_directory(libname)
    return located.abs_path if located else None


def locate_static_lib(name: str) -> LocatedStaticLib:
    """An archive such as "cudadevrt" and how it was found. Raises StaticLibNotFoundError."""
    found = _locate(ARCHIVE, name, StaticLibNotFoundError)
    assert found
    match, path = found
    return LocatedStaticLib(name, path, match.filename, match.found_via)


def find_static_lib(name: str) -> str:
    """The path of an archive such as "cudadevrt". Raises StaticLibNotFoundError."""
    return locate_static_lib(name).abs_path


def locate_bitcode_lib(name: str) -> LocatedBitcodeLib:
    """A bitcode library such as "device" and how it was found. Raises BitcodeLibNotFoundError."""
    found = _locate(BITCODE, name, BitcodeLibNotFoundError)
    assert found
    match, path = found
    return LocatedBitcodeLib(name, path, match.filename, match.found_via)


def find_bitcode_lib(name: str) -> str:
    """The path of a bitcode library such as "device". Raises BitcodeLibNotFoundError."""
    return locate_bitcode_lib(name).abs_path


def find_nvidia_binary_utility(utility_name: str) -> str | None:
    """The path of a tool such as "nvcc" or "nvdisasm", or None."""
    found = _locate(TOOL, utility_name)
    return found[1] if found else None


for _finder in (
    locate_nvidia_header_directory,
    find_static_lib,
    find_bitcode_lib,
    find_nvidia_binary_utility,
):
    _finder.cache_clear = _found.clear  # type: ignore[union-attr]
