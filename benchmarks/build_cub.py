"""Builds CUB's C++ algorithms as libraries for the benchmarks. Needs nvcc and an index, but no GPU."""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).parent / "cub" / "peer.cu"
BUILD = Path(__file__).parents[1] / "build" / "cub"
HEADERS = "cuda-cccl==1.2.1"


def build(arch: str) -> Path:
    """The folder that holds a library for each algorithm. Those already built from this source are kept."""
    if not (nvcc := shutil.which("nvcc")):
        raise FileNotFoundError("nvcc is not on PATH, so CUB's C++ algorithms cannot be built")
    include = BUILD / HEADERS / "cuda" / "cccl" / "headers" / "include"
    if not include.exists():
        install = ["pip", "install", "-q", "--no-deps", "--target", BUILD / HEADERS, HEADERS]
        subprocess.run([sys.executable, "-m", *install], check=True)
    text = SOURCE.read_text()
    folder = BUILD / hashlib.sha256(f"{text} {arch} {HEADERS}".encode()).hexdigest()[:16]
    folder.mkdir(exist_ok=True)

    def compile_one(name: str) -> None:
        if not (library := folder / f"{name}.so").exists():
            flags = [
                "-O3",
                "-std=c++17",
                f"-arch={arch}",
                "-shared",
                "-Xcompiler=-fPIC,-s",
                "-cudart=shared",
                "-w",
            ]
            subprocess.run([nvcc, *flags, f"-I{include}", f"-D{name}_", SOURCE, "-o", library], check=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_one, re.findall(r"defined\((\w+)_\)", text)))
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="sm_90")
    print(build(parser.parse_args().arch))
