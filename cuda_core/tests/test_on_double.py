"""Runs the tests in double/, and every GPU test that needs no real hardware, on the libcuda double."""

import os
import subprocess
import sys

import pytest
from keel_testing.core import ROOT, TESTS, double_environment, run_python

PEER = ROOT / "build" / "peer-bindings"
# The editable install of our bindings would otherwise come before PYTHONPATH.
HIDE_OUR_BINDINGS = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "cuda_bindings" not in type(finder).__module__]
"""


@pytest.mark.workspace
@pytest.mark.parametrize("bindings", ["keel", "nvidia"])
def test_suite_passes_on_the_double(bindings, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment |= double_environment()
    if bindings == "nvidia":
        if not PEER.is_dir():
            pytest.skip("needs NVIDIA's packages: ./pixiw run fetch-peer")
        (tmp_path / "sitecustomize.py").write_text(HIDE_OUR_BINDINGS)
        environment["PYTHONPATH"] = f"{tmp_path}{os.pathsep}{PEER}"
        where = run_python("from cuda.bindings import driver; print(driver.__file__)", **environment)
        assert where.startswith(str(PEER))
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
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
