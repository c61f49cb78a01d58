"""Functions and kernels that are pickled here, and compiled in a process that cannot read their files."""

import importlib
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from cuda import jit
from cuda.jit import tile
from cuda.jit._language.registry import Intrinsic

SENDER = """
    import pickle, sys
    import numpy as np
    from cuda import jit
    from cuda.jit.thread import index

    def shift(v):
        return v + {amount}

    @jit.kernel(block=32)
    def apply(f, x, out: jit.Disjoint[np.int64]):
        i = index()
        if i in out:
            out[i] = f(shift(x[i]))

    factor = 10
    sys.stdout.buffer.write(pickle.dumps((apply, jit.portable(lambda v: v * factor))))
"""


TILE_SENDER = """
    import pickle, sys
    from cuda.jit import tile
    from cuda.jit.tile import full

    @tile.kernel(warps=2)
    def shift(out, x):
        out.store(x.load_like(out) + full(out.shape, {amount}) + tile.zeros(out.shape))

    sys.stdout.buffer.write(pickle.dumps(shift))
"""


def sent(tmp_path, amount, sender=SENDER):
    (script := tmp_path / "script.py").write_text(textwrap.dedent(sender.format(amount=amount)))
    return subprocess.run([sys.executable, script], stdout=subprocess.PIPE, check=True).stdout


def test_two_versions_of_one_script_keep_their_own_source(tmp_path):
    first, second = sent(tmp_path, 1), sent(tmp_path, 2)
    (tmp_path / "script.py").unlink()
    for pickled, expected in ((first, [10, 20]), (second, [20, 30]), (first, [10, 20])):
        apply, times = pickle.loads(pickled)
        apply(times, np.arange(2), out := np.zeros(2, np.int64))
        assert out.tolist() == expected and times(3) == 30
    with pytest.raises(IndexError, match=r"out\[i\] = f\(shift\(x\[i\]\)\)"):
        apply(times, np.arange(1), out)


def test_a_scripts_tile_kernel(tmp_path):
    pickled = sent(tmp_path, 5, TILE_SENDER)
    (tmp_path / "script.py").unlink()
    pickle.loads(pickled)(tile.partition(out := np.zeros(3, "f4"), 64), np.arange(3, dtype="f4"))
    assert out.tolist() == [5, 6, 7]


def test_each_arrival_of_a_function_is_the_same_code(tmp_path):
    pickled = sent(tmp_path, 1)
    assert pickle.loads(pickled)[0].__wrapped__.__code__ is pickle.loads(pickled)[0].__wrapped__.__code__


@pytest.mark.parametrize(
    "module", ["atomic", "block", "cluster", "copy", "grid", "local", "shared", "thread", "tile", "warp"]
)
def test_intrinsics_go_by_name(module):
    found = [
        v for v in vars(importlib.import_module(f"cuda.jit.{module}")).values() if isinstance(v, Intrinsic)
    ]
    assert found and all(pickle.loads(pickle.dumps(one)) is one for one in found)


def test_only_functions_are_portable():
    with pytest.raises(TypeError, match="takes a function, not int"):
        jit.portable(3)


def test_bytecode_of_another_python_is_refused(monkeypatch):
    @jit.kernel
    def idle(x):
        pass

    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("cuda.jit._runtime.portable._PYTHON", "3.0")
        pickled = pickle.dumps(idle)
    with pytest.raises(pickle.UnpicklingError, match=r"bytecode of Python 3\.0,"):
        pickle.loads(pickled)
