"""Runs the endurance tests on the libcuda double, where they can show leaks of the host's memory."""

import pytest
from keel_testing.core import assert_tests_pass, double_environment


@pytest.mark.workspace
def test_endurance_on_the_double():
    assert_tests_pass(double_environment(), "-m", "not hardware", "stress/test_endurance.py")
