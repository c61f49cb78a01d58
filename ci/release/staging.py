"""Makes releases in a temporary worktree. The checkout changes only at the end, by a fast-forward."""

import contextlib
import hashlib
import itertools
import shutil
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import compatibility, packages, plans
from .components import Component, Version, components, faults, set_version, with_requirements
from .installs import Environment
from .plans import Plan
from .programs import THIS_PYTHON, ReleaseError, git, say

# Tests may need these. Those that pixi.toml has are installed, at its versions.
TEST_PACKAGES = (
    "cuda-toolkit",
    "nvidia-nvjitlink",
    "cloudpickle",
    "cython",
    "dask",
    "distributed",
    "hypothesis",
    "ml-dtypes",
    "numpy",
    "pytest",
    "pytest-xdist",
)


def pinned(root: Path, names: Sequence[str]) -> dict[str, str]:
    """pixi.toml's requirements on these packages, in pip's terms."""
    table = tomllib.loads((root / "pixi.toml").read_text())["pypi-dependencies"]
    found = {name: table[name] for name in names if name in table}
    return {
        name: name + (pin if isinstance(pin, str) else f"[{','.join(pin['extras'])}]{pin['version']}")
        for name, pin in found.items()
    }


def _checksum(file: Path) -> str:
    """A line for `sha256sum --check`."""
    return f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}"


class Stage:
    def __init__(self, root: Path, scratch: Path, pythons: Sequence[str]) -> None:
        self.root, self.tree, self._dist = root, scratch / "tree", scratch / "dist"
        self.environment = Environment.create(scratch / "venv")
        if (rustc := root / ".pixi/envs/rust/bin/rustc").exists():  # The worktree has none of its own.
            self.environment.variables.setdefault("RUSTC", str(rustc))
        self._pythons = list(dict.fromkeys([THIS_PYTHON, *pythons]))
        self._files: dict[str, list[Path]] = {}  # Of each new tag.

    def install(self, component: Component, plan: Plan | None = None) -> None:
        """Builds and installs a component. With a plan, that is its next release."""
        if plan:
            set_version(component, plan.version)
            plans.changelog(component, plan.version, "--yes")
            self._files[component.tag(plan.version)] = packages.build(component, self._dist, self._pythons)
        else:
            packages.build(component, self._dist)
        self.environment.install(packages.wheel_of(component, self._dist))

    def install_last_release(self, component: Component) -> None:
        """What users have is the last release, whatever has been committed since."""
        if last := component.last_release():
            tag, tree = component.tag(last), self.tree.with_name(component.name)
            git(self.root, "clone", "--quiet", "--branch", tag, self.root, tree)
            component = Component(tree, component.name)
            released = git(self.root, "tag", "--list", "--format=%(contents)", tag)
            for wheel in (self.root / "dist").glob(packages.wheel_pattern(component)):
                if _checksum(wheel) in released:
                    return self.environment.install(wheel)
        self.install(component)

    def test(self, component: Component) -> None:
        """Records the installed API, which may need optional packages, and runs the component's tests."""
        tools = pinned(self.tree, TEST_PACKAGES)
        self.environment.install(*tools.values())
        self.environment.require_keel(with_requirements(component))
        api = self.environment.python(compatibility.SURFACE, f"cuda.{component.name}")
        compatibility.write_snapshot(component, api)
        options = ["-q", "-m", "not workspace", *(["-n", "auto"] if "pytest-xdist" in tools else [])]
        report = self.environment.python("-m", "pytest", *options, component.folder / "tests", cwd=self.tree)
        say(f"Tested {component.distribution}: {report.splitlines()[-1]}")

    def land(self, subject: str) -> None:
        git(self.tree, "add", "--all")
        git(self.tree, "commit", "--message", subject)
        commit = git(self.tree, "rev-parse", "HEAD")
        with contextlib.ExitStack() as undo:
            for tag, files in self._files.items():
                message = "\n".join([subject, "", *map(_checksum, files)])
                git(self.root, "tag", "--annotate", "--message", message, tag, commit)
                undo.callback(git, self.root, "tag", "--delete", tag)
            git(self.root, "merge", "--ff-only", commit)
            undo.pop_all()
        (self.root / "dist").mkdir(exist_ok=True)
        for file in itertools.chain(*self._files.values()):
            shutil.copy(file, self.root / "dist")
        say(
            f"Committed, and tagged {', '.join(self._files)}. The packages are in dist/; nothing is uploaded."
        )


@contextlib.contextmanager
def staged(root: Path, pythons: Sequence[str]) -> Iterator[Stage]:
    if changes := git(root, "status", "--short"):
        raise ReleaseError(f"A release is made from a commit. Commit or stash these first:\n{changes}")
    if problems := [fault for component in components(root) for fault in faults(component)]:
        raise ReleaseError("\n".join(problems))
    git(root, "var", "GIT_COMMITTER_IDENT")  # Fails now, not after the tests, if git has no identity.
    with tempfile.TemporaryDirectory() as scratch:
        stage = Stage(root, Path(scratch), pythons)
        git(root, "worktree", "add", "--detach", stage.tree)
        try:
            yield stage
        finally:
            git(root, "worktree", "remove", "--force", stage.tree)


def release(component: Component, wanted: Version | None, pythons: Sequence[str], dry_run: bool) -> None:
    plan = plans.plan(component, compatibility.current_api(component), wanted)
    say(f"{plan}\n")
    if dry_run:
        say("Nothing was changed. Without --dry-run this is built, tested, committed and tagged.")
        return
    with staged(component.root, pythons) as stage:
        *requirements, released = with_requirements(Component(stage.tree, component.name))
        for requirement in requirements:
            stage.install_last_release(requirement)
        stage.install(released, plan)
        stage.test(released)
        stage.land(f"Release {component.distribution} {plan.version}")
