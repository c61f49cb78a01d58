"""Keeps Keel and NVIDIA's packages apart: each runs in processes that cannot import the other."""

import os
from typing import Any

# The side "nvidia" is NVIDIA's cuda.compute, and "bindings" its bindings and core.
_FOLDERS = {
    "bindings": ("PEER",),
    "cutile": ("CUTILE",),
    "numba": ("CLIENTS", "PEER"),
    "nvmath": ("CLIENTS", "PEER"),
    "nvidia": ("COMPUTE_PEER", "CLIENTS", "PEER"),
}


def environment(side: str) -> dict[str, str]:
    """A peer's process sees the GPU host's packages, behind the newer ones that ci/gpu.sh has set up."""
    if side == "keel":
        return dict(os.environ)
    paths = (os.environ.get(f"KEEL_{folder}_PYTHONPATH", "") for folder in _FOLDERS.get(side, ()))
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def import_compute(side: str) -> Any:
    import numpy

    numpy.row_stack = numpy.vstack  # type: ignore[attr-defined]  # numba-cuda needs this name, which NumPy removed.
    import cuda.compute
    import cuda.core

    assert cuda.core.__version__.endswith("+keel") == hasattr(cuda.compute, "lazy") == (side == "keel"), side
    return cuda.compute
