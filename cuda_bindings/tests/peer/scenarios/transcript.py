"""What scenarios share. Run as `script.py keel|nvidia SCENARIO`, they write transcript.jsonl."""

import collections
import json
import sys

SIDE = sys.argv[1]
if SIDE == "nvidia":  # An editable install of ours would win over PYTHONPATH.
    sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in finder.__module__]

import cuda.bindings  # noqa: E402

assert ("keel" in cuda.bindings.__version__) == (SIDE == "keel"), cuda.bindings.__file__

NOT_COMPARED = "<not compared>"
_log = open("transcript.jsonl", "w", buffering=1)  # noqa: SIM115
_seen = collections.Counter()


def note(name, value):
    _seen[name] += 1
    print(json.dumps([f"{name} #{_seen[name]}", value]), file=_log)


def fields(struct):
    names = (name for name in dir(type(struct)) if name[0] != "_" and name != "ptr")
    return [name for name in names if not callable(getattr(type(struct), name))]


def describe(value, exact=True, addresses=False, depth=0):
    """A value as JSON. Without `exact`, only its shape; without `addresses`, those are all alike."""
    kind = type(value).__name__

    def inner(item):
        return describe(item, exact, addresses, depth + 1)

    if value is None or isinstance(value, bool | float | str):
        return value if exact else kind
    if isinstance(value, int):
        number = int(value) if addresses or abs(value) < 2**32 else "large"
        return [kind, number] if exact else kind
    if isinstance(value, bytes | bytearray):
        return bytes(value).hex() if exact else "bytes"
    if hasattr(value, "getPtr") and hasattr(value, "__int__"):
        return [kind, int(value) if addresses or kind == "CUdevice" or "uint" in kind else bool(int(value))][
            : 1 + exact
        ]
    if hasattr(value, "getPtr") or hasattr(value, "from_ptr"):
        if hasattr(value, "__len__") and (len(value) != 1 or not exact):
            return [inner(value[i]) for i in range(min(len(value), 4))] if exact else "records"
        members = {"": "" if "anon" in kind or "." in kind or "nvml" in kind else kind}
        for name in fields(value) if depth < 5 else ():
            try:
                members[name] = NOT_COMPARED if depth and name in POINTERS else inner(getattr(value, name))
            except ValueError:  # NVIDIA's enums refuse a value that has no member, such as an unset field.
                members[name] = NOT_COMPARED
        return members
    if hasattr(value, "tolist") and hasattr(value, "dtype"):
        return repr(value.tolist()[:64]) if exact else "array"
    if isinstance(value, tuple):
        return [inner(item) for item in value]
    return [inner(value[i]) for i in range(len(value))] if exact else "sequence"


# Inside a union these may hold anything, so following them is not safe.
POINTERS = {"paramArray", "phGraph_out", "extSemArray", "paramsArray", "accessDescs", "dsts", "srcs", "sizes",
            "attrs", "attrsIdxs", "opList", "nextResource", "execAffinityParams", "cigParams",
            "streamCigParams", "perDeviceData", "gpuPairs", "dstActBytes"}  # fmt: skip


def attempt(name, call, exact=True, addresses=False):
    """Notes what a call returns or raises. Returns the result, or None."""
    try:
        result = call()
    except Exception as error:
        status = getattr(error, "status", None)
        builtin = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
        note(name, {"raised": builtin.__name__ if status is None else [type(error).__name__, int(status)]})
        if status is None and not isinstance(error, ValueError):
            print(f"{name}: {error!r}")
        return None
    note(name, {"returned": describe(result, exact, addresses)})
    return result


class Recorded:
    """A module of the `(status, *outputs)` style whose calls are noted, and return just their outputs."""

    def __init__(self, module, exact=True):
        self._module, self._exact = module, exact
        self.varying = Recorded(module, exact=False) if exact else self

    def __getattr__(self, name):
        target = getattr(self._module, name)
        if isinstance(target, type) or not callable(target):
            return target

        def call(*args):
            result = attempt(name, lambda: target(*args), self._exact)
            if not isinstance(result, tuple):
                return result
            if not self._exact:
                note(f"{name} status", int(result[0]))
            return result[1] if len(result) == 2 else result[1:]

        return call


def build(cls, **values):
    """A struct with fields set; `a__b` is the field `a.b`."""
    struct = cls()
    for path, value in values.items():
        *parents, name = path.split("__")
        target = struct
        for parent in parents:
            target = getattr(target, parent)
        setattr(target, name, value)
    return struct


def compile_source(source, *options, output="CUBIN"):
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source, b"/test.cu", 0, [], [])
    assert nvrtc.nvrtcCompileProgram(program, len(options), list(options)) == (0,)
    code = b" " * getattr(nvrtc, f"nvrtcGet{output}Size")(program)[1]
    assert getattr(nvrtc, f"nvrtcGet{output}")(program, code) == (0,)
    return code


KERNELS = b"""
__device__ int counter;
__managed__ int shared_counter;
extern "C" __global__ void fill(int *out, int value) { out[threadIdx.x] = value + counter + shared_counter; }
"""


def kernels_cubin(*options):
    from cuda.bindings import driver

    driver.cuInit(0)
    major, minor = (driver.cuDeviceGetAttribute(driver.CUdevice_attribute(a), 0)[1] for a in (75, 76))
    return compile_source(KERNELS, f"-arch=sm_{major}{minor}".encode(), *options)


def main(scenarios):
    scenarios[sys.argv[2]](*sys.argv[3:])
