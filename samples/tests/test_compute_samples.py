import collections
import json
import os
import re
import runpy
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from keel_testing import gpu_missing_reason
from keel_testing.cluster import cluster
from keel_testing.core import double_environment

SAMPLES = Path(__file__).parents[1] / "cuda_compute"


def run(name, *arguments, **environment):
    command = [sys.executable, SAMPLES / f"{name}.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def counted(*paths, **environment):
    done = run("word_count", "--json", *paths, **environment)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_counts_equal_counter_on_real_text():
    folder = Path(json.__file__).parent
    text = b"\n".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    expected = collections.Counter(re.findall(rb"[a-z\x80-\xff]+", text.lower()))
    assert counted(folder) == {word.decode(errors="backslashreplace"): n for word, n in expected.items()}


def test_awkward_files(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "loop").symlink_to(tmp_path)
    files = {
        "empty": b"",
        "bom": b"\xef\xbb\xbfOne two",
        "inner/crlf": b"TWO\r\none\r\n",
        "latin": b"caf\xe9 \xc3\x89t\xc3\xa9\x00x@y[z",
        "long": b"a" * 100_000,
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    expected = {"one": 2, "two": 2, "caf\\xe9": 1, "Été": 1, "x": 1, "y": 1, "z": 1, "a" * 100_000: 1}
    assert counted(tmp_path) == expected
    assert counted("empty", KEEL_CALLER_CWD=str(tmp_path)) == {}
    assert run("word_count", tmp_path / "empty").stdout.startswith("0 words")
    assert "\\xc9t" in run("word_count", tmp_path / "latin", PYTHONIOENCODING="ascii").stdout


def test_a_missing_path_is_a_one_line_error(tmp_path):
    done = run("word_count", tmp_path / "absent")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"word_count: cannot read {tmp_path / 'absent'}: No such file or directory\n"


def test_a_reader_that_leaves_early_and_a_missing_compiler(tmp_path):
    command = [
        sys.executable,
        SAMPLES / "word_count.py",
        "--json",
        Path(collections.__file__).parents[1] / "email",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as counting:
        counting.stdout.close()
        assert counting.stderr.read() == b""
    done = run("word_count", __file__, CXX="absent", CUDA_VISIBLE_DEVICES="", KEEL_CACHE_DIR=str(tmp_path))
    assert done.stderr.startswith("word_count: Running on NumPy") and done.stderr.count("\n") == 1


def test_the_report_names_the_device_and_the_stages():
    report = run("word_count").stdout
    assert ("no GPU" in report) == bool(gpu_missing_reason())
    assert re.search(r"self +[\d,]+ #{40}\n", report)
    for stage in ("select word starts", "hash", "sort", "count runs", "rank"):
        assert re.search(rf"{stage} +[\d.]+ ms", report)


def test_words_whose_hashes_collide_stay_apart(monkeypatch):
    from cuda import compute

    monkeypatch.setattr(compute, "map", lambda starts, _: np.zeros(len(starts), np.uint64))
    count_words = runpy.run_path(str(SAMPLES / "word_count.py"))["count_words"]
    examples, counts = count_words(np.frombuffer(b" to TO top to ", np.uint8), lambda name: nullcontext())
    assert (examples.tolist(), counts.tolist()) == ([1, 7, 11], [2, 1, 1])


@pytest.mark.workspace
@pytest.mark.parametrize("name", ["word_count", "group_by", "nearest_neighbours"])
def test_a_gpu_that_is_full_is_not_taken_for_none(name):
    program = f"""
import ctypes, runpy
ctypes.CDLL("libcuda.so.1").double_fail_next(b"cuDevicePrimaryCtxRetain", 2)
runpy.run_path({str(SAMPLES / f"{name}.py")!r}, run_name="__main__")"""
    variables = os.environ | double_environment()
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=variables)
    assert (done.returncode, done.stdout) == (1, "") and "OUT_OF_MEMORY" in done.stderr


def test_group_by():
    random = np.random.default_rng(0)
    shop, units = random.integers(100, 106, 10**6), random.integers(1, 9, 10**6)
    price = random.lognormal(2, 0.5, 10**6).astype(np.float32)
    rows = np.array(
        re.findall(r"shop (\d+): (\d+) units, revenue (\d+), top price (\S+)", run("group_by").stdout), float
    )
    expected = [
        (k, units[shop == k].sum(), (price * units)[shop == k].sum(), price[shop == k].max())
        for k in range(100, 106)
    ]
    assert rows == pytest.approx(np.array(expected), rel=1e-4)


def test_nearest_neighbours():
    random = np.random.default_rng(0)
    distances = np.linalg.norm(random.random((10**6, 8), np.float32) - random.random(8, np.float32), axis=1)
    rows = re.findall(r"point (\d+)", run("nearest_neighbours").stdout)
    assert list(map(int, rows)) == np.argsort(distances)[:5].tolist()


def test_word_count_on_a_cluster(tmp_path):
    (tmp_path / "text").write_bytes(b"Some words cross the pieces' edges " * 500_000)
    with cluster() as client:
        done = run("word_count", "--json", "--scheduler", client.scheduler.address, tmp_path / "text")
    assert json.loads(done.stdout) == dict.fromkeys(
        ["some", "words", "cross", "the", "pieces", "edges"], 500_000
    )
    assert done.stderr.endswith("3 of 3 pieces\n")
    done = run("word_count", "--scheduler", "nonsense://", tmp_path / "text")
    assert done.stderr.startswith("word_count: cannot use the scheduler") and done.stderr.count("\n") == 1
