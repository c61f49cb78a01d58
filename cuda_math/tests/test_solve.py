import numpy as np
import pytest
from keel_testing.math import LAYOUTS, close, get, laid_out, random, wide

from cuda.math import linalg


def system(batch, n, width, dtype="float64"):
    """Its rows are out of order, so that it needs pivots."""
    a = random((*batch, n, n), dtype) + 3 * n**0.5 * np.eye(n, dtype=dtype)
    for seed, k in enumerate(np.ndindex(batch)):
        np.random.default_rng(seed).shuffle(a[k])
    return a, random((*batch, n, width) if width is not None else n, dtype, 1)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize(
    ("batch", "n", "width"),
    [
        ((), 30, 4),
        ((), 30, None),
        ((), 1, 1),
        ((2, 3), 9, 2),
        ((5,), 9, None),
        ((2,), 256, 3),
        ((7,), 390, 2),
    ],
)
def test_each_dtype_and_shape(place, batch, n, width, dtype):
    a, b = system(batch, n, width, dtype)
    close(linalg.direct_solver(place.put(a), place.put(b)), np.linalg.solve(wide(a), b), dtype)


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_left_as_it_is_or_overwritten_on_request(place, layout, batch):
    a, b = (laid_out(x, layout) for x in system(batch, 12, 9, "complex64"))
    operands, want = (place.put(a), place.put(b)), np.linalg.solve(wide(a), b)
    close(linalg.direct_solver(*operands), want)
    assert np.array_equal(get(operands[0]), a) and np.array_equal(get(operands[1]), b)
    assert linalg.direct_solver(*operands, options={"inplace_a": True, "inplace_b": True}) is operands[1]
    close(operands[1], want)
    close(abs(np.diagonal(get(operands[0]), 0, -2, -1).prod(-1)), abs(np.linalg.det(wide(a))))


@pytest.mark.parametrize(("batch", "n", "width"), [((), 0, 2), ((), 3, 0), ((0,), 3, 2), ((2,), 0, 2)])
def test_empty_systems(place, batch, n, width):
    assert linalg.direct_solver(*map(place.put, system(batch, n, width))).shape == (*batch, n, width)


@pytest.mark.parametrize("batch", [(), (20,)])
def test_nans_spread(place, batch):
    a, b = system(batch, 40, 2)
    x, _ = linalg.direct_solver(place.put(a * np.nan), place.put(b), return_info=True)
    assert not np.isfinite(get(x)).any()  # cuSOLVER may take a last pivot to be zero.


def test_lists_of_systems(place):
    systems = [system((), 5, 2), system((), 7, None)]
    got = linalg.direct_solver(*([place.put(each[k]) for each in systems] for k in (0, 1)))
    for x, (a, b) in zip(got, systems, strict=True):
        close(x, np.linalg.solve(a, b))


@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_a_singular_matrix_is_an_error_and_spoils_nothing(place, batch):
    a, b = system(batch, 6, 1)
    a[(1, 2) if batch else ()] = np.diag([1, 2, 0, 4, 5, 6])
    operands, name = (place.put(a), place.put(b)), r"a\[1, 2\]" if batch else "a"
    for options in (None, {"inplace_b": True}):
        with pytest.raises(np.linalg.LinAlgError, match=f"^{name} is singular: pivot 2"):
            linalg.direct_solver(*operands, options=options)
    assert np.array_equal(get(operands[1]), b)
    _, info = linalg.direct_solver(*operands, return_info=True)
    assert info.get_value().tolist() == [0] * 5 * bool(batch) + [3]
    with pytest.raises(linalg.SingularMatrixError), linalg.DirectSolver(*operands) as solver:
        solver.plan()
        solver.factorize()
        solver.solve()


def test_one_factorization_serves_many_sides(place):
    (a, b), other = system((), 20, 3), random((20, 3), "float64", 2)
    with linalg.DirectSolver(place.put(a), place.put(b)) as solver:
        solver.plan()
        solver.factorize().raise_if_failed()
        close(solver.solve(), np.linalg.solve(a, b))
        solver.reset_operands(b=place.put(other))
        close(solver.solve(), np.linalg.solve(a, other))
        solver.reset_operands(a=place.put(a.T))
        with pytest.raises(RuntimeError, match=r"call factorize\(\) first"):
            solver.solve()
        solver.factorize()
        close(solver.solve(), np.linalg.solve(a.T, other))
        with pytest.raises(ValueError, match=r"The new b has shape \(20,\)"):
            solver.reset_operands(b=place.put(b[:, 0]))
    with pytest.raises(linalg.InvalidDirectSolverState):
        solver.solve()


EYE = np.eye(4)


@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        (EYE[:3], EYE[0], ValueError, "a must be a square matrix"),
        (EYE, EYE[:3], ValueError, r"b has shape \(3, 4\); .* must be \(4,\) or \(4, k\)"),
        (np.ones((2, 4, 4)), np.ones((3, 4, 1)), ValueError, "b has shape"),
        (EYE, EYE.astype("f4"), TypeError, "a has dtype float64, but b has float32"),
        (EYE.astype(int), EYE.astype(int), TypeError, "a has dtype int64"),
        (EYE, None, TypeError, "b must be an array"),
        ([EYE, EYE], [EYE], ValueError, "lists of the same length"),
    ],
)
def test_bad_input(a, b, error, message):
    with pytest.raises(error, match=message):
        linalg.direct_solver(a, b)
