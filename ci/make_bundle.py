"""Writes build/gpu-bundle: all that ci/gpu.sh needs on a GPU host with no network.

It holds Keel's wheels, a folder of wheels for each list in ci/bundle, the Rust kernels of the tests,
samples and benchmarks as built for sm_90, the Rust programs, and C++ CUB if nvcc is here.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUNDLE = ROOT / "build" / "gpu-bundle"
COMPONENTS = ("pathfinder", "bindings", "core", "jit", "compute", "math", "tile")
LIMIT = 48 * 2**20


def python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}{' '.join(command)} failed")
    return done.stdout.strip()


def build_wheels() -> None:
    shutil.rmtree(BUNDLE / "keel", ignore_errors=True)
    for name in COMPONENTS:
        python("-m", "build", "--wheel", "--no-isolation", "--outdir", BUNDLE / "keel", f"cuda_{name}")


def download_peers() -> None:
    for wanted in sorted((ROOT / "ci" / "bundle").glob("*.txt")):
        shutil.rmtree(folder := BUNDLE / wanted.stem, ignore_errors=True)
        python("-m", "pip", "download", "--no-deps", "--only-binary=:all:", "-r", wanted, "-d", folder)


def save_rust_kernels() -> None:
    """They go in an archive, since gpu.sh takes every folder for one of wheels."""
    os.environ.pop("KEEL_RUST_SAVED", None)
    os.environ.setdefault("RUSTC", str(ROOT / ".pixi" / "envs" / "rust" / "bin" / "rustc"))
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "rust")).mkdir()
        for source in [*ROOT.glob("samples/cuda_jit_rust/*.rs"), ROOT / "benchmarks" / "jit_rust.rs"]:
            python(source.with_suffix(".py"), "--save", folder)
        python("-P", ROOT / "ci" / "testing" / "keel_testing" / "rust.py", folder)
        shutil.make_archive(str(BUNDLE / "rust"), "xztar", scratch, "rust")


def save_cub() -> None:
    if shutil.which("nvcc"):
        libraries = python(ROOT / "benchmarks" / "build_cub.py").splitlines()[-1]
        shutil.make_archive(str(BUNDLE / "cub"), "xztar", libraries)
    else:
        print("nvcc is not on PATH, so the benchmarks will have no C++ CUB to compare with.")


PARTS = {"keel": build_wheels, "peers": download_peers, "rust": save_rust_kernels, "cub": save_cub}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"renew only these, of {', '.join(PARTS)}")
    chosen = parser.parse_args().parts
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if not chosen:
        shutil.rmtree(BUNDLE, ignore_errors=True)
    BUNDLE.mkdir(parents=True, exist_ok=True)
    for part in chosen or PARTS:
        PARTS[part]()
    size = sum(path.stat().st_size for path in BUNDLE.rglob("*"))
    print(f"{BUNDLE.relative_to(ROOT)}: {size / 2**20:.1f} MiB")
    if size > LIMIT:
        sys.exit(f"The bundle must stay under {LIMIT >> 20} MiB")


if __name__ == "__main__":
    main()
