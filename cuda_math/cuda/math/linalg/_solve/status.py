"""Whether a factorization has met a singular matrix."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cuda import core, jit
from cuda.math._runtime.plan import is_capturing

_THREADS = 256


class SingularMatrixError(np.linalg.LinAlgError, RuntimeError):
    """A pivot is exactly zero. A matrix that is nearly singular is solved as well as it can be."""


class FactorizeInfo:
    """The status of each factorization of a batch. Reading it waits for those, and for no later work."""

    def __init__(self, parts: list[Any], is_list: bool, stream: int) -> None:
        self._parts, self._is_list, self._is_captured = parts, is_list, is_capturing(stream)
        self._asides = [None if self._is_captured else _aside(part) for part in parts]
        self._value: np.ndarray[Any, Any] | None = None

    def get_value(self, *, stream: Any = None) -> np.ndarray[Any, Any]:
        """For each matrix 0, or the number of its first pivot that is zero, counted from 1."""
        if self._value is None or self._is_captured:  # Each replay of a graph has a status of its own.
            self._value = np.concatenate(list(map(_fetched, self._parts, self._asides)), axis=None)
            self._value.flags.writeable = False
        return self._value

    def raise_if_failed(self, *, stream: Any = None) -> None:
        """Raise `SingularMatrixError` for the first matrix that is singular."""
        if (value := self.get_value()).any():
            first = int(np.flatnonzero(value)[0])
            index = np.unravel_index(first, value.shape if self._is_list else self._parts[0].shape)
            name = f"a[{', '.join(map(str, index))}]" if index else "a"
            pivot = value[first] - 1
            raise SingularMatrixError(f"{name} is singular: pivot {pivot} of its LU factorization is zero")

    def _enforce(self, stream: int) -> None:
        """`raise_if_failed`, but a capture cannot wait. Its graph gets a kernel that reports a fault."""
        if (self._value is not None and not self._is_captured) or not is_capturing(stream):
            self.raise_if_failed()
            return
        for part in self._parts:
            blocks = math.ceil(part.size / _THREADS)
            _require_regular[blocks, _THREADS, core.Stream.from_handle(stream)](part.reshape(-1))


def _aside(part: Any) -> core.Stream | None:
    """A stream that waits for `part` alone. The GPU can then be busy with the solve while the host checks."""
    if not isinstance(part, core.Array):
        return None
    aside = core.Device(part.device_id).create_stream()
    aside.wait(part.stream)
    return aside


def _fetched(part: Any, aside: core.Stream | None) -> np.ndarray[Any, Any]:
    if aside is None:
        return part.to_numpy() if isinstance(part, core.Array) else part
    host = np.empty(part.shape, part.dtype)
    aside.sync()  # Unlike the wait in a copy to pageable memory, this one ends at Ctrl-C.
    part.buffer.copy_to(core.Buffer.from_handle(host.ctypes.data, host.nbytes), stream=aside)
    aside.sync()
    return host


@jit.kernel
def _require_regular(info: Any) -> None:
    k = jit.thread.index()
    if k in info:
        assert info[k] == 0, f"matrix {k} of a is singular"
