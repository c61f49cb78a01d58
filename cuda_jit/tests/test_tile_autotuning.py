"""The autotuner. A table stands in for the clock, except where only the result is checked."""

import numpy as np
import pytest
from keel_testing.compute import assert_same

from cuda.jit import CompileError, tile
from cuda.jit.tile import _autotuning


@tile.kernel
def double(z, x):
    z.store(2 * x.load_like(z))


def launch(size, z, x):
    double(tile.partition(z, size), x)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KEEL_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def timed(monkeypatch):
    """The candidates that have been timed. 64 is the fastest."""
    seen = []
    monkeypatch.setattr(
        _autotuning, "_seconds", lambda run, wait: seen.append(run.args[0]) or abs(run.args[0] - 64)
    )
    return seen


def test_the_result_is_right(place):
    x, z = np.arange(100.0), place.put(np.zeros(100))
    tile.autotune([32, 64])(launch)(z, place.put(x))
    assert_same(z, 2 * x)


def test_the_fastest_is_remembered_for_each_class_of_sizes_and_on_disk(timed):
    tuned = tile.autotune([32, 64, 128])(launch)
    for size, total in ((100, 3), (128, 3), (129, 6)):
        assert (tuned.choice(np.zeros(size), np.ones(size)), len(timed)) == (64, total)
    assert (tile.autotune([32, 64, 128])(launch).choice(np.zeros(70), np.ones(70)), len(timed)) == (64, 6)
    assert (tile.autotune([128, 32])(launch).choice(np.zeros(70), np.ones(70)), len(timed)) == (32, 8)


def test_candidates_that_do_not_compile(timed):
    @tile.kernel(warps=1)
    def clear(z):
        z.store(0)

    def run(size, z):
        clear(tile.partition(z, size))

    with pytest.warns(UserWarning, match="tuned without 65536: this tile is too large"):
        assert tile.autotune([65536, 128])(run).choice(np.ones(9)) == 128
    with pytest.raises(CompileError, match="too large"):
        tile.autotune([65536])(run)(np.ones(9))


def test_a_kernel_that_updates_its_output_is_not_repeated():
    @tile.kernel
    def increment(z):
        z.store(z.load() + 1)

    z = np.zeros(9)
    with pytest.raises(ValueError, match="increment reads its output z, so the autotuner cannot repeat it"):
        tile.autotune([32])(lambda size, z: increment(tile.partition(z, size)))(z)
    increment(tile.partition(z, 32))
    assert_same(z, np.ones(9))


def test_bad_candidates():
    with pytest.raises(TypeError, match="takes the candidates"):
        tile.autotune(launch)
    with pytest.raises(ValueError, match="at least one"):
        tile.autotune([])
