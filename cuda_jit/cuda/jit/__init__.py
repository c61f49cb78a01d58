"""Compiles Python functions for the GPU and the host."""

from cuda.jit._captures import constant
from cuda.jit._errors import CompileError
from cuda.jit._version import __version__

__all__ = ["CompileError", "__version__", "clear_cache", "constant"]


def clear_cache() -> None:
    """Delete every entry of the disk cache. Code that is already loaded stays loaded."""
    from cuda.jit import _cache

    _cache.clear()
