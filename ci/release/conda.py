"""Builds a conda channel. Each package holds a wheel, and its recipe follows from pyproject.toml."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .components import LABEL, Component
from .packages import GLIBC, wheel_of
from .programs import THIS_PYTHON, conda_bin, outside_workspace, run, say

RATTLER_BUILD = "rattler-build=0.63"
# Conda has no extras, so the bindings always bring the libraries of [cu13].
TOOLKIT = ("cuda-nvrtc", "cuda-nvvm-impl", "libcufile", "libnvfatbin", "libnvjitlink")
CONDA_NAMES = {"ml-dtypes": "ml_dtypes", "nvidia-cuda-cccl": "cuda-cccl_linux-64"}


def recipe(component: Component, wheel: Path, python: str) -> dict[str, Any]:
    project = component.project
    needs = [
        f"{CONDA_NAMES.get(need.name, need.name)} {need.specifier}".strip() for need in component.requirements
    ]
    build: dict[str, Any] = {"script": "python -m pip install --no-deps --no-index ./*.whl"}
    if component.is_compiled:
        build |= {"string": f"py{python.replace('.', '')}_0", "dynamic_linking": {"binary_relocation": False}}
        needs += [f"python {python}.*", f"__glibc >={GLIBC}", "libstdcxx"]
    else:
        build |= {"noarch": "python"}
        needs += [f"python {project['requires-python']}"]
    if component.follows_toolkit:
        needs += [f"{name} *" for name in TOOLKIT] + [f"cuda-version {component.version.major}.*"]
    return {
        "package": {"name": component.distribution, "version": f"{component.version}{LABEL}"},
        "source": {"path": str(wheel), "file_name": wheel.name},
        "build": build,
        "requirements": {"host": [f"python {python}.*", "pip"], "run": needs},
        "about": {"summary": project["description"], "license": project["license"]},
    }


def build(component: Component, folder: Path, pythons: Sequence[str] = (THIS_PYTHON,)) -> None:
    """Adds to the channel `folder`/conda, from the wheels in `folder`."""
    say(f"Packaging {component.distribution} {component.version} for conda")
    channel = folder / "conda"
    for python in pythons if component.is_compiled else pythons[:1]:
        with tempfile.TemporaryDirectory() as scratch:
            wheel = Path(shutil.copy(wheel_of(component, folder, python), scratch))
            path = Path(scratch, "recipe.yaml")
            path.write_text(json.dumps(recipe(component, wheel, python), indent=2))  # JSON is YAML.
            options = [
                "--channel=conda-forge",
                "--test=skip",
                "--no-include-recipe",
                f"--output-dir={channel}",
            ]
            run(
                conda_bin(RATTLER_BUILD) / "rattler-build",
                "build",
                "--recipe",
                path,
                *options,
                env=outside_workspace(),
            )
    for leftover in ("bld", "src_cache"):
        shutil.rmtree(channel / leftover, ignore_errors=True)
