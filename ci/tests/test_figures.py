"""The docs' tables and chart are those that benchmarks/results.json gives."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ROW = {"ours": 2.0, "peer": 3.0, "peer_name": "NumPy", "unit": "ms", "must": 1, "machine": "A machine"}


def report(root, *arguments):
    command = [sys.executable, root / "benchmarks" / "report.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def copy(tmp_path):
    for folder in ("benchmarks", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "README.md", tmp_path)
    return tmp_path


def merge(root, *rows, partial=()):
    """Returns the host target's table, and its row of the README."""
    results = [ROW | {"group": "host"} | row for row in rows]
    (path := root / "run.json").write_text(json.dumps({"partial": partial, "results": results}))
    done = report(root, path)
    assert done.returncode == 0, done.stderr
    table = (root / "docs/performance.md").read_text().split("speeds host -->\n")[1].split("\n\n")[0]
    area = next(line for line in (root / "README.md").read_text().splitlines() if "| The host target" in line)
    return table.splitlines()[2:], area.split(" | ", 1)[1]


def test_the_pages_agree_with_the_results():
    done = report(ROOT, "--check")
    assert done.returncode == 0, done.stderr


def test_a_figure_that_is_changed_by_hand_is_found(copy):
    (readme := copy / "README.md").write_text(readme.read_text().replace(" µs |", "0 µs |"))
    done = report(copy, "--check")
    assert done.returncode == 1 and "README.md" in done.stderr
    assert report(copy).returncode == 0
    assert readme.read_text() == (ROOT / "README.md").read_text()


def test_a_whole_group_replaces_the_old_one_and_a_partial_one_only_its_rows(copy):
    table, area = merge(copy, {"name": "a", "peer": 16.0}, {"name": "b", "peer": 1.0})
    slow = "| b | 2.00 ms | 1.00 ms, NumPy | **0.500** | ≥ 1 |"
    assert table == ["| a | 2.00 ms | 16.0 ms, NumPy | 8.00 | ≥ 1 |", slow]
    assert area == "2.00 | 0.500, b |"
    table, _ = merge(copy, {"name": "a"}, partial=["host"])
    assert table == ["| a | 2.00 ms | 3.00 ms, NumPy | 1.50 | ≥ 1 |", slow]
    assert report(copy, "--check").returncode == 0


def test_a_row_that_failed_is_shown_as_the_worst(copy):
    table, area = merge(copy, {"name": "a"}, {"name": "b", "ours": math.nan})
    assert table[1] == "| b | failed | 3.00 ms, NumPy | **failed** | ≥ 1 |"
    assert area == "1.50 | failed, b |"
