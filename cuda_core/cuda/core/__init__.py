"""Devices, streams, memory, programs and graphs."""

from cuda.core._version import __version__

__all__ = ["__version__"]
