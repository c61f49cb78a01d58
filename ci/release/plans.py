"""Decides the next version of a component, from the change in its API and its changelog entries."""

import sys
from dataclasses import dataclass
from pathlib import Path

from . import compatibility
from .compatibility import Difference
from .components import FIRST_MIRROR_PATCH, Component, Version, pinning
from .programs import ReleaseError, git, run

TOWNCRIER = Path(__file__).with_name("towncrier.toml")
SHOWN = 30


@dataclass(frozen=True)
class Plan:
    component: Component
    version: Version
    reason: str
    difference: Difference

    def __str__(self) -> str:
        component, changes = self.component, [*self.difference.broken, *self.difference.added]
        lines = [f"{component.distribution} {self.version}: {self.reason}."]
        lines += [f"  {change}" for change in changes[:SHOWN]]
        lines += [f"  and {len(changes) - SHOWN} more"] if len(changes) > SHOWN else []
        lines += [f"Tag: {component.tag(self.version)}"]
        if self.version != component.version and (others := pinning(component)):
            lines += [f"Pins to move: {', '.join(other.distribution for other in others)}"]
        return "\n".join([*lines, "", changelog(component, self.version, "--draft").strip()])


def changelog(component: Component, version: Version, mode: str) -> str:
    options = ["--config", TOWNCRIER, "--dir", component.folder, "--version", version]
    return run(sys.executable, "-m", "towncrier", "build", *options, mode, cwd=component.root)


def _least_version(component: Component, last: Version | None, difference: Difference) -> tuple[Version, str]:
    if last is None:
        return component.version, "the first tagged release" + " for this toolkit" * component.follows_toolkit
    if component.is_mirror:
        return last._replace(patch=last.patch + 1), f"a patch of {last}, since major.minor is NVIDIA's level"
    if difference.broken or component.fragments("breaking"):
        return Version(last.major + 1, 0, 0), f"a major version, since it breaks {last}"
    if difference.added or component.fragments("added") or component.fragments("deprecated"):
        return Version(last.major, last.minor + 1, 0), f"a minor version, since it adds to {last}"
    return last._replace(patch=last.patch + 1), f"a patch, since it has the API of {last}"


def plan(component: Component, api: str | None, wanted: Version | None = None) -> Plan:
    """`api` is None for bindings that are not yet built. They are compared once they are."""
    last, difference = component.last_release(), Difference()
    if api is not None and (released := compatibility.released_api(component)):
        difference = compatibility.enforce(component, released, api, str(last))
    if not component.fragments():
        raise ReleaseError(f"{component.folder.name}/changes has no entry, so there is nothing to release")
    least, reason = _least_version(component, last, difference)
    if wanted and wanted < least:
        raise ReleaseError(
            f"{component.distribution} cannot be {wanted}. It must be at least {least}: {reason}"
        )
    if wanted and component.follows_toolkit and wanted[:2] != least[:2]:
        raise ReleaseError(f"The bindings' major.minor follows the toolkit: use release-toolkit for {wanted}")
    version = wanted or least
    if component.is_mirror and version.patch < FIRST_MIRROR_PATCH:
        first = version._replace(patch=FIRST_MIRROR_PATCH)
        raise ReleaseError(f"NVIDIA's patch releases would outrank {version}: that level starts at {first}")
    if git(component.root, "tag", "--list", component.tag(version)):
        raise ReleaseError(f"The tag {component.tag(version)} exists already, on another branch")
    return Plan(component, version, reason if version == least else "as asked", difference)
