"""The components of a checkout: their versions, tags and requirements on each other."""

import graphlib
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from .programs import ReleaseError, git

LABEL = "+keel"
# These mirror a package of NVIDIA's: major.minor is its API level, and the patch outranks all of its patches.
MIRRORS = ("pathfinder", "bindings", "core", "compute", "tile", "cccl")
FIRST_MIRROR_PATCH = 99
SHARED_FILES = ("_build_shared.py", "LICENSE")
OPTIONAL_SHARED_FILES = ("_deprecation.py", "_moved.py")


class Version(NamedTuple):
    major: int
    minor: int
    patch: int

    @classmethod
    def parse(cls, text: str) -> "Version":
        if not (match := re.fullmatch(r"(\d+)\.(\d+)\.(\d+)", text.removesuffix(LABEL))):
            raise ReleaseError(f"{text!r} is not a version of the form X.Y.Z")
        return cls(*map(int, match.groups()))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"


@dataclass(frozen=True)
class Component:
    """The folder cuda_NAME. Every property is read from disk when asked for."""

    root: Path
    name: str

    @property
    def folder(self) -> Path:
        return self.root / f"cuda_{self.name}"

    @property
    def distribution(self) -> str:
        return f"cuda-{self.name}"

    @property
    def pyproject(self) -> Path:
        return self.folder / "pyproject.toml"

    @property
    def version_file(self) -> Path:
        return self.folder / "cuda" / self.name / "_version.py"

    @property
    def snapshot(self) -> Path:
        return self.root / "ci" / "api" / f"{self.name}.txt"

    @property
    def project(self) -> dict[str, Any]:
        return tomllib.loads(self.pyproject.read_text())["project"]

    @property
    def version(self) -> Version:
        return Version.parse(self.project["version"])

    @property
    def is_compiled(self) -> bool:
        return (self.folder / "CMakeLists.txt").exists()

    @property
    def has_code(self) -> bool:
        return (self.folder / "cuda").is_dir()

    @property
    def is_mirror(self) -> bool:
        return self.name in MIRRORS

    @property
    def follows_toolkit(self) -> bool:
        return self.name == "bindings"

    @property
    def requirements(self) -> list[Requirement]:
        return [Requirement(text) for text in self.project.get("dependencies", [])]

    @property
    def linked(self) -> list[Path]:
        """What its packages take from outside its folder, such as the Rust crates."""
        paths = (*self.folder.iterdir(), *self.folder.glob("cuda/**/*"))
        return [path.resolve() for path in paths if path.is_symlink()]

    def fragments(self, kind: str = "*") -> list[Path]:
        """The entries that wait for the next changelog."""
        return sorted(self.folder.glob(f"changes/*.{kind}.md"))

    def tag(self, version: Version) -> str:
        return f"{self.distribution}-v{version}"

    def last_release(self) -> Version | None:
        """For the bindings, the last one for the same toolkit."""
        prefix = f"{self.distribution}-v"
        tags = git(self.root, "tag", "--list", "--merged=HEAD", f"{prefix}*").split()
        versions = [Version.parse(tag.removeprefix(prefix)) for tag in tags]
        if self.follows_toolkit:
            versions = [version for version in versions if version[:2] == self.version[:2]]
        return max(versions, default=None)


def components(root: Path) -> list[Component]:
    """All of them, each after those that it needs."""
    found = [Component(root, path.parent.name[5:]) for path in sorted(root.glob("cuda_*/pyproject.toml"))]
    by_name = {component.distribution: component for component in found}
    needs = {one: [by_name[need.name] for need in one.requirements if need.name in by_name] for one in found}
    return list(graphlib.TopologicalSorter(needs).static_order())


def find(root: Path, name: str) -> Component:
    """The component called `core`, `cuda-core`, `cuda_core` or `cuda.core`."""
    known = {component.name: component for component in components(root)}
    if (short := re.sub(r"^cuda[-_.]|/$", "", name)) not in known:
        raise ReleaseError(f"There is no component {name!r}; expected one of: {', '.join(known)}")
    return known[short]


def with_requirements(component: Component) -> list[Component]:
    """The component and all that it needs, in dependency order."""
    ordered, wanted = components(component.root), {component.distribution}
    for other in reversed(ordered):
        if other.distribution in wanted:
            wanted |= {need.name for need in other.requirements}
    return [other for other in ordered if other.distribution in wanted]


def substitute(path: Path, pattern: str, replacement: str) -> bool:
    """Returns whether the file changed."""
    before = path.read_text()
    if (after := re.sub(pattern, replacement, before, flags=re.MULTILINE)) != before:
        path.write_text(after)
    return after != before


def _pin(component: Component) -> str:
    """Matches another component's exact requirement on this one. The groups are its start and its version."""
    return rf'("{component.distribution}(?:\[[^]]*\])?==)([\d.]+){re.escape(LABEL)}'


def pinning(component: Component) -> list[Component]:
    """The components that require exactly one version of this one."""
    return [
        one for one in components(component.root) if re.search(_pin(component), one.pyproject.read_text())
    ]


def set_version(component: Component, version: Version) -> None:
    """Also moves the pins on it. Each component whose pin moves gets a changelog entry."""
    substitute(component.pyproject, r'^version = ".*"', f'version = "{version}{LABEL}"')
    if component.has_code:
        substitute(component.version_file, r'^__version__ = ".*"', f'__version__ = "{version}{LABEL}"')
    for other in pinning(component):
        if substitute(other.pyproject, _pin(component), rf"\g<1>{version}{LABEL}"):
            add_fragment(other, f"needs-{component.name}", f"Requires {component.distribution} {version}.")


def add_fragment(component: Component, name: str, text: str) -> None:
    (component.folder / "changes").mkdir(exist_ok=True)
    (component.folder / "changes" / f"+{name}.changed.md").write_text(f"{text}\n")


def faults(component: Component) -> Iterator[str]:
    """Shared files that have drifted, and versions that disagree."""
    root, version = component.root, f"{component.version}{LABEL}"
    copies = [component.folder / name for name in SHARED_FILES]
    copies += [path for name in OPTIONAL_SHARED_FILES for path in component.folder.glob(f"cuda/**/{name}")]
    for copy in copies:
        if not copy.is_file() or copy.read_bytes() != (root / copy.name).read_bytes():
            yield f"{copy.relative_to(root)} must be a symlink to {copy.name} at the root, or identical to it"
    if component.is_mirror and component.version.patch < FIRST_MIRROR_PATCH:
        yield f"{component.distribution} must count its patches from {FIRST_MIRROR_PATCH}, but is {version}"
    in_code = not component.has_code or f'"{version}"' in component.version_file.read_text()
    if component.project["version"] != version or not in_code:
        yield f"{component.folder.name}: pyproject.toml and _version.py must both give {version}"
    for other in pinning(component):
        for _, pinned in re.findall(_pin(component), other.pyproject.read_text()):
            if pinned != str(component.version):
                yield f"{other.distribution} requires {component.distribution} {pinned}, not {version}"
