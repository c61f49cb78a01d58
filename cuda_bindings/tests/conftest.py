import inspect
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1]))  # For the generator, which no wheel holds.


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """The environment of a process whose driver is stand_in_driver.c."""
    folder, source = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("stand_in_driver.c")
    link = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run(["cc", source, *link], check=True)
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture
def in_child():
    """A decorator that runs a function's body in a new interpreter, which must succeed and print nothing.

    A process loads each library, and reads each setting, only once.
    """

    def with_environment(**environment):
        def run(function):
            _, definition, rest = textwrap.dedent(inspect.getsource(function)).partition("def ")
            command = [
                sys.executable,
                "-X",
                "faulthandler",
                "-c",
                f"{definition}{rest}\n{function.__name__}()",
            ]
            child = subprocess.run(
                command, env=os.environ | environment, capture_output=True, text=True, timeout=60
            )
            assert (child.returncode, child.stdout + child.stderr) == (0, ""), child.stderr

        return run

    return with_environment
