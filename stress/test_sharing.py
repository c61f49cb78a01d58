"""Many threads and processes at once, and a compile cache that is mistreated."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cuda import compute, core

CROWD = 16
JOB = """
    import numpy as np
    from cuda import compute
    items = compute.ProxyArray("i8")
    built = compute.make_unary_transform(d_in=items, d_out=items, op=abs, compute_capability=90)
    print(compute.lazy(np.arange(10)).map(lambda v: v * v).sum(), b"ELF" in built.serialize())
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KEEL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run(prelude=""):
    program = textwrap.dedent(prelude) + textwrap.dedent(JOB)
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def assert_right(done, warning=None):
    assert (done.returncode, done.stdout) == (0, "285 True\n"), done.stderr
    assert warning in done.stderr if warning else not done.stderr


@pytest.mark.parametrize("on_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_threads_compile_and_run_at_once(folder, on_gpu):
    together, kinds = threading.Barrier(CROWD), ["i2", "i4", "i8", "u4"]

    def work(number):
        stream = core.Device().create_stream() if on_gpu else None
        x = np.random.default_rng(number).integers(0, 1000, 200_000).astype(kinds[number % 4])
        placed = core.Array.from_numpy(x, stream=stream) if on_gpu else x
        together.wait()
        for _ in range(10):
            shifted = compute.lazy(placed, stream=stream).map(lambda v: v + number)
            assert int(shifted.sum()) == x.sum() + number * len(x)
            ordered = compute.sort(placed, stream=stream)
            assert np.array_equal(ordered.to_numpy() if on_gpu else ordered, np.sort(x))
        return number

    compute.clear_all_caches()
    with ThreadPoolExecutor(CROWD) as pool:
        assert list(pool.map(work, range(CROWD))) == list(range(CROWD))


@pytest.mark.parametrize("limit", [1 << 30, 20_000], ids=["roomy", "always evicting"])
def test_processes_share_an_empty_cache(folder, monkeypatch, limit):
    monkeypatch.setenv("KEEL_CACHE_BYTES", str(limit))
    with ThreadPoolExecutor(CROWD) as pool:
        for done in pool.map(run, [""] * CROWD):
            assert_right(done)
    assert {path.suffix for path in folder.iterdir()} <= {".entry"}
    assert sum(path.stat().st_size for path in folder.iterdir()) <= limit


@pytest.mark.parametrize("writes", range(3))
def test_a_process_is_killed_while_it_writes(folder, writes):
    prelude = f"""
        import os, signal
        replace, left = os.replace, [None] * {writes}
        def die_half_way(partial, entry):
            if left:
                return left.pop() or replace(partial, entry)
            os.truncate(partial, os.path.getsize(partial) // 2)
            os.kill(os.getpid(), signal.SIGKILL)
        os.replace = die_half_way
    """
    assert run(prelude).returncode == -signal.SIGKILL
    assert_right(run())


@pytest.mark.parametrize("kept", [0, 0.5])
def test_every_entry_is_cut_short(folder, kept):
    assert_right(run())
    sizes = {entry: entry.stat().st_size for entry in folder.iterdir()}
    for entry, size in sizes.items():
        os.truncate(entry, int(size * kept))
    assert_right(run())
    assert {entry: entry.stat().st_size for entry in folder.iterdir()} == sizes


@pytest.mark.parametrize(
    ("step", "code", "reason"), [("open", "EROFS", "Read-only"), ("os.rename", "ENOSPC", "No space left")]
)
def test_a_folder_that_cannot_be_written(folder, step, code, reason):
    """The errors are injected: permissions do not stop root, and a full disk needs a mount."""
    prelude = f"""
        import errno, os, sys
        def refuse(event, given):
            if event == "{step}" and str(given[0]).endswith(".partial"):
                raise OSError(errno.{code}, os.strerror(errno.{code}))
        sys.addaudithook(refuse)
    """
    assert_right(run(prelude), reason)
    assert not list(folder.iterdir())
    assert_right(run())
