"""The nvFatbin API, which packs device code into fatbins. A call that fails raises `nvFatbinError`."""

from cuda.bindings._internal import namespace as _namespace

__getattr__, __dir__ = _namespace.lazy(__name__, "nvfatbin")
