"""Any kernel compiles for a GPU, or raises CompileError. Most of those made here are wrong on purpose."""

import enum
import functools
import linecache
import math
import os
import re
import sys
import warnings

import atheris
import numpy as np

with atheris.instrument_imports(include=["cuda.jit"]):
    from cuda import jit
    from cuda.jit import atomic, block, kernel, local, shared, thread, warp

# E is an expression, V a variable, S a block and O an operator.
LEAVES = """
    a b a b i k r x m out 0 1 2 -1 2.5 1j True None 'f4' 2**63 () ... np.int8 Kind.A thread.x twice
"""
EXPRESSIONS = """
    (E O E); (E O E); (-E); (~E); (not E); (E if E else E); (E, E); (E,); [E]; (*E, E); f'{E}'
    x[E]; m[E, E]; m[E]; x[E:E]; m[E:E:E, E]; E[E]; E[E]; E.shape; E.T; E.dtype; E.real; E.p; E['q']
    E.bit_count(); E.view(E); E(E); E(E, v=E); (lambda v: E); twice(E); RECORD(E, E)
    abs(E); len(E); int(E); float(E); bool(E); sum(E); round(E); min(E); complex(E); max(E, E); divmod(E, E)
    pow(E, E); math.floor(E); math.hypot(E, E); np.uint8(E); np.int64(E); np.uint64(E); np.float16(E)
    np.complex64(E); np.sqrt(E); np.sign(E); np.isnan(E); np.clip(E, E, E); np.where(E, E, E)
    np.minimum(E, E); thread.index(); thread.index(E); shared.empty(E, E); local.zeros(E, np.int8)
    atomic.add(E, E, E); atomic.max(x, E, E); warp.shuffle(E, E); warp.sum(E); warp.ballot(E)
    block.reduce(E, E); block.exclusive_scan(E, E, E)
"""
STATEMENTS = r"""
    V = E; V = E; V += E; V, V = E; x[E] = E; out[E] = E; E[E] = E; E[E] *= E; V.p = E; E; V: E = E
    if E:S; if E:S\nelse:S; while E:S; for V in E:S; for V in range(E, E, E):S\nelse:S; break; continue
    for V, V in enumerate(E):S; for V in zip(E, E):S; for V in reversed(E):S; for V in thread.indices(E):S
    return; return E; assert E, E; print(E, E); block.sync(); del V; def V(v=E):S
    match E:\n case 1 | Kind.A: V = E\n case (V, 2) if E: pass\n case _: V = E
"""
OPERATORS = "+ - * / // % ** << >> & | ^ < == != and or in is @"
RECORD = np.dtype([("p", "i2"), ("q", "f4")])


class Kind(enum.IntEnum):
    A = 3


def twice(v: object) -> object:
    return v, v


@functools.cache
def forms(table: str) -> list[str]:
    return [form.strip().replace(r"\n", "\n") for form in re.split(r"[;\n]", table.strip())]


def expanded(data: atheris.FuzzedDataProvider, form: str, depth: int) -> str:
    def fill(found: re.Match[str]) -> str:
        if found[0] == "S":
            return statements(data, depth + 1).replace("\n", "\n ")
        choices = {"V": list("abir"), "O": OPERATORS.split()}.get(found[0], LEAVES.split())
        if found[0] == "E" and depth < 4 and data.ConsumeIntInRange(0, 2) == 1:
            return expanded(data, data.PickValueInList(forms(EXPRESSIONS)), depth + 1)
        return f"({data.PickValueInList(choices)})" if found[0] == "E" else data.PickValueInList(choices)

    return re.sub(r"\b[EVSO]\b", fill, form)


def statements(data: atheris.FuzzedDataProvider, depth: int) -> str:
    choices, count = forms(STATEMENTS)[: None if depth < 3 else 3], data.ConsumeIntInRange(1, 2)
    return "".join(f"\n{expanded(data, data.PickValueInList(choices), depth)}" for _ in range(count))


def check(given: bytes) -> None:
    body = "\ni = thread.index()" + statements(atheris.FuzzedDataProvider(given), 0)
    text = "def fuzzed(a, b, k, r, x: jit.Mutable, m, out: jit.Disjoint):" + body.replace("\n", "\n ") + "\n"
    linecache.cache["fuzzed"] = (len(text), None, text.splitlines(keepends=True), "fuzzed")
    names = {
        module.__name__.rpartition(".")[2]: module
        for module in (jit, math, atomic, block, local, shared, thread, warp)
    }
    names |= {"np": np, "RECORD": RECORD, "Kind": Kind, "twice": twice}
    try:
        exec(compile(text, "fuzzed", "exec"), names)
    except SyntaxError:
        return
    arrays = np.zeros(4, "i4"), np.zeros((4, 4), "f4"), np.zeros(4)
    try:
        kernel(names["fuzzed"]).compile(1, 0.5, np.uint8(3), np.zeros((), RECORD)[()], *arrays, arch=90).cubin  # noqa: B018
    except jit.CompileError as error:
        assert "fuzzed" in str(error), text
    except Exception as error:
        error.add_note(text)
        raise


if __name__ == "__main__":
    os.environ["KEEL_CACHE_BYTES"] = "0"
    warnings.simplefilter("ignore", SyntaxWarning)
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
