"""CuPy's sorts, reductions, scans and counts through cuda.compute. The bundle has no room for CuPy 14.3."""

import numpy as np
import pytest

from cuda.compute._engine.algorithm import Algorithm

cupy = pytest.importorskip("cupy", minversion="14.3")
pytestmark = pytest.mark.gpu
RANDOM = np.random.default_rng(0)
CALLS = {
    "sum": lambda xp, a: a.sum(),
    "sum of rows": lambda xp, a: a.reshape(60, -1).sum(1),
    "cumsum": lambda xp, a: a.cumsum(),
    "sort": lambda xp, a: xp.sort(a),
    "argsort": lambda xp, a: xp.argsort(a, kind="stable"),
    "sort of rows": lambda xp, a: xp.sort(a.reshape(60, -1)),
    "argsort of rows": lambda xp, a: xp.argsort(a.reshape(60, -1), kind="stable"),
    "lexsort": lambda xp, a: xp.lexsort(a.reshape(2, -1)),
    "max": lambda xp, a: a.max(),
    "argmin": lambda xp, a: a.argmin(),
    "any": lambda xp, a: a.any(),
    "bincount": lambda xp, a: xp.bincount(a),
}
DTYPES = {
    "int32": CALLS,
    "float32": ["sum", "cumsum", "sort", "argsort", "max"],
    "float16": ["sort", "max"],
    "complex128": ["sum", "cumsum", "sort", "sort of rows"],
    "bool": ["sort", "bincount"],
}


@pytest.fixture(autouse=True)
def accelerated(monkeypatch):
    """Fails a test in which CuPy fell back on its own kernels."""
    core, run, calls = cupy._core, Algorithm._run, []
    before = core.get_routine_accelerators(), core.get_reduction_accelerators()
    core.set_routine_accelerators(["cuda_compute"])
    core.set_reduction_accelerators(["cuda_compute"])
    monkeypatch.setattr(Algorithm, "_run", lambda self, *args: calls.append(self) or run(self, *args))
    yield
    core.set_routine_accelerators(before[0])
    core.set_reduction_accelerators(before[1])
    assert calls, "cuda.compute was not called"


@pytest.mark.parametrize(("dtype", "name"), [(dtype, name) for dtype in DTYPES for name in DTYPES[dtype]])
def test_results_equal_numpys(dtype, name):
    host = RANDOM.integers(0, 50, 6000).astype(dtype)
    if dtype == "complex128":
        host.imag = RANDOM.integers(0, 50, 6000)
    with cupy.cuda.Stream(non_blocking=True):
        np.testing.assert_array_equal(CALLS[name](cupy, cupy.asarray(host)).get(), CALLS[name](np, host))


def test_nans_of_either_sign_sort_last():
    host = np.float32([2, np.nan, -1, -np.nan, np.inf] * 100)
    np.testing.assert_array_equal(cupy.sort(cupy.asarray(host)).get(), np.sort(host))
