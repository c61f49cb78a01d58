"""NVML functions that take their arguments and give their results in one versioned struct."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from cuda.bindings._internal import engine

_MAX_QUERIES = 8


def function(namespace: Any, name: str, request: dict[str, Any]) -> Callable[..., Any]:
    """
    passed   the arguments that go to the C function itself, before the struct
    takes    for each other argument, the field that it fills
    classes  the versions of the struct, newest first
    grows    the array field whose length the library must be asked for, if any
    returns  the field to return, "" for nothing, or "self"
    """
    call = namespace.get(f".{name}")
    passed, takes, grows, returns = (request[key] for key in ("passed", "takes", "grows", "returns"))
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(argument, kind) for argument in (*passed, *takes)])

    def send(cls: Any, arguments: dict[str, Any]) -> Any:
        struct = cls()
        for argument, field in takes.items():
            value, codec = arguments[argument], struct._fields[field].codec
            fixed_length = isinstance(codec, engine.Array) and codec.counter is None
            if fixed_length and isinstance(value, bytes):
                value = value.ljust(codec.size, b"\0")
            setattr(struct, field, value)
        leading = [arguments[argument] for argument in passed]
        if grows:
            fill(lambda: call(*leading, struct), struct, grows, namespace.get("InsufficientSizeError"))
        else:
            call(*leading, struct)
        return struct if returns == "self" else getattr(struct, returns) if returns else None

    def bound(*args: Any, **kwargs: Any) -> Any:
        try:
            arguments = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{name}{signature}: {error}") from None
        *newer, oldest = request["classes"]
        for cls in newer:
            try:
                return send(namespace.get(cls), arguments)
            except namespace.get("ArgumentVersionMismatchError"):
                continue
        return send(namespace.get(oldest), arguments)

    bound.__name__ = bound.__qualname__ = name
    bound.__module__, bound.__doc__ = namespace.module, call.__doc__.partition("\n")[0]
    bound.__signature__ = signature  # type: ignore[attr-defined]
    return bound


def fill(call: Callable[[], object], struct: Any, name: str, too_small: type[Exception]) -> None:
    """Calls until an array field has room for as many items as the library reports."""
    field, capacity = struct._fields[name], 0
    for attempts_left in reversed(range(_MAX_QUERIES)):
        try:
            call()
        except too_small:
            if not attempts_left or (capacity and field.reported(struct) <= capacity):
                raise
        if field.reported(struct) <= capacity:
            return
        capacity = field.reported(struct)
        field.reserve(struct, capacity)
