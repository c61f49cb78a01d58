"""The CUDA driver API. A call that fails raises a subclass of `DriverError`."""

from cuda.bindings._internal import namespace as _namespace

__getattr__, __dir__ = _namespace.lazy(__name__, "driver")
