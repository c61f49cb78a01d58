"""Pickles functions together with their source, without which another process could not compile them."""

from __future__ import annotations

import functools
import io
import linecache
import marshal
import pickle
import sys
import zlib
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from cuda.jit._language.errors import CompileError
from cuda.jit._language.source import Source

_PYTHON = "{}.{}".format(*sys.version_info)


class portable:
    """Wraps a function so that it pickles with its captures, and with the source of all that it may compile.

    Use it for work that is sent to other processes, as by Dask, from a script or a notebook. The captures
    are copied now. Functions that can be imported travel by name. It needs cloudpickle.
    """

    __module__ = "cuda.jit"

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"portable() takes a function, not {type(function).__name__}")
        self._pickled = _dumps(function)

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        return pickle.loads(self._pickled)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._function(*args, **keywords)

    def __getstate__(self) -> dict[str, bytes]:
        return {"_pickled": self._pickled}

    def __keel_expand__(self) -> tuple[None, Any]:
        return None, self._function


def _dumps(value: object) -> bytes:
    file = io.BytesIO()
    _pickler()(file).dump(value)
    return file.getvalue()


@functools.cache
def _pickler() -> type[pickle.Pickler]:
    try:
        import cloudpickle
    except ModuleNotFoundError:
        raise ModuleNotFoundError("Sending a function by value needs cloudpickle: pip install it") from None

    class Pickler(cloudpickle.Pickler):
        """cloudpickle meets a function before its code, and the code only if the function goes by value."""

        def __init__(self, file: io.BytesIO) -> None:
            super().__init__(file)
            self.owners: dict[int, FunctionType] = {}
            self.texts: dict[str, str] = {}  # So that a file is written once.

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, FunctionType):
                self.owners[id(value.__code__)] = value
            elif id(value) in self.owners and (text := _text(self.owners[id(value)])):
                return _load_code, (marshal.dumps(value), self.texts.setdefault(text, text), _PYTHON)
            return super().reducer_override(value)

    return Pickler


def _text(function: FunctionType) -> str | None:
    try:
        return "".join(Source(function).lines)
    except CompileError:  # It may never be compiled. If it is, the other process says what is wrong.
        return None


def _load_code(marshalled: bytes, text: str, python: str = _PYTHON) -> CodeType:
    if python != _PYTHON:
        raise pickle.UnpicklingError(
            f"This function was pickled as bytecode of Python {python}, which Python {_PYTHON} cannot run. "
            "Use the same Python on both sides, or define the function in a module that both can import."
        )
    code = marshal.loads(marshalled)
    return _with_source(code, code.co_filename, text)


@functools.cache
def _with_source(code: CodeType, filename: str, text: str) -> CodeType:
    """The compiler knows code by its identity, so each arrival of one definition gives the same object."""
    if "".join(linecache.getlines(filename)) == text:
        return code
    filename = f"{filename} (sent as {zlib.crc32(text.encode(errors='replace')):08x})"
    linecache.cache[filename] = (len(text), None, io.StringIO(text).readlines(), filename)
    return _renamed(code, filename)


def _renamed(code: CodeType, filename: str) -> CodeType:
    constants = (_renamed(one, filename) if isinstance(one, CodeType) else one for one in code.co_consts)
    return code.replace(co_filename=filename, co_consts=tuple(constants))
