"""Runs the tests in double/, and every GPU test that needs no real hardware, on the libcuda double.

They run on our bindings and on NVIDIA's, and so do the tests that need no driver.
"""

import os

import pytest
from keel_testing.core import ROOT, TESTS, assert_tests_pass, double_environment, run_python

PEER = ROOT / "build" / "peer-bindings"
# The editable install of our bindings would otherwise come before PYTHONPATH.
HIDE_OUR_BINDINGS = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "cuda_bindings" not in type(finder).__module__]
"""

pytestmark = pytest.mark.workspace


@pytest.fixture
def on_nvidias_bindings(tmp_path):
    """The variables that make a child import them."""
    if not PEER.is_dir():
        pytest.skip("needs NVIDIA's packages: ./pixiw run fetch-peer")
    (tmp_path / "sitecustomize.py").write_text(HIDE_OUR_BINDINGS)
    variables = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{PEER}"}
    where = run_python("from cuda.bindings import driver; print(driver.__file__)", **variables)
    assert where.startswith(str(PEER))
    return variables


def assert_suite_passes(marks, variables):
    assert_tests_pass(variables, "-m", marks, TESTS)


def test_suite_passes_on_the_double():
    assert_suite_passes("gpu and not hardware", double_environment())


def test_suite_passes_on_the_double_and_nvidias_bindings(on_nvidias_bindings):
    assert_suite_passes("gpu and not hardware", double_environment() | on_nvidias_bindings)


def test_what_needs_no_driver_passes_on_nvidias_bindings(on_nvidias_bindings):
    assert_suite_passes("not gpu and not workspace", on_nvidias_bindings)
