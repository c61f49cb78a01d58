"""The host cost of a call through cuda.bindings, as JSON: {row: median microseconds}.

Runs unchanged on Keel's bindings and on NVIDIA's. The launch is the one that core_calls.py makes from C:
three pointers, on a non-blocking stream.
"""

import ctypes
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver, nvrtc

CALLS = 200
ROUNDS = 501
SOURCE = b'extern "C" __global__ void add(int *sum, int *step, int *scale) { *sum += *step * *scale; }'


def check(result: tuple[Any, ...]) -> Any:
    status, *outputs = result
    if status:
        raise SystemExit(f"a CUDA call failed: {status!r}")
    return outputs[0] if outputs else None


def load_kernel(device: Any) -> Any:
    attribute = driver.CUdevice_attribute
    major = check(driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
    minor = check(driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
    program = check(nvrtc.nvrtcCreateProgram(SOURCE, b"add.cu", 0, [], []))
    check(nvrtc.nvrtcCompileProgram(program, 1, [f"-arch=sm_{major}{minor}".encode()]))
    cubin = b" " * check(nvrtc.nvrtcGetCUBINSize(program))
    check(nvrtc.nvrtcGetCUBIN(program, cubin))
    return check(driver.cuModuleGetFunction(check(driver.cuModuleLoadData(cubin)), b"add"))


def median_microseconds(calls: Callable[[], None]) -> float:
    times = []
    for _ in range(ROUNDS):
        check(driver.cuCtxSynchronize())
        start = time.perf_counter()
        calls()
        times.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(times)


def main() -> None:
    check(driver.cuInit(0))
    device = check(driver.cuDeviceGet(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(device))))
    kernel, stream = load_kernel(device), check(driver.cuStreamCreate(1))
    total, step, scale = (check(driver.cuMemAlloc(4)) for _ in range(3))
    for cell, value in ((total, 0), (step, 7), (scale, 3)):
        check(driver.cuMemsetD32(cell, value, 1))
    check(driver.cuCtxSynchronize())
    arguments = ((int(total), int(step), int(scale)), (ctypes.c_void_p,) * 3)

    def launches() -> None:
        for _ in range(CALLS):
            driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0)

    def queries() -> None:
        for _ in range(CALLS):
            driver.cuCtxGetDevice()

    launches()
    check(driver.cuStreamSynchronize(stream))
    result = ctypes.c_int()
    check(driver.cuMemcpyDtoH(ctypes.addressof(result), total, 4))
    if result.value != CALLS * 7 * 3 or int(check(driver.cuCtxGetDevice())) != int(device):
        raise SystemExit(f"wrong result: the kernels summed to {result.value}, not {CALLS * 7 * 3}")

    rows = {"driver.cuLaunchKernel, tuple arguments": launches, "driver.cuCtxGetDevice": queries}
    print(json.dumps({name: median_microseconds(calls) for name, calls in rows.items()}))


if __name__ == "__main__":
    main()
