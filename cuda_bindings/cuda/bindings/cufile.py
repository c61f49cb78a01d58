"""The cuFile API of GPUDirect Storage. A call that fails raises `cuFileError`."""

from cuda.bindings._internal import namespace as _namespace

__getattr__, __dir__ = _namespace.lazy(__name__, "cufile")
