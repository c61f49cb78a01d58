import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.gpu
def test_operators_mean_what_they_mean_under_nvidias_package():
    if not (peer := os.environ.get("KEEL_COMPUTE_PEER_PYTHONPATH")):
        pytest.skip("needs NVIDIA's cuda.compute, which ci/gpu.sh sets up")
    command = [sys.executable, "-P", Path(__file__).with_name("operators.py")]
    ours, theirs = (
        json.loads(subprocess.run(command, env=os.environ | extra, stdout=subprocess.PIPE, check=True).stdout)
        for extra in ({}, {"PYTHONPATH": peer})
    )
    assert (ours.pop("is_keel"), theirs.pop("is_keel")) == (True, False)
    for name, values in theirs.items():
        assert ours[name] == pytest.approx(values, rel=1e-14), name
