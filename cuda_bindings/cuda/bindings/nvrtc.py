"""The NVRTC compiler's API. Every function returns `(status, *outputs)`."""

from cuda.bindings._internal import namespace as _namespace

__getattr__, __dir__ = _namespace.lazy(__name__, "nvrtc")
