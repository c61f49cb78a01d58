"""Moves the bindings to a toolkit, and releases the set of components that was tested with it."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from . import compatibility, plans
from .components import (
    FIRST_MIRROR_PATCH,
    LABEL,
    Component,
    Version,
    add_fragment,
    components,
    find,
    set_version,
    substitute,
)
from .programs import ReleaseError, outside_workspace, run, say
from .staging import Stage, pinned, staged

# cuda-toolkit sets only a lower bound on nvJitLink, so that has a pin of its own.
TOOLKIT_PACKAGES = ("cuda-toolkit", "nvidia-nvjitlink")


def _move_pins(stage: Stage, bindings: Component, toolkit: str) -> None:
    """The bindings' build takes any update of the toolkit. The workspace takes today's last one."""
    wanted = {
        name: re.sub("==.*", f"=={toolkit}.*", pin)
        for name, pin in pinned(stage.tree, TOOLKIT_PACKAGES).items()
    }
    if wanted:
        stage.environment.install(*wanted.values())
    for name in wanted:
        exact = stage.environment.python("-c", f"import importlib.metadata as m; print(m.version({name!r}))")
        substitute(stage.tree / "pixi.toml", rf'^({name} = .*?"==)[\d.]+', rf"\g<1>{exact.strip()}")
        substitute(bindings.pyproject, rf'("{name}(?:\[[^]]*\])?==)\d+\.\d+\.\*', rf"\g<1>{toolkit}.*")


def _regenerate(bindings: Component, toolkit: str) -> None:
    command = [sys.executable, "-m", "generator.regenerate", "--toolkit", toolkit]
    *difference, verdict = run(*command, cwd=bindings.folder, env=outside_workspace()).splitlines()
    added, removed = (sum(line.startswith(sign) for line in difference) for sign in "+-")
    say(f"{verdict} It gains {added} lines and loses {removed}.")


def _write_manifest(root: Path, toolkit: str) -> None:
    lines = [f"# The versions that were built and tested together for CUDA {toolkit}."]
    # Constraints may not have extras.
    lines += [re.sub(r"\[.*\]", "", pin) for pin in pinned(root, TOOLKIT_PACKAGES).values()]
    lines += [f"{component.distribution}=={component.version}{LABEL}" for component in components(root)]
    (root / "releases").mkdir(exist_ok=True)
    (root / "releases" / f"cuda-{toolkit}.txt").write_text("\n".join(lines) + "\n")


def release(root: Path, toolkit: str, pythons: Sequence[str]) -> None:
    if not re.fullmatch(r"\d+\.\d+", toolkit):
        raise ReleaseError(f"{toolkit!r} is not a toolkit version of the form X.Y")
    line, major = Version.parse(f"{toolkit}.{FIRST_MIRROR_PATCH}"), find(root, "bindings").version.major
    if line.major != major:
        raise ReleaseError(
            f"The components' requirements, extras and library names are those of CUDA {major}. "
            f"Port them to CUDA {line.major} first."
        )
    with staged(root, pythons) as stage:
        bindings = find(stage.tree, "bindings")
        _move_pins(stage, bindings, toolkit)
        _regenerate(bindings, toolkit)
        if bindings.version[:2] != line[:2]:
            set_version(bindings, line)
        add_fragment(bindings, "toolkit", f"Generated from the headers of CUDA {toolkit}.")
        for component in components(stage.tree):
            if component == bindings:
                stage.install(component, plans.plan(component, None))
            elif component.fragments():
                api = compatibility.current_api(Component(root, component.name))
                stage.install(component, plans.plan(component, api))
            else:
                _require_released(component)
                stage.install_last_release(component)
            stage.test(component)
        _write_manifest(stage.tree, toolkit)
        stage.land(f"Release for CUDA {toolkit}")


def _require_released(component: Component) -> None:
    """The manifest may name a version only if that is the code which was tested."""
    shipped = [component.folder, *component.linked, f":!{component.folder / 'tests'}"]
    last = component.last_release()
    if not last or run("git", "diff", "--name-only", component.tag(last), "--", *shipped, cwd=component.root):
        raise ReleaseError(f"{component.folder.name} has unreleased changes, but no entry in its changes/")
