"""The one way to deprecate a public name. A component that needs it holds a symlink in its package.

The release tool reads the marks that these functions leave, and refuses to remove a name that had none.
"""

from __future__ import annotations

import functools
import sys
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Marked = TypeVar("Marked", bound=Callable[..., Any])


def warn_deprecated(what: str, *, use: str, stacklevel: int = 1) -> None:
    """For an argument or an option. `stacklevel` counts from the caller, as it does for `warnings.warn`."""
    warnings.warn(_message(what, use), DeprecationWarning, stacklevel=stacklevel + 1)


def _message(what: str, use: str) -> str:
    if not use.strip():
        raise ValueError(f"The deprecation of {what} must name its replacement")
    return f"{what} is deprecated: use {use}"


def deprecated(*, use: str) -> Callable[[Marked], Marked]:
    """Decorates a function, a method, a property's getter or a class."""

    def mark(target: Any) -> Any:
        message, called = _message(target.__qualname__, use), target
        if isinstance(target, type):
            hook = "__new__" if target.__init__ is object.__init__ else "__init__"  # type: ignore[misc]
            called = getattr(target, hook)

        @functools.wraps(called)
        def warning(*args: Any, **kwargs: Any) -> Any:
            warnings.warn(message, DeprecationWarning, stacklevel=2)
            return called(*args, **kwargs)

        marked: Any = warning
        if isinstance(target, type):
            setattr(marked := target, hook, warning)
        marked.__deprecated__ = message
        return marked

    return mark


def deprecate_name(module: str, name: str, value: object, *, use: str) -> None:
    """For a constant or a former name: `module.name` gives `value`, with a warning."""
    namespace = vars(sys.modules[module])
    if "__deprecated_names__" not in namespace:
        others = namespace.get("__getattr__")
        names = namespace["__deprecated_names__"] = {}

        def find(wanted: str) -> object:
            if wanted in names:
                warnings.warn(names[wanted][1], DeprecationWarning, stacklevel=2)
                return names[wanted][0]
            if others:
                return others(wanted)
            raise AttributeError(f"module {module!r} has no attribute {wanted!r}")

        namespace["__getattr__"] = find
    namespace["__deprecated_names__"][name] = value, _message(f"{module}.{name}", use)
