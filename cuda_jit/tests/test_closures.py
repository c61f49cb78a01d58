"""A function defined inside a kernel sees what it would see in Python, or is refused."""

import numpy as np
import pytest
from keel_testing.compute import get

from cuda.jit import CompileError, Mutable, kernel


def same(f):
    return f


def through_a_call(out: Mutable):
    t = 0
    f = same(lambda: t)
    t = 5
    out[0] = f()


def through_two_functions(out: Mutable):
    t = 0

    def make():
        return lambda: t

    f = make()
    t = 5
    out[0] = f()


def in_one_statement(out: Mutable):
    t = 0
    t, f = 5, lambda: t
    out[0] = f()


def into_the_next_pass(out: Mutable):
    f = same(lambda: 7)
    for t in (1, 2):
        out[0] = f()
        f = same(lambda: t)  # noqa: B023


def from_before_a_loop(out: Mutable):
    t = 0
    f = same(lambda: t)
    while t < 3:
        out[0] = f()
        t += 1


def among_a_loops_items(out: Mutable):
    t = 0
    for f in (lambda: t, lambda: -t):  # noqa: B023
        out[0] = f()
        t += 2


def past_a_pattern(out: Mutable):
    t = 0
    f = same(lambda: t)
    match out[0]:
        case t:
            out[0] = f()


@pytest.mark.parametrize(
    "function",
    [
        *(through_a_call, through_two_functions, in_one_statement, into_the_next_pass),
        *(from_before_a_loop, among_a_loops_items, past_a_pattern),
    ],
)
def test_a_stale_capture_is_refused(function):
    with pytest.raises(CompileError, match="'t' is assigned after this function captures it"):
        kernel(function)[1, 1](np.zeros(1))


def test_a_variable_may_change_once_its_function_is_done_with(place):
    def twice(f, v):
        t = f(v)  # Another function's variable of the same name.
        return f(t)

    def fill(out: Mutable):
        t = 1
        for k in range(3):
            f = same(lambda v: v * t + k)  # noqa: B023
            out[k] = twice(f, 2)
            t += out[k]

    out, expected = place.put(np.zeros(3, int)), np.zeros(3, int)
    kernel(fill)[1, 1](out)
    fill(expected)
    assert get(out).tolist() == expected.tolist()
