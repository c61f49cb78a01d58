"""Loading shared libraries, each once, with their dependencies first."""

import _thread
import os
import sys

from cuda.pathfinder._catalog import CATALOG, LIBRARY, MAJORS, Entry
from cuda.pathfinder._errors import (
    DynamicLibNotAvailableError,
    DynamicLibNotFoundError,
    DynamicLibUnknownError,
)
from cuda.pathfinder._host import Host
from cuda.pathfinder._results import LoadedDL
from cuda.pathfinder._search import ALREADY_LOADED, SYSTEM_LOADER, WHEEL, Match, Search, supported

SUPPORTED_NVIDIA_LIBNAMES = tuple(
    name for name, entry in supported(LIBRARY, sys.platform == "win32").items() if entry.toolkit
)

_lock = _thread.RLock()
_loaded: dict[str, LoadedDL] = {}
# The first toolkit library whose CUDA major version is known. Later wheels must be of that version.
_anchor: tuple[int, str] | None = None


def load_nvidia_dynamic_lib(libname: str) -> LoadedDL:
    """Loads a library, such as "nvrtc" or "cublas", and returns the same result ever after.

    A copy that the process has already loaded wins. Then come wheels, conda, the system's loader, the
    library's own variable (such as CUDNN_PATH), CUDA_PATH or CUDA_HOME, and a system-wide toolkit.
    The driver's libraries, "cuda" and "nvml", come only from the system's loader.
    """
    if libname not in _loaded:
        with _lock:
            if libname not in _loaded:
                library = _load(_entry(libname))
                if libname == "nvrtc" and library.abs_path:
                    _load_nvrtc_builtins(os.path.dirname(library.abs_path))
                _loaded[libname] = library
    return _loaded[libname]


load_nvidia_dynamic_lib.cache_clear = _loaded.clear  # type: ignore[attr-defined]


def major_in_use() -> int | None:
    """The CUDA major version of the toolkit libraries loaded so far."""
    return _anchor[0] if _anchor else None


def _entry(libname: str) -> Entry:
    import struct

    if (bits := 8 * struct.calcsize("P")) != 64 and sys.platform != "win32":  # Host refuses that one.
        raise DynamicLibNotAvailableError(f"CUDA's libraries are 64-bit, but this Python is {bits}-bit")
    if libname not in CATALOG[LIBRARY]:
        raise DynamicLibUnknownError(
            f"unknown library {libname!r}; known: {', '.join(sorted(CATALOG[LIBRARY]))}"
        )
    if libname not in supported(LIBRARY, sys.platform == "win32"):
        raise DynamicLibNotAvailableError(f"the library {libname!r} does not exist for {sys.platform}")
    return CATALOG[LIBRARY][libname]


def _load(entry: Entry) -> LoadedDL:
    from cuda.pathfinder import _loader

    search = Search(entry, Host.current(), major_in_use())
    filenames = sorted(search.filenames, key=lambda name: search.major_of(name) != search.major)
    for filename in filenames:
        if handle := _loader.loaded(filename):
            _note_major(entry, search.major_of(filename), _loader.path_of(handle))
            return LoadedDL(_loader.path_of(handle), True, handle, ALREADY_LOADED)

    from_driver = not entry.wheels
    if not from_driver and (match := next(search.in_environment(), None)):
        return _load_match(entry, match)

    missing_dependency = _load_dependencies(entry)
    for filename in filenames:
        try:
            handle = _loader.load(filename, entry.deep_bind)
        except OSError as error:
            search.tried.append(f"the system's loader: {error}")
        else:
            _note_major(entry, search.major_of(filename), _loader.path_of(handle))
            return LoadedDL(_loader.path_of(handle), False, handle, SYSTEM_LOADER)

    if not from_driver and (match := next(search.on_machine(), None)):
        return _load_match(entry, match)
    raise DynamicLibNotFoundError(search.failure()) from missing_dependency


def _load_match(entry: Entry, match: Match) -> LoadedDL:
    from cuda.pathfinder import _loader

    global _anchor
    if entry.toolkit and _anchor and match.found_via == WHEEL and match.major != _anchor[0]:
        major, first = _anchor
        package = entry.package + ("" if major == MAJORS[0] else f"-cu{major}")
        raise DynamicLibNotFoundError(
            f"{entry.name} is installed only for CUDA {match.major} ({match.path}), but this process already "
            f"uses CUDA {major} ({first}). Run `pip install {package}`, or keep one version's wheels only."
        )
    before = _anchor
    _note_major(entry, match.major, match.path)  # First, so that its dependencies follow it.
    missing_dependency = _load_dependencies(entry)
    try:
        handle = _loader.load(match.path, entry.deep_bind)
    except OSError as error:
        _anchor = before
        because = f"\nIt needs a library that is missing: {missing_dependency}" if missing_dependency else ""
        raise DynamicLibNotFoundError(f"found {match.path}, but cannot load it: {error}{because}") from None
    return LoadedDL(os.path.abspath(match.path), False, handle, match.found_via)


def _load_dependencies(entry: Entry) -> DynamicLibNotFoundError | None:
    """Returns the first failure. The loader has the last word: it may still find one through an RPATH."""
    failure = None
    for name in (*entry.needs, *entry.wants):
        try:
            load_nvidia_dynamic_lib(name)
        except DynamicLibNotFoundError as error:
            failure = failure or (error if name in entry.needs else None)
    return failure


def _load_nvrtc_builtins(folder: str) -> None:
    """NVRTC opens this companion by bare name, and some wheels, 13.0's among them, have no RPATH to it."""
    from cuda.pathfinder import _loader

    for filename in os.listdir(folder):
        if filename.startswith("libnvrtc-builtins.so.") and filename.count(".") == 3:
            path = os.path.join(folder, filename)
            try:
                _loader.load(path)
            except OSError as error:
                raise DynamicLibNotFoundError(f"found {path}, but cannot load it: {error}") from None


def _note_major(entry: Entry, major: int | None, path: str) -> None:
    global _anchor
    # cuRAND's file name is no guide: some CUDA 13 releases keep CUDA 12's.
    if _anchor is None and entry.toolkit and major and entry.name != "curand":
        _anchor = major, path
