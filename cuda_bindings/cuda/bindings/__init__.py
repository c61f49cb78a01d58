"""The CUDA C APIs, one to one."""

from cuda.bindings._version import __version__

__all__ = ["__version__"]
