"""The CUDA driver API. Every function returns `(status, *outputs)`."""

from cuda.bindings._internal import namespace as _namespace

__getattr__, __dir__ = _namespace.lazy(__name__, "driver")


class cudaBindingsDriverGlobal:
    """Has no members and no effect, as in NVIDIA's package, where it holds private state."""
