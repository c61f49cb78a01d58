"""Runs other programs. Those that only packaging needs come from conda-forge, on first use."""

import functools
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

THIS_PYTHON = "{}.{}".format(*sys.version_info)


class ReleaseError(Exception):
    """Stops a task. The message is all that the user sees."""


def run(*command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Returns what a command prints. If it fails, the error has the end of its output."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise ReleaseError(f"Cannot run {words[0]}: {error.strerror}") from None
    if done.returncode:
        output = "\n".join((done.stdout + done.stderr).splitlines()[-120:])
        raise ReleaseError(f"{output}\n\nThis ended with status {done.returncode}: {shlex.join(words)}")
    return done.stdout


def git(root: Path, *arguments: object) -> str:
    return run("git", *arguments, cwd=root).rstrip()


def say(text: str) -> None:
    print(text, flush=True)


def pixi() -> str:
    if "PIXI_EXE" not in os.environ:
        raise ReleaseError("This step needs pixi: start it with ./pixiw run")
    return os.environ["PIXI_EXE"]


@functools.cache
def conda_bin(*specs: str) -> Path:
    """The bin folder of a cached environment that holds these packages."""
    options = [f"--spec={spec}" for spec in specs]
    prefix = run(pixi(), "exec", "--tls-root-certs=system", *options, "printenv", "CONDA_PREFIX")
    return Path(prefix.strip(), "bin")


def interpreter(version: str) -> Path:
    """A Python X.Y that has pip."""
    return (
        Path(sys.executable) if version == THIS_PYTHON else conda_bin(f"python={version}", "pip") / "python"
    )


def outside_workspace() -> dict[str, str]:
    """The environment, less all that could lead a program to the workspace's packages or to a toolkit."""
    hidden = ("CONDA_", "PIXI_", "PYTEST_", "PYTHONPATH", "CUDA_HOME", "CUDA_PATH")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    folders = (folder for folder in os.get_exec_path() if Path(folder) != Path(sys.prefix, "bin"))
    return environment | {"PATH": os.pathsep.join(folders)}
