"""The nvJitLink linker's API. A call that fails raises `nvJitLinkError`."""

from cuda.bindings._internal import namespace as _namespace

__getattr__, __dir__ = _namespace.lazy(__name__, "nvjitlink")
