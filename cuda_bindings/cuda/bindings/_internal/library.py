"""One C library: its tables, its shims, and the addresses of its functions."""

from __future__ import annotations

import marshal
import os
import sys

from cuda.bindings._internal.engine import symbol_address

PER_THREAD_VARIABLE = "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"
_WORDS_PER_ENTRY = 3  # keel::Entry in shims.hpp.

_libraries: dict[str, Library] = {}
_per_thread: bool | None = None


def library(name: str) -> Library:
    return _libraries.get(name) or _libraries.setdefault(name, Library(name))


def flag(variable: str) -> bool:
    """An environment variable that is off when unset, empty or 0."""
    value = os.environ.get(variable, "").strip() or "0"
    try:
        return int(value) != 0
    except ValueError:
        raise ValueError(f"{variable} is {value!r}; expected 0 or 1") from None


def _uses_per_thread_stream() -> bool:
    """Read once, so that all functions agree on what stream 0 means."""
    global _per_thread
    if _per_thread is None:
        _per_thread = flag(PER_THREAD_VARIABLE)
    return _per_thread


class Library:
    """Creating one loads nothing of CUDA's; the first call to `address` does."""

    def __init__(self, name: str) -> None:
        module = f"cuda.bindings._internal._shims_{name}"
        __import__(module)
        self._entries = sys.modules[module].entries.cast("P")
        self._tables: dict[str, bytes] = marshal.loads(sys.modules[module].tables)
        self.loads_as, self.toolkit, self._symbols = marshal.loads(self._tables[""])
        self._handle = 0

    def table(self, module: str) -> dict[str, bytes]:
        """The marshalled description of each name in one of the Python modules."""
        return marshal.loads(self._tables[module])

    def shim(self, function: str) -> int:
        return self._entries[marshal.loads(self._symbols[function])[0] * _WORDS_PER_ENTRY]

    def find(self, function: str, may_load: bool = True) -> int:
        """The address of a function, or 0 if the installed library lacks it or may not be loaded."""
        index, symbol, per_thread_symbol, _ = marshal.loads(self._symbols[function])
        per_thread = bool(per_thread_symbol) and _uses_per_thread_stream()
        if linked := self._entries[index * _WORDS_PER_ENTRY + 1 + per_thread]:
            return linked

        if not self._handle:  # Only once, since a finalizer that runs as Python exits cannot import.
            if not may_load:
                return 0
            from cuda.pathfinder import load_nvidia_dynamic_lib

            self._handle = load_nvidia_dynamic_lib(self.loads_as)._handle_uint
        return symbol_address(self._handle, (per_thread_symbol if per_thread else symbol).encode())

    def function_pointers(self) -> dict[str, int]:
        """What `find` gives for each function, by `__symbol`."""
        return {f"__{marshal.loads(row)[1]}": self.find(name) for name, row in self._symbols.items()}

    def function_pointer(self, key: str) -> int:
        return self.function_pointers()[key]

    def address(self, function: str) -> int:
        if address := self.find(function):
            return address

        from cuda.bindings._internal.utils import FunctionNotFoundError
        from cuda.pathfinder import load_nvidia_dynamic_lib

        since = marshal.loads(self._symbols[function])[3]
        needs = (
            f"a driver for CUDA {since} or later" if since else f"a newer one, such as CUDA {self.toolkit}'s"
        )
        path = load_nvidia_dynamic_lib(self.loads_as).abs_path
        raise FunctionNotFoundError(f'Function "{function}" not found in {path}: it needs {needs}')
