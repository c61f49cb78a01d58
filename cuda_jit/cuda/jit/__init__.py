"""Compiles Python functions for the GPU and the host."""

from cuda.jit._version import __version__

__all__ = ["__version__"]
