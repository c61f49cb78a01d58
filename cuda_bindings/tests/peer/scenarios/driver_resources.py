"""The driver's devices, contexts, streams, memory, arrays and textures, on a real GPU."""

import ctypes
import os

import numpy as np
from transcript import Recorded, build, main, note

from cuda.bindings import driver

d = Recorded(driver)
d.cuInit(0)
device = d.cuDeviceGet(0)
context = d.cuDevicePrimaryCtxRetain(device)
d.cuCtxSetCurrent(context)
stream = d.cuStreamCreate(1)
ON_DEVICE = build(d.CUmemLocation, type=d.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, id=0)
PINNED = d.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
FD = d.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
READ_WRITE = build(d.CUmemAccessDesc, location=ON_DEVICE, flags=d.CUmemAccess_flags(3))
HOST, DEVICE = d.CUmemorytype(1), d.CUmemorytype(2)
BYTES = d.CUarray_format.CU_AD_FORMAT_UNSIGNED_INT8


def read(pointer, size=64):
    data = bytearray(size)
    d.cuCtxSynchronize()
    d.cuMemcpyDtoH(data, pointer, size)
    note("memory", data.hex())


def devices():
    d.cuDriverGetVersion(), d.cuDeviceGetCount(), d.cuDeviceGet(99), d.cuModuleGetLoadingMode()
    d.cuGetErrorName(d.CUresult(2)), d.cuGetErrorString(d.CUresult(2))
    d.cuDeviceGetName(64, device), d.cuDeviceGetUuid(device), d.cuDeviceGetLuid(device)
    d.cuDeviceTotalMem(device), d.cuDeviceGetProperties(device), d.cuDeviceComputeCapability(device)
    for attribute in d.CUdevice_attribute:
        d.cuDeviceGetAttribute(attribute, device)
    d.cuDeviceGetByPCIBusId(d.cuDeviceGetPCIBusId(16, device))
    d.cuDeviceGetTexture1DLinearMaxWidth(BYTES, 1, device), d.cuDeviceCanAccessPeer(device, device)
    d.cuDeviceGetExecAffinitySupport(d.CUexecAffinityType(0), device)
    d.cuDeviceGetP2PAttribute(d.CUdevice_P2PAttribute(1), device, device)
    d.cuDeviceGetHostAtomicCapabilities([d.CUatomicOperation(0), d.CUatomicOperation(1)], 2, device)
    d.cuDeviceGetP2PAtomicCapabilities([d.CUatomicOperation(0)], 1, device, device)
    d.cuDeviceGetCliqueCount(device), d.cuDeviceGetFabricClusterUuid(device)
    d.cuGetProcAddress(b"cuInit", 13000, 0), d.cuGetProcAddress(b"cuNothing", 13000, 0)
    for setting in list(d.CUcoredumpSettings)[:-1]:
        d.cuCoredumpGetAttribute(setting), d.cuCoredumpGetAttributeGlobal(setting)
    iterator = d.varying.cuLogsCurrent(0)
    d.varying.cuLogsDumpToMemory(iterator, b" " * 4096, 4096, 0), d.varying.cuLogsDumpToFile(None, b"log", 0)
    d.cuCheckpointProcessGetState(os.getpid()), d.varying.cuCheckpointProcessGetRestoreThreadId(os.getpid())
    d.cuProfilerStart(), d.cuProfilerStop()


def contexts():
    d.cuDevicePrimaryCtxGetState(device), d.cuDevicePrimaryCtxSetFlags(device, 0)
    own = d.cuCtxCreate(None, 0, device)
    d.cuCtxGetCurrent(), d.cuCtxGetDevice(), d.cuCtxGetDevice_v2(own), d.cuCtxGetFlags(), d.cuCtxSetFlags(0)
    d.varying.cuCtxGetId(own), d.cuCtxGetApiVersion(own), d.cuCtxGetStreamPriorityRange()
    d.cuCtxSetLimit(d.CUlimit(0), 2048), d.cuCtxGetLimit(d.CUlimit(0))
    d.cuCtxSetCacheConfig(d.CUfunc_cache(1)), d.cuCtxGetCacheConfig()
    d.cuCtxSetSharedMemConfig(d.CUsharedconfig(0)), d.cuCtxGetSharedMemConfig()
    d.cuCtxGetExecAffinity(d.CUexecAffinityType(0)), d.cuCtxResetPersistingL2Cache()
    event = d.cuEventCreate(0)
    d.cuCtxRecordEvent(own, event), d.cuCtxWaitEvent(own, event), d.cuCtxSynchronize_v2(own)
    d.cuCtxDetach(d.cuCtxAttach(0)), d.cuCtxDisablePeerAccess(context), d.cuCtxEnablePeerAccess(own, 0)
    d.cuCtxPushCurrent(d.cuCtxPopCurrent()), d.cuCtxDestroy(own)
    d.cuCtxSetCurrent(context)
    sm = d.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    resource = d.varying.cuDeviceGetDevResource(device, sm)
    note("multiprocessors", resource.sm.smCount)
    d.varying.cuCtxGetDevResource(context, sm), d.varying.cuStreamGetDevResource(stream, sm)
    groups, count, _ = d.varying.cuDevSmResourceSplitByCount(2, resource, 0, 16)
    note("groups", [count, [group.sm.smCount for group in groups]])
    green = d.cuGreenCtxCreate(d.cuDevResourceGenerateDesc(groups[:1], 1), device, 1)
    green_stream, event = d.cuGreenCtxStreamCreate(green, 1, 0), d.cuEventCreate(2)
    d.cuCtxFromGreenCtx(green), d.cuStreamGetGreenCtx(green_stream), d.cuStreamGetCtx_v2(green_stream)
    d.varying.cuGreenCtxGetDevResource(green, sm), d.varying.cuGreenCtxGetId(green)
    d.cuGreenCtxRecordEvent(green, event), d.cuGreenCtxWaitEvent(green, event)
    d.cuStreamDestroy(green_stream), d.cuGreenCtxDestroy(green)
    d.cuDevicePrimaryCtxRelease(device), d.cuDevicePrimaryCtxReset(device)


def streams():
    other = d.cuStreamCreateWithPriority(1, -1)
    d.cuStreamGetPriority(other)
    d.cuStreamGetFlags(other)
    d.cuStreamGetDevice(other)
    d.cuStreamGetCtx(other)
    d.varying.cuStreamGetId(other), d.cuStreamQuery(other), d.cuStreamCopyAttributes(stream, other)
    policy = d.CUstreamAttrID.CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY
    d.cuStreamSetAttribute(other, policy, build(d.CUstreamAttrValue, syncPolicy=d.CUsynchronizationPolicy(2)))
    note("policy", int(d.varying.cuStreamGetAttribute(other, policy).syncPolicy))
    start, stop = d.cuEventCreate(0), d.cuEventCreate(0)
    d.cuEventRecord(start, stream)
    d.cuEventRecordWithFlags(stop, stream, 0)
    d.cuStreamWaitEvent(other, stop, 0)
    d.cuEventSynchronize(stop), d.cuEventQuery(stop), d.varying.cuEventElapsedTime(start, stop)
    d.varying.cuIpcGetEventHandle(d.cuEventCreate(6)), d.cuEventDestroy(start)
    cell = d.cuMemAlloc(64)
    d.cuMemsetD8(cell, 0, 64), d.cuCtxSynchronize()
    d.cuStreamWriteValue32(stream, cell, 5, 0), d.cuStreamWaitValue32(stream, cell, 5, 0)
    d.cuStreamWriteValue64(stream, int(cell) + 8, 2**40, 0)
    d.cuStreamWaitValue64(stream, int(cell) + 8, 0, 0)
    write = d.CUstreamBatchMemOpType.CU_STREAM_MEM_OP_WRITE_VALUE_32
    operations = [
        build(
            d.CUstreamBatchMemOpParams,
            operation=write,
            writeValue__address=int(cell) + 16 * i,
            writeValue__value=i,
        )
        for i in (1, 2)
    ]
    d.cuStreamBatchMemOp(stream, 2, operations, 0)
    read(cell)
    seen = []
    host = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(seen.append)
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
        lambda *a: seen.append(a[1:])
    )
    d.cuLaunchHostFunc(stream, d.CUhostFn(_ptr=ctypes.addressof(host)), 7)
    d.cuStreamAddCallback(stream, d.CUstreamCallback(_ptr=ctypes.addressof(callback)), 9, 0)
    d.cuStreamSynchronize(stream), d.cuStreamDestroy(other)
    note("callbacks", repr(seen))


def copies():
    a, b, data = d.cuMemAlloc(1024), d.cuMemAlloc(1024), np.arange(256, dtype=np.uint8)
    for suffix, tail in (("", ()), ("Async", (stream,))):
        for bits in (8, 16, 32):
            getattr(d, f"cuMemsetD{bits}{suffix}")(a, bits, 64, *tail)
            getattr(d, f"cuMemsetD2D{bits}{suffix}")(a, 16, bits + 1, 2, 2, *tail)
            read(a)
        getattr(d, f"cuMemcpyHtoD{suffix}")(a, data, 256, *tail)
        getattr(d, f"cuMemcpyDtoD{suffix}")(b, a, 8, *tail)
        getattr(d, f"cuMemcpy{suffix}")(int(b) + 8, a, 24, *tail)
        getattr(d, f"cuMemcpyPeer{suffix}")(int(b) + 32, context, a, context, 32, *tail)
        read(b)
        box = {
            "srcMemoryType": HOST,
            "srcHost": data,
            "srcPitch": 16,
            "dstMemoryType": DEVICE,
            "dstDevice": b,
            "dstPitch": 8,
            "WidthInBytes": 8,
            "Height": 4,
        }
        getattr(d, f"cuMemcpy2D{suffix}")(build(d.CUDA_MEMCPY2D, **box), *tail)
        read(b)
        volume = box | {"Depth": 2, "srcHeight": 4, "dstHeight": 4}
        getattr(d, f"cuMemcpy3D{suffix}")(build(d.CUDA_MEMCPY3D, **volume), *tail)
        peers = build(d.CUDA_MEMCPY3D_PEER, srcContext=context, dstContext=context, **volume)
        getattr(d, f"cuMemcpy3DPeer{suffix}")(peers, *tail)
        read(b)
    d.cuMemcpy2DUnaligned(build(d.CUDA_MEMCPY2D, **box))
    attributes = build(d.CUmemcpyAttributes, srcAccessOrder=d.CUmemcpySrcAccessOrder(1))
    targets = [b, d.CUdeviceptr(int(b) + 32)]
    d.cuMemcpyBatchAsync(targets, [a, a], [4, 8], 2, [attributes], [0], 1, stream)
    d.cuMemcpyWithAttributesAsync(b, a, 4, attributes, stream)
    d.cuMemcpyDtoHAsync(data, b, 64, stream), d.cuStreamSynchronize(stream)
    note("copied", data.tobytes().hex())


def allocations():
    d.varying.cuMemGetInfo(), d.cuMemAlloc(2**60)
    pointer, (pitched, _) = d.cuMemAlloc(4096), d.cuMemAllocPitch(100, 4, 4)
    d.cuMemGetAddressRange(pointer), d.varying.cuIpcGetMemHandle(pointer), d.cuMemFree(pitched)
    d.cuPointerSetAttribute(1, d.CUpointer_attribute.CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, pointer)
    host, managed = d.cuMemHostAlloc(4096, 2), d.cuMemAllocManaged(4096, 1)
    for target in (pointer, host, managed):
        for attribute in d.CUpointer_attribute:
            varies = attribute.name.endswith(("_ID", "TOKENS"))
            (d.varying if varies else d).cuPointerGetAttribute(attribute, target)
        d.cuPointerGetAttributes(3, [d.CUpointer_attribute(value) for value in (2, 8, 12)], target)
    d.cuMemHostGetFlags(host), d.cuMemHostGetDevicePointer(host, 0), d.cuMemFreeHost(host)
    d.cuMemFreeHost(d.cuMemAllocHost(64))
    pages = np.zeros(8192, np.uint8)
    d.cuMemHostRegister(pages, pages.nbytes, 0), d.cuMemHostUnregister(pages)
    for advice in (1, 3, 5):
        d.cuMemAdvise(managed, 4096, d.CUmem_advise(advice), ON_DEVICE)
    d.cuMemPrefetchAsync(managed, 4096, ON_DEVICE, 0, stream), d.cuStreamAttachMemAsync(stream, managed, 0, 1)
    d.cuMemPrefetchBatchAsync([managed], [4096], 1, [ON_DEVICE], [0], 1, 0, stream)
    d.cuMemDiscardBatchAsync([managed], [4096], 1, 0, stream)
    d.cuMemDiscardAndPrefetchBatchAsync([managed], [4096], 1, [ON_DEVICE], [0], 1, 0, stream)
    d.cuStreamSynchronize(stream)
    for attribute in d.CUmem_range_attribute:
        d.cuMemRangeGetAttribute(12 if attribute == 3 else 4, attribute, managed, 4096)
    d.cuMemRangeGetAttributes(
        [4, 12], [d.CUmem_range_attribute(1), d.CUmem_range_attribute(3)], 2, managed, 4096
    )


def pools():
    default = d.cuDeviceGetDefaultMemPool(device)
    d.cuDeviceSetMemPool(device, default), d.cuDeviceGetMemPool(device)
    d.cuMemGetDefaultMemPool(ON_DEVICE, PINNED), d.cuMemSetMemPool(ON_DEVICE, PINNED, default)
    d.cuMemGetMemPool(ON_DEVICE, PINNED), d.cuMemFreeAsync(d.cuMemAllocAsync(64, stream), stream)
    pool = d.cuMemPoolCreate(build(d.CUmemPoolProps, allocType=PINNED, handleTypes=FD, location=ON_DEVICE))
    d.cuMemPoolSetAttribute(pool, d.CUmemPool_attribute(4), d.cuuint64_t(12345))
    d.cuMemPoolSetAttribute(pool, d.CUmemPool_attribute(2), 0)
    d.cuMemPoolSetAccess(pool, [READ_WRITE], 1), d.cuMemPoolGetAccess(pool, ON_DEVICE)
    pointer = d.cuMemAllocFromPoolAsync(1024, pool, stream)
    d.cuStreamSynchronize(stream)
    for attribute in d.CUmemPool_attribute:
        d.cuMemPoolGetAttribute(pool, attribute)
    imported = d.cuMemPoolImportFromShareableHandle(
        d.varying.cuMemPoolExportToShareableHandle(pool, FD, 0), FD, 0
    )
    d.cuMemPoolImportPointer(imported, d.varying.cuMemPoolExportPointer(pointer))
    d.cuMemPoolTrimTo(pool, 0), d.cuMemPoolDestroy(pool)

    properties = build(d.CUmemAllocationProp, type=PINNED, requestedHandleTypes=FD, location=ON_DEVICE)
    size = d.cuMemGetAllocationGranularity(properties, d.CUmemAllocationGranularity_flags(0))
    handle, address = d.cuMemCreate(size, properties, 0), d.cuMemAddressReserve(size, 0, 0, 0)
    d.cuMemMap(address, size, 0, handle, 0), d.cuMemSetAccess(address, size, [READ_WRITE], 1)
    d.cuMemGetAccess(ON_DEVICE, address), d.cuMemGetAllocationPropertiesFromHandle(handle)
    d.cuMemRelease(d.cuMemRetainAllocationHandle(int(address)))
    d.cuMemImportFromShareableHandle(d.varying.cuMemExportToShareableHandle(handle, FD, 0), FD)
    d.cuMulticastGetGranularity(
        build(d.CUmulticastObjectProp, numDevices=2, size=size), d.CUmulticastGranularity_flags(0)
    )
    d.cuMemUnmap(address, size), d.cuMemAddressFree(address, size)


def arrays():
    line = build(d.CUDA_ARRAY_DESCRIPTOR, Width=64, Format=BYTES, NumChannels=1)
    a, b, pointer = d.cuArrayCreate(line), d.cuArrayCreate(line), d.cuMemAlloc(4096)
    data, back = np.arange(64, dtype=np.uint8), np.zeros(64, np.uint8)
    d.cuMemcpyHtoA(a, 0, data, 64), d.cuMemcpyAtoA(b, 0, a, 0, 64), d.cuMemcpyAtoD(pointer, b, 0, 64)
    d.cuMemcpyDtoA(a, 8, pointer, 8), d.cuMemcpyAtoH(back, a, 0, 32), d.cuCtxSynchronize()
    d.cuMemcpyHtoAAsync(b, 4, data, 8, stream), d.cuMemcpyAtoHAsync(back[32:], b, 0, 32, stream)
    d.cuStreamSynchronize(stream)
    note("copied", back.tobytes().hex())
    d.cuArrayGetDescriptor(a), d.cuArrayGetSparseProperties(a), d.cuArrayGetMemoryRequirements(a, device)
    d.cuArrayGetPlane(a, 0), d.cuArrayDestroy(b)
    box = build(d.CUDA_ARRAY3D_DESCRIPTOR, Width=8, Height=8, Depth=8, Format=BYTES, NumChannels=4, Flags=2)
    volume, mipmap = d.cuArray3DCreate(box), d.cuMipmappedArrayCreate(box, 2)
    d.cuArray3DGetDescriptor(d.cuMipmappedArrayGetLevel(mipmap, 1))
    d.cuMipmappedArrayGetSparseProperties(mipmap), d.cuMipmappedArrayGetMemoryRequirements(mipmap, device)
    resource = build(d.CUDA_RESOURCE_DESC, resType=d.CUresourcetype(0), res__array__hArray=volume)
    sampling = build(
        d.CUDA_TEXTURE_DESC, addressMode=[d.CUaddress_mode(1)] * 3, borderColor=[1.0, 2.0, 3.0, 4.0]
    )
    texture, surface = d.cuTexObjectCreate(resource, sampling, None), d.cuSurfObjectCreate(resource)
    d.cuTexObjectGetTextureDesc(texture), d.cuTexObjectGetResourceViewDesc(texture)
    d.varying.cuTexObjectGetResourceDesc(texture), d.varying.cuSurfObjectGetResourceDesc(surface)
    d.cuTexObjectDestroy(texture), d.cuSurfObjectDestroy(surface), d.cuMipmappedArrayDestroy(mipmap)

    def u64(*values):
        return [d.cuuint64_t(value) for value in values]

    def u32(*values):
        return [d.cuuint32_t(value) for value in values]

    modes = (
        d.CUtensorMapInterleave(0),
        d.CUtensorMapSwizzle(0),
        d.CUtensorMapL2promotion(0),
        d.CUtensorMapFloatOOBfill(0),
    )
    kind = d.CUtensorMapDataType(0)
    tiled = d.varying.cuTensorMapEncodeTiled(
        kind, 2, int(pointer), u64(64, 64), u64(64), u32(16, 8), u32(1, 1), *modes
    )
    note("tensor map", [int(word) for word in tiled.opaque[1:8]])
    d.cuTensorMapReplaceAddress(tiled, int(pointer) + 64)
    d.varying.cuTensorMapEncodeIm2col(
        kind, 3, int(pointer), u64(16, 8, 8), u64(16, 128), [0], [0], 16, 8, u32(1, 1, 1), *modes
    )


main(globals())
