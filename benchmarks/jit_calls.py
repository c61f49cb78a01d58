"""The host cost of a `@kernel` call with three PyTorch tensors, beside a launch from C.

Prints {row: median microseconds}, timed as in core_calls.py.
"""

import ctypes
import json
import statistics
import time
from collections.abc import Callable

import torch
from core_calls import CALLS, ITEMS, KERNEL, ROUNDS, checked, compile_floors

from cuda.core import Device, Program, ProgramOptions
from cuda.jit import Disjoint, kernel, thread


@kernel
def add(x, y, z: Disjoint):
    i = thread.index()
    if i in z:
        z[i] = x[i] + y[i]


def main() -> None:
    device = Device()
    device.set_current()
    stream = device.create_stream()
    peer = Program(KERNEL, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin").get_kernel("add")
    x, y, z = tensors = [torch.rand(ITEMS, device="cuda") for _ in range(3)]
    raw = [ctypes.c_void_p(int(v)) for v in (peer.handle, stream.handle, *(t.data_ptr() for t in tensors))]
    floors = compile_floors()
    torch.cuda.synchronize()
    torch.cuda.set_stream(torch.cuda.ExternalStream(int(stream.handle)))

    def calls(function: Callable[..., None], x: object, y: object, z: object) -> Callable[[], None]:
        def run() -> None:
            for _ in range(CALLS):
                function(x, y, z)

        return run

    def given() -> None:
        for _ in range(CALLS):
            add[1, ITEMS, stream](x, y, z)

    rows: dict[str, Callable[[], object]] = {
        "c_launch": lambda: floors.launches(CALLS, ITEMS, *raw),
        "inferred": calls(add, *tensors),
        "unchecked": calls(kernel(checked=False)(add.__wrapped__), *tensors),
        "given": given,
    }
    rows = {name: checked(run, stream, *tensors) for name, run in rows.items()}
    nothing = [torch.empty(0, device="cuda") for _ in range(3)]
    rows["no_launch"] = calls(add, *nothing)  # Reading and checking the arguments is all that is left.
    times: dict[str, list[float]] = {name: [] for name in rows}
    for name, run in [*rows.items()] * ROUNDS:
        stream.sync()
        start = time.perf_counter()
        failed = run()
        times[name].append((time.perf_counter() - start) / CALLS * 1e6)
        assert not failed, f"{name} failed with status {failed}"
    print(json.dumps({name: round(statistics.median(samples), 3) for name, samples in times.items()}))


if __name__ == "__main__":
    main()
