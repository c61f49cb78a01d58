"""Sharing with other processes and APIs, notifications, and the older and rarer calls, on a real GPU."""

import ctypes
import os
import subprocess
import sys

from transcript import SIDE, Recorded, build, kernels_cubin, main, note

from cuda.bindings import driver, runtime

d, r = Recorded(driver), Recorded(runtime)
r.cudaSetDevice(0)
device, stream, memory = d.cuDeviceGet(0), d.cuStreamCreate(1), d.cuMemAlloc(4096)
d.cuMemsetD8(memory, 0, 4096), d.cuCtxSynchronize()
IGNORE = ctypes.CFUNCTYPE(None)(lambda: None)
CALLBACK = ctypes.cast(IGNORE, ctypes.c_void_p).value
BYTES = d.CUarray_format.CU_AD_FORMAT_UNSIGNED_INT8


def read():
    data = bytearray(16)
    d.cuCtxSynchronize(), d.cuMemcpyDtoH(data, memory, 16)
    note("memory", data.hex())


def ipc():
    handles = d.varying.cuIpcGetMemHandle(memory), d.varying.cuIpcGetEventHandle(d.cuEventCreate(6))
    words = [ctypes.string_at(handle.getPtr(), 64).hex() for handle in handles]
    os.mkdir("child")
    note(
        "child", subprocess.run([sys.executable, __file__, SIDE, "ipc_child", *words], cwd="child").returncode
    )
    read()


def ipc_child(buffer, event):
    def handle(cls, word):
        made = cls()
        ctypes.memmove(made.getPtr(), bytes.fromhex(word), 64)
        return made

    pointer = d.cuIpcOpenMemHandle(handle(d.CUipcMemHandle, buffer), 1)
    d.cuMemsetD8(pointer, 1, 4), d.cuCtxSynchronize(), d.cuIpcCloseMemHandle(pointer)
    pointer = r.cudaIpcOpenMemHandle(handle(r.cudaIpcMemHandle_t, buffer), 1)
    r.cudaMemset(pointer + 4, 2, 4), d.cuCtxSynchronize(), r.cudaIpcCloseMemHandle(pointer)
    assert int(d.cuIpcOpenEventHandle(handle(d.CUipcEventHandle, event)))
    assert int(r.cudaIpcOpenEventHandle(handle(r.cudaIpcEventHandle_t, event)))


def checkpoint():
    pid = os.getpid()
    d.cuMemsetD8(memory, 9, 8), d.cuCtxSynchronize()
    d.cuCheckpointProcessLock(pid, d.CUcheckpointLockArgs()), d.cuCheckpointProcessGetState(pid)
    d.cuCheckpointProcessCheckpoint(pid, None), d.cuCheckpointProcessGetState(pid)
    d.cuCheckpointProcessRestore(pid, None), d.cuCheckpointProcessUnlock(pid, None)
    read()


def notifications():
    d.cuLogsUnregisterCallback(d.cuLogsRegisterCallback(CALLBACK, 0))
    d.cuDeviceUnregisterAsyncNotification(device, d.cuDeviceRegisterAsyncNotification(device, CALLBACK, 0))
    r.cudaLogsUnregisterCallback(r.cudaLogsRegisterCallback(CALLBACK, 0))
    r.cudaDeviceUnregisterAsyncNotification(0, r.cudaDeviceRegisterAsyncNotification(0, CALLBACK, 0))
    light = d.CUcoredumpSettings.CU_COREDUMP_LIGHTWEIGHT  # A setting of this process alone.
    d.cuCoredumpSetAttribute(light, True), d.cuCoredumpGetAttribute(light)
    d.cuCoredumpSetAttributeGlobal(light, True), d.cuCoredumpGetAttributeGlobal(light)
    d.cuGetExportTable(d.CUuuid()), r.cudaGetExportTable(r.cudaUUID_t())
    d.cuFlushGPUDirectRDMAWrites(
        d.CUflushGPUDirectRDMAWritesTarget(0), d.CUflushGPUDirectRDMAWritesScope(100)
    )
    r.cudaDeviceFlushGPUDirectRDMAWrites(
        r.cudaFlushGPUDirectRDMAWritesTarget(0), r.cudaFlushGPUDirectRDMAWritesScope(100)
    )


def foreign_objects():
    """There is no Vulkan or OpenGL here to make real ones, so these calls are refused."""
    d.cuImportExternalMemory(build(d.CUDA_EXTERNAL_MEMORY_HANDLE_DESC, handle__fd=-1))
    d.cuImportExternalSemaphore(build(d.CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC, handle__fd=-1))
    r.cudaImportExternalMemory(build(r.cudaExternalMemoryHandleDesc, handle__fd=-1))
    r.cudaImportExternalSemaphore(build(r.cudaExternalSemaphoreHandleDesc, handle__fd=-1))
    d.cuGLGetDevices(1, d.CUGLDeviceList(1)), r.cudaGLGetDevices(1, r.cudaGLDeviceList(1))
    d.varying.cuMemGetHandleForAddressRange(memory, 4096, d.CUmemRangeHandleType(1), 0)


def batches():
    d.cuMemsetD8(int(memory) + 64, 5, 64), d.cuCtxSynchronize()
    for api, cls, offset in ((d, "CUDA_MEMCPY3D_BATCH_OP", 0), (r, "cudaMemcpy3DBatchOp", 8)):
        operand = d.CUmemcpy3DOperandType(1) if api is d else r.cudaMemcpy3DOperandType(1)
        order = d.CUmemcpySrcAccessOrder(1) if api is d else r.cudaMemcpySrcAccessOrder(1)
        copy = build(getattr(api, cls), src__type=operand, dst__type=operand, srcAccessOrder=order,
                     src__op__ptr__ptr=int(memory) + 64, dst__op__ptr__ptr=int(memory) + offset,
                     extent__width=2, extent__height=2, extent__depth=1)  # fmt: skip
        (d.cuMemcpy3DBatchAsync if api is d else r.cudaMemcpy3DBatchAsync)(1, [copy], 0, stream)
    read()
    cubin = kernels_cubin()
    fill = d.cuModuleGetFunction(d.cuModuleLoadData(cubin), b"fill")
    launch = build(d.CUDA_LAUNCH_PARAMS, function=fill, hStream=stream, gridDimX=1, gridDimY=1, gridDimZ=1,
                   blockDimX=2, blockDimY=1, blockDimZ=1)  # fmt: skip
    launch.kernelParams = (memory, 3), (None, ctypes.c_int)
    d.cuLaunchCooperativeKernelMultiDevice([launch], 1, 0)
    read()
    library = r.cudaLibraryLoadData(cubin, [], [], 0, [], [], 0)
    r.cudaLibraryGetUnifiedFunction(library, b"none")
    r.cudaFuncSetSharedMemConfig(int(r.cudaLibraryGetKernel(library, b"fill")), r.cudaSharedMemConfig(0))


def green_contexts():
    sm = r.cudaDevResourceType(1)
    whole = r.varying.cudaDeviceGetDevResource(0, sm)
    groups = r.varying.cudaDevSmResourceSplitByCount(1, whole, 0, 16)[0]
    green = r.cudaGreenCtxCreate(r.cudaDevResourceGenerateDesc(groups, 1), 0, 0)
    own, event = r.cudaExecutionCtxStreamCreate(green, 1, 0), r.cudaEventCreateWithFlags(2)
    r.varying.cudaExecutionCtxGetDevResource(green, sm), r.varying.cudaStreamGetDevResource(own, sm)
    r.cudaExecutionCtxGetDevice(green), r.varying.cudaExecutionCtxGetId(green)
    r.cudaExecutionCtxRecordEvent(green, event), r.cudaExecutionCtxWaitEvent(green, event)
    r.cudaGraphConditionalHandleCreate_v2(r.cudaGraphCreate(0), green, 0, 0)
    r.cudaExecutionCtxSynchronize(green), r.cudaStreamDestroy(own), r.cudaExecutionCtxDestroy(green)


def texture_references():
    texture = d.cuTexRefCreate()
    plane = build(d.CUDA_ARRAY_DESCRIPTOR, Width=32, Height=2, Format=BYTES, NumChannels=1)
    d.cuTexRefSetFormat(texture, BYTES, 1), d.cuTexRefGetFormat(texture)
    d.cuTexRefSetAddress(texture, memory, 512), d.cuTexRefGetAddress(texture)
    d.cuTexRefSetAddress2D(texture, plane, memory, 512)
    d.cuTexRefSetArray(texture, d.cuArrayCreate(plane), 1), d.cuTexRefGetArray(texture)
    d.cuTexRefSetAddressMode(texture, 1, d.CUaddress_mode(2)), d.cuTexRefGetAddressMode(texture, 1)
    d.cuTexRefSetFilterMode(texture, d.CUfilter_mode(1)), d.cuTexRefGetFilterMode(texture)
    d.cuTexRefSetMipmapFilterMode(texture, d.CUfilter_mode(1)), d.cuTexRefGetMipmapFilterMode(texture)
    d.cuTexRefSetMipmapLevelBias(texture, 0.5), d.cuTexRefGetMipmapLevelBias(texture)
    d.cuTexRefSetMipmapLevelClamp(texture, 1.0, 2.5), d.cuTexRefGetMipmapLevelClamp(texture)
    d.cuTexRefSetMaxAnisotropy(texture, 4), d.cuTexRefGetMaxAnisotropy(texture)
    d.cuTexRefSetFlags(texture, 2), d.cuTexRefGetFlags(texture)
    box = build(d.CUDA_ARRAY3D_DESCRIPTOR, Width=8, Height=8, Format=BYTES, NumChannels=1)
    d.cuTexRefSetMipmappedArray(texture, d.cuMipmappedArrayCreate(box, 2), 1)
    d.cuTexRefGetMipmappedArray(texture), d.cuTexRefDestroy(texture)


main(globals())
