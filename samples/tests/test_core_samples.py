import re
import subprocess
import sys
from pathlib import Path

import pytest
from keel_testing import with_clients

SAMPLES = Path(__file__).parents[1] / "cuda_core"
LAST_LINES = {
    "checkpoint": "The process is running, and its values still sum to 499500",
    "graph_loop": "27 reaches 1 in 111 steps",
    "green_contexts": "The contexts used 16 and 16 multiprocessors, with 0 in common",
    "ipc": "The consumer summed 1048576 threes to 3145728",
    "one_buffer": "Four libraries worked on one buffer, and the spectrum matches NumPy's",
    "saxpy": "saxpy of 1000000 items on .* matches NumPy",
}


def test_every_sample_is_listed():
    assert {sample.stem for sample in SAMPLES.glob("*.py")} == set(LAST_LINES)


@pytest.mark.gpu
@pytest.mark.parametrize("name", LAST_LINES)
def test_sample(name):
    command = [sys.executable, SAMPLES / f"{name}.py"]
    done = subprocess.run(command, env=with_clients(), capture_output=True, text=True, timeout=55)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(LAST_LINES[name], done.stdout.splitlines()[-1])
