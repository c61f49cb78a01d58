"""Makes planned calls into a stand-in library, and notes what C was given and what Python got back."""

import ctypes
import importlib
import json

from transcript import attempt, main, note

from cuda.bindings import driver

kept = []


def argument(module, spec):
    kind, *rest = spec
    if kind == "plain":
        return rest[0]
    if kind == "bytes":
        return rest[0].encode()
    if kind == "buffer":
        return b" " * 4096
    if kind == "list":
        return [argument(module, item) for item in rest]
    if kind == "new":
        return getattr(driver if rest[0] == "cuuint64_t" else module, rest[0])(rest[1])
    if "." in rest[0]:  # A struct with no public class goes by address.
        kept.append(ctypes.create_string_buffer(bytes.fromhex(rest[1])))
        return ctypes.addressof(kept[-1])
    struct = getattr(module, rest[0])()
    address = struct.getPtr() if hasattr(struct, "getPtr") else struct.ptr
    ctypes.memmove(address, bytes.fromhex(rest[1]), len(rest[1]) // 2)
    return struct


def exchange(call, slots):
    """What the stand-in does: it reads the inputs, and writes the outputs."""
    seen = {}
    for name, index, offset, size in call["reads"]:
        if offset is None:
            seen[name] = slots[index] % 256**size
        else:
            seen[name] = ctypes.string_at(slots[index] + offset, size).hex() if slots[index] else None
    for index, offset, data in call["writes"]:
        if slots[index]:
            ctypes.memmove(slots[index] + offset, bytes.fromhex(data), len(data) // 2)
    return seen


def replay(library, stand_in, plan):
    # Loaded first and under the real library's name, so that both packages find it and not the real one.
    loaded = ctypes.CDLL(stand_in, ctypes.RTLD_GLOBAL)
    from cuda.pathfinder import load_nvidia_dynamic_lib

    assert load_nvidia_dynamic_lib("nvml" if library == "nvml" else "cuda").abs_path == stand_in
    module, state = importlib.import_module(f"cuda.bindings.{library}"), {}

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
    def hook(symbol, slots):
        if symbol.decode() != state["call"]["symbol"]:
            state.setdefault("seen", symbol.decode())
            return 0
        state["seen"] = exchange(state["call"], slots)
        return 0

    ctypes.c_void_p.in_dll(loaded, "hook").value = ctypes.cast(hook, ctypes.c_void_p).value
    with open(plan) as file:
        calls = json.load(file)
    for call in calls:
        state.clear()
        state["call"], function = call, getattr(module, call["name"])
        arguments = [argument(module, spec) for spec in call["arguments"]]
        attempt(call["label"], lambda: function(*arguments), addresses=True)  # noqa: B023
        if library != "runtime":
            note(f"{call['label']} passed", state.get("seen"))


main(globals())
