"""Runs each reader's fuzzer from a fixed seed. The scripts also take libFuzzer's options."""

import subprocess
import sys
from pathlib import Path

import pytest

RUNS = {"serialized": 200_000, "cache": 50_000, "front_end": 3_000}


@pytest.mark.workspace
@pytest.mark.parametrize("reader", RUNS)
def test_damaged_input_gets_a_clear_error(reader, tmp_path):
    script = Path(__file__).parent / "fuzz" / f"{reader}.py"
    options = [f"-runs={RUNS[reader]}", "-seed=1", "-max_len=128", "-len_control=0", "-timeout=60"]
    done = subprocess.run([sys.executable, script, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    assert f"Done {RUNS[reader]} runs" in done.stderr
