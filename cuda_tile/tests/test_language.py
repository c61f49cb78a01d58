"""The Python of tile code, its launch, and its errors."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cuda.tile as ct


@dataclasses.dataclass(frozen=True)
class Range:
    low: int
    high: int

    def with_value(self, value):
        return Range(min(self.low, value), max(self.high, value))


def collatz(n):
    steps, seen = 0, Range(n, n)
    while True:
        if n == 1:
            return steps, seen
        steps += 1
        if n % 2 == 0:
            n //= 2
            continue
        n = 3 * n + 1
        seen = seen.with_value(n)


def test_control_flow_gives_what_python_does(run):
    def walk(z):
        if ct.bid(0) == 0:
            return
        steps, seen = collatz(ct.bid(0))
        ct.scatter(z, ct.bid(0), steps * 10000 + seen.high)

    (z,) = run(walk, (30,), np.zeros(30, np.int32))
    assert_array_equal(z, [0] + [steps * 10000 + seen.high for steps, seen in map(collatz, range(1, 30))])


def test_recursion_on_constants_closures_and_carried_views(run):
    def added(t, n):
        return t if n == 0 else added(t + 1, n - 1)

    def alternate(z, x, y, n: ct.Constant[int]):
        view, then = x.tiled_view(4), lambda t: added(t, n)
        for i in range(z.shape[0] // 4):
            ct.store(z, i, then(view.load(0)))
            view = y.tiled_view(4)

    z, x, y = run(alternate, (1,), np.zeros(12), np.arange(4.0), np.ones(4), 100)
    assert_array_equal(z, np.concatenate([x, y, y]) + 100)


def test_a_list_of_arrays_and_a_dataclass_as_arguments():
    @ct.kernel
    def filled(arrays, bounds):
        ct.store(arrays[ct.bid(0)], 0, ct.arange(4, dtype=ct.int32) * bounds.high + bounds.low)

    ct.launch(None, (2,), filled, (arrays := [np.zeros(n, np.int32) for n in (2, 5)], Range(1, 10)))
    assert [each.tolist() for each in arrays] == [[1, 11], [1, 11, 21, 31, 0]]


def test_a_failed_assertion_names_its_line():
    @ct.kernel
    def checked(x):
        ct.assert_(ct.load(x, 0, 4) < 3, "an item is too large")

    with pytest.raises(AssertionError, match="an item is too large"):
        ct.launch(None, (1,), checked, (np.arange(4),))


def sometimes_undefined(x):
    if ct.bid(0):
        t = 1
    ct.scatter(x, 0, t)


def changes_type(x):
    t = ct.full(4, ct.int32(), ct.int32)
    for _ in range(x.shape[0]):
        t = t * 0.5
    ct.store(x, 0, t)


def forever(x):
    forever(x)


@pytest.mark.parametrize(
    ("function", "error", "reason"),
    [
        (sometimes_undefined, ct.TileSyntaxError, "undefined variable t"),
        (changes_type, ct.TileTypeError, "depends on the path taken"),
        (forever, ct.TileRecursionError, "nest too deeply"),
        (lambda x: ct.load(x, 0, 3), ct.TileTypeError, "powers? of two"),
        (lambda x: ct.load(x, 0, x.shape[0]), ct.TileTypeError, "must be an integer constant"),
        (lambda x: ct.ones(4, ct.int32) + ct.ones(4, ct.uint32), ct.TileTypeError, "int32"),
        (lambda x: ct.ones(4, ct.int32) & ct.ones(4, ct.int16), ct.TileTypeError, "of one dtype"),
        (
            lambda x: ct.ones(4, ct.int32) & ct.ones(4, ct.float32),
            ct.TileTypeError,
            "not defined for float32",
        ),
        (
            lambda x: ct.reduce(ct.load(x, 0, 4), 0, lambda a, b: print(a) or a, 0),
            ct.TileSyntaxError,
            "print",
        ),
        (lambda x: ct.static_assert(x.ndim == 2, "two axes"), ct.TileStaticAssertionError, "two axes"),
        (
            lambda x: ct.static_eval(range(x.shape[0])),
            ct.TileStaticEvalError,
            "no value until the kernel runs",
        ),
        (lambda x: [x], ct.TileSyntaxError, "no List expression"),
    ],
)
def test_a_mistake_is_refused_at_its_line(function, error, reason):
    with pytest.raises(error, match=reason) as caught:
        ct.launch(None, (1,), ct.kernel(function), (np.zeros(4, np.float32),))
    assert caught.value.loc[-1].filename == __file__


def test_bad_launches():
    kernel, x = ct.kernel(lambda x: ct.store(x, 0, ct.ones(4, x.dtype))), np.zeros(4)
    for attempt, error, reason in [
        (lambda: kernel(x), TypeError, "cannot be called; use launch"),
        (lambda: ct.launch(None, (1,), kernel, ()), TypeError, "takes 1 arguments, but is given 0"),
        (lambda: ct.launch(None, (1,), kernel, (np.broadcast_to(x, 4),)), ValueError, "read-only"),
        (lambda: ct.kernel(num_ctas=3)(lambda: None), ValueError, "num_ctas must be one of"),
        (lambda: ct.bid(0), RuntimeError, "only be used in tile code"),
    ]:
        with pytest.raises(error, match=reason):
            attempt()
    assert not x.any()


def test_import_loads_no_compiler():
    program = "import sys, cuda.tile; print(sorted({'torch', 'cuda.bindings.nvrtc'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


def test_a_numpy_scalar_is_a_constant_also_if_it_has_dlpack():
    @ct.kernel
    def fill(out, value: ct.Constant[int]):
        ct.store(out, 0, ct.zeros((4,), ct.int32) + value)

    exporting = type("int32", (np.int32,), {"__dlpack__": None})  # as in NumPy 2.6
    ct.launch(None, (1,), fill, (out := np.zeros(4, np.int32), exporting(7)))
    assert out.tolist() == [7] * 4
