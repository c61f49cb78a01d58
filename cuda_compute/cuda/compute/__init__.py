"""Parallel algorithms with operators written in Python."""

from cuda.compute._version import __version__

__all__ = ["__version__"]
