"""Compiles a kernel with NVRTC and adds two vectors, in the `(status, *outputs)` style.

This sample also runs on NVIDIA's cuda-bindings.
"""

import ctypes

import numpy as np

from cuda.bindings import driver, nvrtc

SOURCE = b"""
extern "C" __global__ void add(const float *x, const float *y, float *sum, size_t count) {
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count) sum[i] = x[i] + y[i];
}
"""


def check(result):
    status, *outputs = result
    if status:
        raise RuntimeError(status.name)
    return outputs[0] if outputs else None


def compile_cubin(device):
    """A cubin, unlike PTX, loads on a driver that is older than NVRTC."""
    attribute = driver.CUdevice_attribute
    major = check(driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
    minor = check(driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
    program = check(nvrtc.nvrtcCreateProgram(SOURCE, b"add.cu", 0, [], []))
    check(nvrtc.nvrtcCompileProgram(program, 1, [f"-arch=sm_{major}{minor}".encode()]))
    cubin = bytearray(check(nvrtc.nvrtcGetCUBINSize(program)))
    check(nvrtc.nvrtcGetCUBIN(program, cubin))
    check(nvrtc.nvrtcDestroyProgram(program))
    return cubin


def main():
    check(driver.cuInit(0))
    device = check(driver.cuDeviceGet(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(device))))
    module = check(driver.cuModuleLoadData(compile_cubin(device)))
    add = check(driver.cuModuleGetFunction(module, b"add"))

    count, block = 100_000, 256
    x, y = np.random.default_rng(0).random((2, count), np.float32)
    total = np.empty_like(x)
    on_device = [check(driver.cuMemAlloc(x.nbytes)) for _ in range(3)]
    check(driver.cuMemcpyHtoD(on_device[0], x, x.nbytes))
    check(driver.cuMemcpyHtoD(on_device[1], y, y.nbytes))

    # Values and their C types. A CUdeviceptr knows its own.
    arguments = (*on_device, count), (None, None, None, ctypes.c_size_t)
    check(driver.cuLaunchKernel(add, -(-count // block), 1, 1, block, 1, 1, 0, 0, arguments, 0))
    check(driver.cuMemcpyDtoH(total, on_device[2], total.nbytes))
    np.testing.assert_array_equal(total, x + y)
    print(f"Added {count} pairs")

    for pointer in on_device:
        check(driver.cuMemFree(pointer))
    check(driver.cuModuleUnload(module))
    check(driver.cuDevicePrimaryCtxRelease(device))


if __name__ == "__main__":
    main()
