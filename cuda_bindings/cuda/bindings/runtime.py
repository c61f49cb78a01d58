"""The CUDA runtime API. Every function returns `(status, *outputs)`."""

from cuda.bindings._internal import namespace as _namespace

__getattr__, __dir__ = _namespace.lazy(__name__, "runtime")


def getLocalRuntimeVersion() -> tuple[int, int | None]:
    """The version of the shared CUDA runtime that is installed.

    `cudaRuntimeGetVersion` gives that of the runtime which is linked into this module.
    """
    import ctypes

    from cuda.pathfinder import load_nvidia_dynamic_lib

    runtime = ctypes.CDLL("cudart", handle=load_nvidia_dynamic_lib("cudart")._handle_uint)
    version = ctypes.c_int()
    status = runtime.cudaRuntimeGetVersion(ctypes.byref(version))
    return __getattr__("cudaError_t")(status), None if status else version.value


class cudaBindingsRuntimeGlobal:
    """Has no members and no effect, as in NVIDIA's package, where it holds private state."""
