"""Loads each library named on the command line, and prints a line of JSON about it.

This runs in a child of the doctor, because a broken library or driver may crash or hang.
"""

import ctypes
import json
import os
import sys
from typing import Any

from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

# Functions that give a major and a minor version, and those that give 1000 * major + 10 * minor.
_PAIR = {"nvrtc": "nvrtcVersion", "nvJitLink": "nvJitLinkVersion", "nvfatbin": "nvFatbinVersion"}
_PACKED = {"cuda": "cuDriverGetVersion", "cudart": "cudaRuntimeGetVersion"}
_COMPUTE_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.


def _version(name: str, library: ctypes.CDLL) -> str | None:
    first, second = ctypes.c_int(), ctypes.c_int()
    query = getattr(library, _PAIR.get(name) or _PACKED.get(name, ""), None)
    if query is None or query(ctypes.byref(first), *[ctypes.byref(second)] * (name in _PAIR)):
        return None
    major, minor = (first.value, second.value) if name in _PAIR else divmod(first.value // 10, 100)
    return f"{major}.{minor}"


def _gpus(driver: ctypes.CDLL) -> dict[str, Any]:
    def ask(function: str, output: Any, *arguments: Any) -> Any:
        outputs = [] if output is None else [ctypes.byref(output)]
        if status := getattr(driver, function)(*outputs, *arguments):
            name = ctypes.c_char_p()
            driver.cuGetErrorName(status, ctypes.byref(name))
            raise OSError(f"{function} gave {(name.value or b'error').decode()} ({status})")
        return None if output is None else output.value

    gpus = []
    try:
        ask("cuInit", None, 0)
        for index in range(ask("cuDeviceGetCount", ctypes.c_int())):
            device = ask("cuDeviceGet", ctypes.c_int(), index)
            major, minor = (
                ask("cuDeviceGetAttribute", ctypes.c_int(), a, device) for a in _COMPUTE_CAPABILITY
            )
            gpus.append(
                {
                    "name": ask("cuDeviceGetName", ctypes.create_string_buffer(256), 256, device).decode(),
                    "compute_capability": f"{major}.{minor}",
                    "memory_bytes": ask("cuDeviceTotalMem_v2", ctypes.c_size_t(), device),
                }
            )
    except OSError as error:
        return {"gpus": gpus, "gpu_error": str(error)}
    return {"gpus": gpus}


def describe(name: str) -> dict[str, Any]:
    try:
        loaded = load_nvidia_dynamic_lib(name)
    except DynamicLibNotFoundError as error:
        return {"error": str(error)}
    library = ctypes.CDLL(name, handle=loaded._handle_uint)
    found = {"path": loaded.abs_path, "found_via": loaded.found_via, "version": _version(name, library)}
    return found | _gpus(library) if name == "cuda" else found


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w", buffering=1) as results:
        os.dup2(2, 1)  # Some libraries print as they load.
        for argument in sys.argv[1:]:
            print(json.dumps(describe(argument)), file=results)
