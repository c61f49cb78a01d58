"""Helpers shared by the components' tests. Never shipped."""

import functools
import os
import subprocess
import sys

_PROBE = """
import ctypes, sys
try:
    driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
except OSError:
    sys.exit("no NVIDIA driver is installed")
count = ctypes.c_int()
if status := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
    sys.exit(f"the driver reports error {status}")
if not count.value:
    sys.exit("the driver sees no device")
"""


@functools.cache
def gpu_missing_reason():
    """Why no GPU can be used, or "" if one can. Asked in a child, independently of the code under test."""
    return subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True).stderr.strip()


def with_clients():
    """The environment of a child that needs the packages of ci/bundle/clients.txt on a GPU test host."""
    path = filter(None, map(os.environ.get, ("PYTHONPATH", "KEEL_CLIENTS_PYTHONPATH")))
    return os.environ | {"PYTHONPATH": os.pathsep.join(path)}
