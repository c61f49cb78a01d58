"""numba-cuda asks this module whether the library is installed."""

from cuda.bindings._internal.library import library


def _inspect_function_pointer(name: str) -> int:
    """The address of the function `__name`, or 0 if the installed library lacks it."""
    return library("nvvm").find(name.removeprefix("__"))
