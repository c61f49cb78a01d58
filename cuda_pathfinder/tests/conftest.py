import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import cuda.pathfinder


class Machine:
    """A made-up environment, for a Python that sees nothing but pathfinder and the standard library."""

    def __init__(self, root):
        self.root, self.environ = root, {}
        (root / "site" / "cuda").mkdir(parents=True)
        (root / "site" / "cuda" / "pathfinder").symlink_to(Path(cuda.pathfinder.__file__).parent)

    def write(self, path, text=""):
        (path := self.root / path).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return str(path)

    def library(self, path, source="", links=()):
        path = self.write(path)
        command = ["cc", "-xc", "-", "-xnone", "-shared", "-fPIC", f"-Wl,-soname,{os.path.basename(path)}"]
        subprocess.run(
            [*command, "-Wl,--no-as-needed", *links, "-o", path], input=source.encode(), check=True
        )
        return path

    def python(self, *arguments):
        environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(self.root / "site"), **self.environ}
        command = [sys.executable, "-S", *arguments]
        return subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)

    def load(self, *names, first=""):
        """The fields of each result, or the text of the error."""
        child = self.python("-c", _LOAD.replace("FIRST", first), *names)
        assert child.returncode == 0, child.stderr
        return [json.loads(line) for line in child.stdout.splitlines()]


_LOAD = """
import ctypes, json, sys
from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib
FIRST
for name in sys.argv[1:]:
    try:
        print(json.dumps(vars(load_nvidia_dynamic_lib(name))))
    except DynamicLibNotFoundError as error:
        print(json.dumps(str(error)))
"""


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve())
