"""The host cost of a call through cuda.bindings, as JSON: {row: median microseconds}.

Runs unchanged on Keel's bindings and on NVIDIA's. The launch is that of core_calls.py. The same launch from C
takes turns with it and is reported on stderr, since no binding can be faster.
"""

import ctypes
import json
import os
import sys
from typing import Any

import numpy
from core_calls import CALLS, ITEMS, KERNEL, compile_floors, median_microseconds

from cuda.bindings import driver
from cuda.core import Device, Program


def check(result: tuple[Any, ...]) -> Any:
    status, *outputs = result
    if status:
        raise SystemExit(f"a CUDA call failed: {status!r}")
    return outputs[0] if outputs else None


def main() -> None:
    Device().set_current()
    module = check(driver.cuModuleLoadData(Program(KERNEL, "c++").compile("cubin").code))
    kernel, stream = check(driver.cuModuleGetFunction(module, b"add")), check(driver.cuStreamCreate(1))
    x, y, z = host = numpy.random.default_rng(0).random((3, ITEMS), "f4")
    start = int(check(driver.cuMemAlloc(host.nbytes)))
    pointers = tuple(start + row * x.nbytes for row in range(3))
    check(driver.cuMemcpyHtoD(start, host, host.nbytes))
    check(driver.cuCtxSynchronize())
    arguments, floors = (pointers, (ctypes.c_void_p,) * 3), compile_floors()
    raw = [ctypes.c_void_p(int(value)) for value in (kernel, stream, *pointers)]

    def launches() -> None:
        for _ in range(CALLS):
            driver.cuLaunchKernel(kernel, 1, 1, 1, ITEMS, 1, 1, 0, stream, arguments, 0)

    def queries() -> None:
        for _ in range(CALLS):
            driver.cuCtxGetDevice()

    launches()
    check(driver.cuStreamSynchronize(stream))
    check(driver.cuMemcpyDtoH(z, pointers[2], z.nbytes))
    assert numpy.array_equal(z, x + y) and int(check(driver.cuCtxGetDevice())) == Device().device_id

    # The two packages run in different processes, and what a launch costs depends on the core that makes it.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows = {
        "C": lambda: floors.launches(CALLS, ITEMS, *raw),
        "driver.cuLaunchKernel, tuple arguments": launches,
        "driver.cuCtxGetDevice": queries,
    }
    medians = median_microseconds(rows, lambda: check(driver.cuStreamSynchronize(stream)))
    print(f"The same launch from C: {medians.pop('C')} us", file=sys.stderr)
    print(json.dumps(medians))


if __name__ == "__main__":
    main()
