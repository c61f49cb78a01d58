"""A library of its own, built on `cuda.jit.embed`."""

import numpy as np
import pytest

from cuda.core.dispatch import describe
from cuda.jit import CompileError, embed, thread

PACK = embed.packer(["f", "x"])
FLOAT64 = embed.type_of(float)


def generate(f, x, target):
    while True:
        call = PACK(f, x)
        unit = embed.Unit(target, call.word_count)
        try:
            return (
                call,
                unit,
                unit.functor(describe(call)[0], [FLOAT64], FLOAT64),
                unit.value(describe(call)[1]),
            )
        except embed.Respecialise:
            continue


def map_in_place(f, x, target):
    call, unit, functor, array = generate(f, x, target)
    step = f"auto x = {array.text}; x.store({functor.text}(x.load(i)), i)"
    if target.capability:
        entry = unit.kernel(
            "map", f"int i = keel::thread_index(); if (i < int(n)) {{ {step}; }}", ["n"], threads=32
        )
    else:
        entry = unit.host_function(
            "map", f"for (int i = 0; i < int(n); i++) {{ {step}; }} return nullptr", ["n"]
        )
    binary = unit.compile()
    if target.runs_on_host:
        unit.load(binary)
        with call.start():
            call.launch(entry, 1, len(x))
    return binary


@pytest.mark.parametrize("target", [embed.Target(), embed.Target(90, on_fibers=True)])
def test_a_closure_is_spliced_into_cpp(target):
    x, calls, position, scale = np.arange(10.0), np.zeros(1, int), 1, 0.5

    def f(v):
        calls[0] += 1
        return (1, v * scale)[position]

    map_in_place(f, x[::2], target)
    assert x.tolist() == [0, 1, 1, 3, 2, 5, 3, 7, 4, 9] and calls[0] == 5


@pytest.mark.parametrize("capability", [75, 90, 100])
def test_it_compiles_for_a_gpu_that_is_not_here(capability):
    assert map_in_place(lambda v: v // 3, np.zeros(1), embed.Target(capability)).startswith(b"\x7fELF")


def test_keys_hold_types_and_code_but_not_values():
    def key(factor, x):
        return PACK(lambda v: v * factor, x).key

    assert key(1, np.zeros(3)) == key(2, np.ones(5))
    assert (
        len({key(1, np.zeros(3)), key(1.0, np.zeros(3)), key(1, np.zeros(3, "f4")), key(1, np.zeros(6)[::2])})
        == 4
    )


def test_what_needs_a_launch_is_refused_in_an_operator():
    def checked(v):
        assert v > 0

    for f in (lambda v: thread.x, lambda v: print(v), checked):
        with pytest.raises(CompileError, match="only be used inside a kernel"):
            generate(f, np.zeros(1), embed.Target())
