import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from keel_testing import gpu_missing_reason

SAMPLES = Path(__file__).parents[1] / "cuda_bindings"
OUTPUT = {
    "device_query": r"Driver \d+\.\d, runtime 13\.\d\nGPU 0: \S.*\n  compute capability  \d+\.\d\n(?s:.*)",
    "vector_add": "Added 100000 pairs\n",
    "graph": "Nodes: KERNEL MEMCPY\nAfter 10 steps of 1: 10\nAfter 3 more of 100: 310\n",
    "jit_link": re.escape("square: [0, 1, 4, 9, 16, 25]\nnegate: [0, -1, -2, -3, -4, -5]\n"),
}


def run(name):
    child = subprocess.run(
        [sys.executable, SAMPLES / f"{name}.py"], capture_output=True, text=True, timeout=120
    )
    assert (child.returncode, child.stderr) == (0, "")
    return child.stdout


@pytest.mark.gpu
@pytest.mark.parametrize("name", sorted(path.stem for path in SAMPLES.glob("*.py")))
def test_sample_prints_the_right_result(name):
    assert re.fullmatch(OUTPUT[name], output := run(name)), output


def test_device_query_runs_with_or_without_a_gpu():
    assert run("device_query").startswith("No GPU: " if gpu_missing_reason() else "Driver ")


def test_linking_needs_no_gpu():
    sample, arch = runpy.run_path(str(SAMPLES / "jit_link.py")), "-arch=sm_90"
    sources = {"kernel": sample["KERNEL"], "op": sample["OPERATORS"]["square"]}
    cubin = sample["link"](
        {name: sample["compile_ltoir"](text, arch) for name, text in sources.items()}, arch
    )
    assert cubin.startswith(b"\x7fELF") and b"apply" in cubin
