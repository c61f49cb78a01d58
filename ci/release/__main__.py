"""The command line behind the packaging and release tasks of pixi.toml."""

import argparse
import re
import sys
from pathlib import Path

from . import compatibility, conda, installs, packages, site, staging, toolkit
from .components import Component, Version, components, faults, find
from .programs import THIS_PYTHON, ReleaseError, say


def _python(text: str) -> str:
    if not re.fullmatch(r"3\.\d+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a Python version such as {THIS_PYTHON}")
    return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./pixiw run")
    tasks = parser.add_subparsers(dest="task", required=True)

    def task(name: str, description: str, takes_python: bool = True) -> argparse.ArgumentParser:
        one = tasks.add_parser(name, help=description, description=description)
        if takes_python:
            about = f"may be repeated; by default {THIS_PYTHON}"
            one.add_argument("--python", action="append", type=_python, metavar="X.Y", help=about)
        return one

    for one in (
        task("dist", "Build sdists and wheels into dist/."),
        task("conda-dist", "Build conda packages into dist/conda/, from fresh wheels."),
        task("check", "Check shared files, versions and the public API.", takes_python=False),
        task("api-snapshot", "Record the public API in ci/api/.", takes_python=False),
    ):
        one.add_argument("components", nargs="*", metavar="COMPONENT", help="by default all")
    task("docs", "Build the manual and the API reference into build/site/.", takes_python=False)
    one = task("test-dist", "Install what is in dist/, or the last commit, and run it.")
    one.add_argument("sources", nargs="*", choices=installs.SOURCES, help="by default all")
    one = task("release", "Set the version, write the changelog, build, test, commit and tag.")
    one.add_argument("component")
    one.add_argument("--version", metavar="X.Y.Z", help="by default the lowest that the changes allow")
    one.add_argument("--dry-run", action="store_true", help="only show the plan")
    one = task("release-toolkit", "Regenerate the bindings, then build, test and release the whole set.")
    one.add_argument("toolkit", metavar="X.Y")
    one = task("upload", "Send a released component from dist/ to an index.", takes_python=False)
    one.add_argument("component")
    one.add_argument("--index", required=True, metavar="URL", help="there is no default")
    return parser


def _check(chosen: list[Component]) -> None:
    problems: list[str] = []
    for component in chosen:
        problems += faults(component)
        try:
            difference = compatibility.check(component)
        except ReleaseError as error:
            problems.append(str(error))
        else:
            added, broken = len(difference.added), len(difference.broken)
            say(f"{component.distribution}: {added} additions and {broken} announced breaks")
    if problems:
        raise ReleaseError("\n".join(problems))


def main(arguments: list[str], root: Path) -> None:
    options, dist = _parser().parse_args(arguments), root / "dist"
    pythons = getattr(options, "python", None) or [THIS_PYTHON]
    chosen = [find(root, name) for name in getattr(options, "components", ())] or components(root)
    match options.task:
        case "dist" | "conda-dist":
            for component in chosen:
                for path in packages.build(component, dist, pythons):
                    say(f"  {path.relative_to(root)}, {path.stat().st_size / 1e6:.2f} MB")
                if options.task == "conda-dist":
                    conda.build(component, dist, pythons)
        case "check":
            _check(chosen)
        case "api-snapshot":
            for component in chosen:
                compatibility.write_snapshot(component, compatibility.current_api(component))
        case "docs":
            site.build(root)
        case "test-dist":
            for python in pythons:
                for source in options.sources or installs.SOURCES:
                    installs.test(root, source, dist, python)
        case "release":
            wanted = Version.parse(options.version) if options.version else None
            staging.release(find(root, options.component), wanted, pythons, options.dry_run)
        case "release-toolkit":
            toolkit.release(root, options.toolkit, pythons)
        case "upload":
            packages.upload(find(root, options.component), dist, options.index)


if __name__ == "__main__":
    try:
        main(sys.argv[1:], Path.cwd())
    except ReleaseError as error:
        sys.exit(str(error))
