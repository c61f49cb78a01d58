"""Runs the manual's examples. Those of cuda.jit are among its own tests."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TUTORIALS = [f"docs/tutorials/{name}.md" for name in ("compute", "kernel", "tiles", "numba")]
PAGES = {
    "README.md": (),
    "docs/bindings.md": pytest.mark.workspace,
    "cuda_compute/README.md": (),
    "docs/compute.md": (),
    "docs/dask.md": (),
    "cuda_math/README.md": (),
    "docs/math.md": (),
    "docs/core.md": pytest.mark.gpu,
    "docs/pathfinder.md": pytest.mark.workspace,
    "docs/stability.md": (),
    "docs/streams.md": [pytest.mark.gpu, pytest.mark.hardware],
    "cuda_tile/README.md": (),
    "docs/cutile.md": (),
    "docs/debugging.md": (),
    "docs/internals.md": (),
    **dict.fromkeys(TUTORIALS, ()),
    "docs/tutorials/pytorch.md": [pytest.mark.gpu, pytest.mark.hardware],  # Only those machines have PyTorch.
}


def run(page, folder, arrays="numpy"):
    examples = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S))
    assert examples and (arrays == "numpy" or "import numpy as xp" in examples)
    (script := folder / "examples.py").write_text(examples.replace("numpy as xp", f"{arrays} as xp"))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("page", [pytest.param(page, marks=marks) for page, marks in PAGES.items()])
def test_the_examples_run(page, tmp_path):
    run(page, tmp_path)


@pytest.mark.gpu
@pytest.mark.hardware
@pytest.mark.parametrize(
    "page",
    [
        "cuda_compute/README.md",
        "docs/compute.md",
        "docs/dask.md",
        "cuda_math/README.md",
        "docs/math.md",
        "cuda_tile/README.md",
        *TUTORIALS,
    ],
)
def test_the_examples_run_on_a_gpu(page, tmp_path):
    run(page, tmp_path, "cupy")


def test_the_tour_names_files_that_exist():
    tour = (ROOT / "docs" / "internals.md").read_text()
    paths = [ROOT / f"cuda_{name}/cuda" / path for path, name in re.findall(r"`((core|jit)/[\w/.]*)`", tour)]
    paths += [ROOT / "cuda_jit" / "tests" / name for name in re.findall(r"`(test_\w+\.py)`", tour)]
    assert paths and [path for path in paths if not path.exists()] == []


@pytest.mark.parametrize("name", ["core", "jit", "compute", "math", "tile"])
def test_a_readme_names_files_that_exist(name):
    folder = ROOT / f"cuda_{name}" / "cuda" / name
    _, table = (ROOT / f"cuda_{name}/README.md").read_text().split(f"| Path under `cuda/{name}/`")
    paths = re.findall(r"`([\w/.]+)`", " ".join(re.findall(r"^\|(.*?)\|", table, re.M)))
    assert (
        paths
        and [path for path in paths if not (folder / path).exists() and not (folder / f"{path}.py").exists()]
        == []
    )
