"""As Python exits nothing can be imported, yet a finalizer may then be the first to call a function."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import os
{before}

class Late:
    def __del__(self):
        os.write(1, repr({late}).encode())

late = Late()
"""
CAPSULES = """
import ctypes
from cuda.bindings import cynvrtc

def exported(name, api=ctypes.pythonapi):
    api.PyCapsule_GetName.restype, api.PyCapsule_GetPointer.restype = ctypes.c_char_p, ctypes.c_void_p
    capsule = ctypes.py_object(cynvrtc.__pyx_capi__[name])
    address = api.PyCapsule_GetPointer(capsule, api.PyCapsule_GetName(capsule))
    return ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(address)

count = ctypes.pointer(ctypes.c_int())
exported("nvrtcGetNumSupportedArchs")(count)
destroy = exported("nvrtcDestroyProgram")
"""


@pytest.mark.parametrize(
    ("before", "late", "expected"),
    [
        (
            "from cuda.bindings import nvrtc; program = nvrtc.nvrtcCreateProgram(b'', b'a', 0, [], [])[1]",
            "nvrtc.nvrtcDestroyProgram(program)[0].name",
            "'NVRTC_SUCCESS'",
        ),
        (
            "from cuda.bindings.v2 import nvrtc; program = nvrtc.create_program(b'', b'a', [], [])",
            "nvrtc.destroy_program(program)",
            "None",
        ),
        ("from cuda.bindings import driver; driver.cuInit(0)", "int(driver.cuStreamQuery(0)[0])", "0"),
        (CAPSULES, "destroy(None)", "4"),  # NVRTC_ERROR_INVALID_PROGRAM
    ],
    ids=["nvrtc", "v2", "driver", "cython"],
)
def test_a_first_call_from_a_finalizer(stand_in, before, late, expected):
    command = [sys.executable, "-c", PROGRAM.format(before=before, late=late)]
    child = subprocess.run(command, env=os.environ | stand_in, capture_output=True, text=True, timeout=60)
    assert (child.stdout, child.stderr) == (expected, "")
