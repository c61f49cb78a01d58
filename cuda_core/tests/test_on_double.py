"""Runs the tests in double/, and every GPU test that needs no real hardware, on the libcuda double."""

import os
import subprocess
import sys

import pytest
from keel_testing.core import TESTS, double_environment


@pytest.mark.workspace
def test_suite_passes_on_the_double():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-m",
        "gpu and not hardware",
        TESTS,
    ]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(command, env=environment | double_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
