"""Installs Keel outside the checkout, in each way that a user can, and proves that it is Keel that runs."""

import collections
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .components import LABEL, Component, components
from .packages import sdist_of, wheel_of
from .programs import THIS_PYTHON, ReleaseError, interpreter, outside_workspace, pixi, run, say

SOURCES = ("wheel", "sdist", "git", "conda")
WORDS = ["to", "be", "or", "not", "to", "be", "counted"] * 1000

# Takes pairs of a component's name and its version.
IS_KEEL = """
import importlib, importlib.metadata, sys
for name, version in zip(sys.argv[1::2], sys.argv[2::2]):
    module = importlib.import_module(f"cuda.{name}")
    found = [one.version for one in importlib.metadata.distributions(name=f"cuda-{name}")]
    if [module.__version__] != found or found != [version] or not module.__file__.startswith(sys.prefix):
        sys.exit(f"{module.__file__} is {module.__version__} of the installed {found}, not {version}")
"""
HAS_TOOLKIT = """
import sys
from cuda import core, pathfinder
options = core.ProgramOptions(arch="sm_90")
assert core.Program("__global__ void k() {}", "c++", options).compile("cubin").code
for name in ("nvrtc", "nvJitLink", "nvvm", "nvfatbin"):
    path = pathfinder.load_nvidia_dynamic_lib(name).abs_path
    assert path.startswith(sys.prefix), f"{name} did not come with the packages: {path}"
"""


class Environment:
    """A Python installation that cannot see the workspace."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.variables = outside_workspace() | {"KEEL_CACHE_DIR": str(prefix / "keel-cache")}

    @classmethod
    def create(cls, prefix: Path, python: str = THIS_PYTHON) -> "Environment":
        run(interpreter(python), "-m", "venv", "--without-pip", prefix)
        return cls(prefix)

    def python(self, *arguments: object, cwd: Path | None = None) -> str:
        return run(
            self.prefix / "bin" / "python", "-P", *arguments, cwd=cwd or self.prefix, env=self.variables
        )

    def install(self, *requirements: object) -> None:
        """With the public index enabled, as it is for a user."""
        pip = [sys.executable, "-m", "pip", "--python", self.prefix / "bin" / "python"]
        run(*pip, "install", "--no-compile", *requirements, env=self.variables)

    def require_keel(self, installed: list[Component]) -> None:
        with_code = [one for one in installed if one.has_code]
        self.python(
            "-c", IS_KEEL, *(word for one in with_code for word in (one.name, f"{one.version}{LABEL}"))
        )

    def count_words(self, root: Path) -> None:
        sample = shutil.copy(root / "samples" / "cuda_compute" / "word_count.py", self.prefix)
        (text := self.prefix / "words.txt").write_text(" ".join(WORDS))
        if (counted := json.loads(self.python(sample, "--json", text))) != collections.Counter(WORDS):
            raise ReleaseError(f"The word count is wrong: {counted}")

    def run_readmes(self, root: Path) -> None:
        """Their examples assert their own results."""
        for page in (root / "README.md", *root.glob("cuda_*/README.md")):
            if examples := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
                (script := self.prefix / "examples.py").write_text("\n".join(examples))
                self.python(script)


def _requirement(component: Component, source: str, folder: Path, python: str) -> str:
    if source == "git":
        url = f"git+{component.root.as_uri()}#subdirectory={component.folder.name}"
    else:
        url = (
            wheel_of(component, folder, python) if source == "wheel" else sdist_of(component, folder)
        ).as_uri()
    # The math libraries take over a gigabyte, and none of them runs without a GPU.
    has_extra = "cu13" in component.project.get("optional-dependencies", {}) and component.name != "math"
    extra = "[cu13]" if has_extra else ""
    return f"{component.distribution}{extra} @ {url}"


def _with_pip(
    root: Path, source: str, folder: Path, python: str, scratch: Path
) -> tuple[Environment, Callable[[str], object]]:
    everything = components(root)
    first = everything[0]
    requirements = [_requirement(component, source, folder, python) for component in everything]
    environment = Environment.create(scratch / "venv", python)
    environment.install(requirements[0])
    if len(alone := list(environment.prefix.glob("lib/*/site-packages/*.dist-info"))) != 1:
        raise ReleaseError(f"{first.distribution} does not install alone: {[path.stem for path in alone]}")
    environment.require_keel([first])
    environment.python("-c", f"from cuda.{first.name} import *")
    say(f"  {first.distribution} installs alone")
    environment.install(*requirements)
    return environment, environment.install


def _with_conda(
    root: Path, folder: Path, python: str, scratch: Path
) -> tuple[Environment, Callable[[str], object]]:
    if not (channel := folder / "conda").is_dir():
        raise ReleaseError(f"There is no {channel}; ./pixiw run conda-dist builds it")

    def call(*arguments: str) -> None:
        run(pixi(), *arguments, cwd=scratch, env=outside_workspace())

    call("init", f"--channel={channel.as_uri()}", "--channel=conda-forge")
    (scratch / ".pixi").mkdir(exist_ok=True)
    shutil.copy(root / ".pixi" / "config.toml", scratch / ".pixi")
    call("add", f"python={python}", *(one.distribution for one in components(root)))
    return Environment(scratch / ".pixi" / "envs" / "default"), lambda name: call("add", name)


def test(root: Path, source: str, folder: Path, python: str = THIS_PYTHON) -> None:
    say(f"Installing from {source}, on Python {python}")
    with tempfile.TemporaryDirectory() as scratch:
        if source == "conda":
            environment, install = _with_conda(root, folder, python, Path(scratch))
        else:
            environment, install = _with_pip(root, source, folder, python, Path(scratch))
        environment.require_keel(components(root))
        environment.python("-c", HAS_TOOLKIT)
        environment.count_words(root)
        environment.run_readmes(root)
        say(f"  the {LABEL} builds are imported, NVRTC compiles, and the demo and the READMEs' examples run")
        install("numba-cuda")
        install("cuda-cccl")
        environment.require_keel(components(root))
        environment.count_words(root)
        say(f"  after asking for numba-cuda and cuda-cccl, the {LABEL} builds still run and count right")
