"""The exceptions of the modules that raise: one class per library, and for some one per status."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _spelled(enum: Any, code: int) -> str:
    return f"{enum(code).name if code in enum else 'UNKNOWN'} ({int(code)})"


def _text(cls: Any, status: int) -> str:
    if not cls._describe:
        return ""
    if not cls._typed:
        return cls._namespace.get(cls._describe)(status)
    # Asking for the text can itself fail, so v2 asks through the module that does not raise.
    older = __import__(cls._namespace.module.replace(".v2.", "."), fromlist=[cls._describe])
    return (getattr(older, cls._describe)(status)[1] or b"").decode()


def _init(self: Any, status: int) -> None:
    """`NAME (code): the library's text`."""
    self.status = self._enum(status) if self._typed and status in self._enum else status
    Exception.__init__(self, ": ".join(filter(None, (_spelled(self._enum, status), _text(self, status)))))


def _init_nvml(self: Any, status: int) -> None:
    self.status = status
    Exception.__init__(self, _text(self, status))


def _init_cufile(self: Any, status: int, cu_err: int | None = None) -> None:
    self.status, self.cuda_error = status, cu_err
    if status in self._enum:
        message = f"{_spelled(self._enum, status)}: {_text(self, status)}"
    else:  # cuFile passes on the errors of the file system.
        message = f"errno {status}: {os.strerror(status)}"
    if cu_err is not None:
        from cuda.bindings import driver

        message += f"; CUDA status: {_spelled(driver.CUresult, cu_err)}"
    Exception.__init__(self, message)


def _reduce(self: Any) -> tuple[Any, ...]:
    return type(self), (self.status, self.cuda_error) if hasattr(self, "cuda_error") else (self.status,)


def define(namespace: Any, name: str, enum: str, describe: str, base: str = "") -> type:
    if base:
        return type(name, (namespace.get(base),), {"__module__": namespace.module})
    members = {
        "__module__": namespace.module,
        "__doc__": "A call failed. `status` is the library's code.",
        "__init__": {"NvmlError": _init_nvml, "cuFileError": _init_cufile}.get(name, _init),
        "__reduce__": _reduce,
        "_namespace": namespace,
        "_enum": namespace.get(enum),
        "_describe": describe,
        "_typed": ".v2." in namespace.module,
    }
    return type(name, (Exception,), members)


def factory(namespace: Any, base: str, subclasses: dict[int, str]) -> Callable[[str, int, int], Exception]:
    """Makes the exception for a call that failed."""

    def make(function: str, code: int, detail: int) -> Exception:
        cls = namespace.get(subclasses.get(code, base))
        if base != "cuFileError":
            error = cls(code)
        elif code < 0:  # A transfer: -1 with errno as the detail, or a negated status.
            error = cls(detail if code == -1 else -code)
        else:
            error = cls(code, detail or None)
        error.add_note(f"raised by {namespace.module}.{function.lstrip('.')}()")
        return error

    return make
