"""Lets the samples run on a machine that lacks Rust or a GPU.

With KEEL_RUST_SAVED set to a folder, they load their kernels from there. With `--save FOLDER` they write
them there. With no GPU they compile and assemble them, and stop.
"""

import os
import sys
import tempfile
from pathlib import Path

from cuda.core import CUDAError, Device
from cuda.jit import rust


def crate_of(sample, **options):
    """The module of the Rust file that has the sample's name."""
    source = Path(sample).with_suffix(".rs")
    if folder := os.environ.get("KEEL_RUST_SAVED"):
        return rust.load(Path(folder, f"{source.stem}.keel"))
    return rust.compile(source, **options)


def gpu_for(sample, module):
    """The GPU, made current. Call it once the module has been asked for all its kernels."""
    if sys.argv[1:2] != ["--save"]:
        try:
            device = Device()
        except CUDAError:
            print("There is no GPU, so nothing will run")
        else:
            device.set_current()
            return device
    with tempfile.TemporaryDirectory() as scratch:
        module.save(Path(sys.argv[2] if sys.argv[2:] else scratch, f"{Path(sample).stem}.keel"), "sm_90")
    print("Compiled and assembled for sm_90")
    sys.exit()
