"""The CUDA C APIs, one to one."""

from cuda.bindings._version import __version__

__all__ = ["__version__"]


def __getattr__(name: str) -> object:
    """`utils` needs no import of its own, as in NVIDIA's package."""
    if name != "utils":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return __import__("cuda.bindings.utils", fromlist=["__all__"])
