"""Finds CUDA libraries, headers and tools."""

from cuda.pathfinder._version import __version__

__all__ = ["__version__"]
