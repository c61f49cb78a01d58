"""Compiles a kernel once, and links it with one operator after another.

Both sides are LTO-IR, so nvJitLink inlines the operator into the kernel.
"""

import ctypes

import numpy as np

from cuda.bindings import nvjitlink
from cuda.bindings.v2 import driver, nvrtc

KERNEL = """
__device__ int op(int);
extern "C" __global__ void apply(int *out) { out[threadIdx.x] = op(threadIdx.x); }
"""
OPERATORS = {
    "square": "__device__ int op(int x) { return x * x; }",
    "negate": "__device__ int op(int x) { return -x; }",
}


def compile_ltoir(source, arch):
    program = nvrtc.create_program(source, None, [], [])
    try:
        nvrtc.compile_program(program, [arch, "-dlto", "-rdc=true"])
        return nvrtc.get_ltoir(program)
    finally:
        nvrtc.destroy_program(program)


def link(parts, arch):
    linker = nvjitlink.create(2, [arch, "-lto"])
    try:
        for name, ltoir in parts.items():
            nvjitlink.add_data(linker, nvjitlink.InputType.LTOIR, ltoir, len(ltoir), name)
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        return cubin
    finally:
        nvjitlink.destroy(linker)


def main():
    driver.init(0)
    device = driver.device_get(0)
    driver.ctx_set_current(driver.device_primary_ctx_retain(device))
    major = driver.device_get_attribute(driver.DeviceAttribute.COMPUTE_CAPABILITY_MAJOR, device)
    minor = driver.device_get_attribute(driver.DeviceAttribute.COMPUTE_CAPABILITY_MINOR, device)
    arch = f"-arch=sm_{major}{minor}"

    kernel, values = compile_ltoir(KERNEL, arch), np.empty(6, np.int32)
    out = driver.mem_alloc(values.nbytes)
    for name, source in OPERATORS.items():
        module = driver.module_load_data(link({"kernel": kernel, name: compile_ltoir(source, arch)}, arch))
        apply = driver.module_get_function(module, "apply")
        driver.launch_kernel(apply, 1, 1, 1, len(values), 1, 1, 0, None, ((out,), (ctypes.c_void_p,)))
        driver.memcpy_dtoh(values, out, values.nbytes)
        print(f"{name}: {values.tolist()}")
        driver.module_unload(module)
    driver.mem_free(out)
    driver.device_primary_ctx_release(device)


if __name__ == "__main__":
    main()
