"""The runtime API, on a real GPU."""

import ctypes

import numpy as np
from transcript import Recorded, build, kernels_cubin, main, note

from cuda.bindings import driver, runtime

r = Recorded(runtime)
r.cudaSetDevice(0)
stream, a, b = r.cudaStreamCreate(), r.cudaMalloc(4096), r.cudaMalloc(4096)
r.cudaMemset(a, 0, 4096), r.cudaMemset(b, 0, 4096)
ANY = r.cudaMemcpyKind.cudaMemcpyDefault
ON_DEVICE = build(r.cudaMemLocation, type=r.cudaMemLocationType(1), id=0)
DATA = np.arange(256, dtype=np.uint8)


def read(pointer):
    data = bytearray(64)
    r.cudaDeviceSynchronize(), r.cudaMemcpy(data, pointer, 64, ANY)
    note("memory", data.hex())


def devices():
    r.cudaGetDeviceCount(), r.cudaGetDevice(), r.cudaDriverGetVersion(), r.cudaRuntimeGetVersion()
    r.getLocalRuntimeVersion(), r.cudaInitDevice(0, 0, 0), r.cudaSetDeviceFlags(0), r.cudaGetDeviceFlags()
    r.cudaChooseDevice(r.cudaGetDeviceProperties(0))
    r.cudaDeviceGetByPCIBusId(r.cudaDeviceGetPCIBusId(16, 0))
    for attribute in r.cudaDeviceAttr:
        r.cudaDeviceGetAttribute(attribute, 0)
    r.cudaSetDevice(99), r.cudaPeekAtLastError(), r.cudaGetLastError(), r.cudaGetLastError()
    r.cudaGetErrorName(r.cudaError_t(2)), r.cudaGetErrorString(r.cudaError_t(2))
    r.cudaDeviceSetLimit(r.cudaLimit(0), 2048), r.cudaDeviceGetLimit(r.cudaLimit(0))
    r.cudaDeviceSetCacheConfig(r.cudaFuncCache(1)), r.cudaDeviceGetCacheConfig()
    r.cudaDeviceSetSharedMemConfig(r.cudaSharedMemConfig(0)), r.cudaDeviceGetSharedMemConfig()
    r.cudaDeviceGetStreamPriorityRange(), r.cudaDeviceCanAccessPeer(0, 0), r.cudaCtxResetPersistingL2Cache()
    r.cudaDeviceGetP2PAttribute(r.cudaDeviceP2PAttr(1), 0, 0)
    r.cudaDeviceEnablePeerAccess(0, 0), r.cudaDeviceDisablePeerAccess(0)
    r.cudaDeviceGetHostAtomicCapabilities([r.cudaAtomicOperation(0), r.cudaAtomicOperation(1)], 2, 0)
    r.cudaDeviceGetP2PAtomicCapabilities([r.cudaAtomicOperation(0)], 1, 0, 0)
    r.cudaGetDriverEntryPointByVersion(b"cuInit", 13000, 0), r.cudaGetDriverEntryPoint(b"cuInit", 0)
    r.varying.cudaLogsDumpToMemory(r.varying.cudaLogsCurrent(0), b" " * 4096, 4096, 0)
    r.varying.cudaLogsDumpToFile(None, b"log", 0), r.cudaProfilerStart(), r.cudaProfilerStop()
    r.varying.cudaDeviceGetDevResource(0, r.cudaDevResourceType(1)), r.cudaDeviceGetExecutionCtx(0)

    other = r.cudaStreamCreateWithPriority(1, -1)
    r.cudaStreamGetPriority(other), r.cudaStreamGetFlags(other), r.cudaStreamGetDevice(other)
    r.varying.cudaStreamGetId(other), r.cudaStreamQuery(other), r.cudaStreamCopyAttributes(stream, other)
    policy = r.cudaStreamAttrID.cudaLaunchAttributeSynchronizationPolicy
    r.cudaStreamSetAttribute(
        other, policy, build(r.cudaStreamAttrValue, syncPolicy=r.cudaSynchronizationPolicy(2))
    )
    note("policy", int(r.varying.cudaStreamGetAttribute(other, policy).syncPolicy))
    note("a runtime stream is a driver stream", int(driver.cuStreamQuery(other)[0]))
    start, stop = r.cudaEventCreate(), r.cudaEventCreateWithFlags(0)
    r.cudaEventRecord(start, stream)
    r.cudaEventRecordWithFlags(stop, stream, 0)
    r.cudaStreamWaitEvent(other, stop, 0)
    r.cudaEventSynchronize(stop), r.cudaEventQuery(stop), r.varying.cudaEventElapsedTime(start, stop)
    r.varying.cudaIpcGetEventHandle(r.cudaEventCreateWithFlags(6)), r.cudaEventDestroy(start)
    seen = []
    host = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(seen.append)
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
        lambda *v: seen.append(v[1:])
    )
    r.cudaLaunchHostFunc(stream, r.cudaHostFn_t(_ptr=ctypes.addressof(host)), 7)
    r.cudaStreamAddCallback(stream, r.cudaStreamCallback_t(_ptr=ctypes.addressof(callback)), 9, 0)
    r.cudaStreamSynchronize(stream), r.cudaStreamDestroy(r.cudaStreamCreateWithFlags(1)), r.cudaDeviceReset()
    note("callbacks", repr(seen))


def memory():
    r.varying.cudaMemGetInfo(), r.cudaFree(r.cudaMallocPitch(100, 4)[0]), r.cudaFreeHost(r.cudaMallocHost(64))
    host, managed = r.cudaHostAlloc(64, 2), r.cudaMallocManaged(4096, 1)
    r.cudaHostGetFlags(host), r.cudaHostGetDevicePointer(host, 0), r.varying.cudaIpcGetMemHandle(a)
    r.cudaHostRegister(DATA, 256, 0), r.cudaHostUnregister(DATA)
    r.cudaPointerGetAttributes(a), r.cudaPointerGetAttributes(host), r.cudaPointerGetAttributes(managed)
    for advice in (1, 3, 5):
        r.cudaMemAdvise(managed, 4096, r.cudaMemoryAdvise(advice), ON_DEVICE)
    r.cudaMemPrefetchAsync(managed, 4096, ON_DEVICE, 0, stream)
    r.cudaStreamAttachMemAsync(stream, managed, 0, 1)
    r.cudaMemPrefetchBatchAsync([managed], [4096], 1, [ON_DEVICE], [0], 1, 0, stream)
    r.cudaMemDiscardBatchAsync([managed], [4096], 1, 0, stream)
    r.cudaMemDiscardAndPrefetchBatchAsync([managed], [4096], 1, [ON_DEVICE], [0], 1, 0, stream)
    r.cudaStreamSynchronize(stream)
    for attribute in r.cudaMemRangeAttribute:
        r.cudaMemRangeGetAttribute(12 if attribute == 3 else 4, attribute, managed, 4096)
    r.cudaMemRangeGetAttributes(
        [4, 12], [r.cudaMemRangeAttribute(1), r.cudaMemRangeAttribute(3)], 2, managed, 4096
    )
    extent = r.make_cudaExtent(8, 2, 2)
    source, target = r.make_cudaPitchedPtr(a, 16, 16, 2), r.make_cudaPitchedPtr(b, 8, 8, 2)
    r.cudaMalloc3D(extent)
    for suffix, tail in (("", ()), ("Async", (stream,))):
        getattr(r, f"cudaMemset{suffix}")(b, 1, 64, *tail)
        getattr(r, f"cudaMemset2D{suffix}")(b, 16, 2, 4, 2, *tail)
        getattr(r, f"cudaMemset3D{suffix}")(target, 3, r.make_cudaExtent(2, 1, 2), *tail)
        read(b)
        getattr(r, f"cudaMemcpy{suffix}")(a, DATA, 256, ANY, *tail)
        getattr(r, f"cudaMemcpyPeer{suffix}")(b, 0, a, 0, 8, *tail)
        getattr(r, f"cudaMemcpy2D{suffix}")(b + 8, 4, a, 16, 4, 2, ANY, *tail)
        read(b)
        box = {"srcPtr": source, "dstPtr": target, "extent": extent, "srcPos": r.make_cudaPos(1, 0, 0)}
        getattr(r, f"cudaMemcpy3D{suffix}")(build(r.cudaMemcpy3DParms, kind=ANY, **box), *tail)
        getattr(r, f"cudaMemcpy3DPeer{suffix}")(build(r.cudaMemcpy3DPeerParms, **box), *tail)
        read(b)
    attributes = build(r.cudaMemcpyAttributes, srcAccessOrder=r.cudaMemcpySrcAccessOrder(1))
    r.cudaMemcpyBatchAsync([b, b + 32], [a, a], [4, 8], 2, [attributes], [0], 1, stream)
    read(b)

    pinned, fd = r.cudaMemAllocationType(1), r.cudaMemAllocationHandleType(1)
    default = r.cudaDeviceGetDefaultMemPool(0)
    r.cudaDeviceSetMemPool(0, default)
    r.cudaDeviceGetMemPool(0)
    r.cudaMemGetDefaultMemPool(ON_DEVICE, pinned)
    r.cudaMemSetMemPool(ON_DEVICE, pinned, default), r.cudaMemGetMemPool(ON_DEVICE, pinned)
    r.cudaFreeAsync(r.cudaMallocAsync(64, stream), stream)
    pool = r.cudaMemPoolCreate(
        build(r.cudaMemPoolProps, allocType=pinned, handleTypes=fd, location=ON_DEVICE)
    )
    r.cudaMemPoolSetAttribute(pool, r.cudaMemPoolAttr(4), driver.cuuint64_t(12345))
    access = build(r.cudaMemAccessDesc, location=ON_DEVICE, flags=r.cudaMemAccessFlags(3))
    r.cudaMemPoolSetAccess(pool, [access], 1), r.cudaMemPoolGetAccess(pool, ON_DEVICE)
    pointer = r.cudaMallocFromPoolAsync(1024, pool, stream)
    r.cudaStreamSynchronize(stream)
    for attribute in r.cudaMemPoolAttr:
        r.cudaMemPoolGetAttribute(pool, attribute)
    imported = r.cudaMemPoolImportFromShareableHandle(
        r.varying.cudaMemPoolExportToShareableHandle(pool, fd, 0), fd, 0
    )
    r.cudaMemPoolImportPointer(imported, r.varying.cudaMemPoolExportPointer(pointer))
    r.cudaMemPoolTrimTo(pool, 0), r.cudaMemPoolDestroy(pool)


def arrays():
    channel = r.cudaCreateChannelDesc(8, 0, 0, 0, r.cudaChannelFormatKind(1))
    first, second = r.cudaMallocArray(channel, 16, 4, 2), r.cudaMallocArray(channel, 16, 4, 0)
    r.cudaDeviceGetTexture1DLinearMaxWidth(channel, 0), r.cudaGetChannelDesc(first), r.cudaArrayGetInfo(first)
    for suffix, tail in (("", ()), ("Async", (stream,))):
        getattr(r, f"cudaMemcpy2DToArray{suffix}")(first, 0, 0, DATA, 32, 16, 4, ANY, *tail)
        getattr(r, f"cudaMemcpyToArray{suffix}")(first, 0, 1, DATA, 8, ANY, *tail)
        getattr(r, f"cudaMemcpy2DFromArray{suffix}")(b, 16, first, 0, 0, 16, 4, ANY, *tail)
        getattr(r, f"cudaMemcpyFromArray{suffix}")(b, first, 4, 2, 4, ANY, *tail)
        read(b)
    r.cudaMemcpy2DArrayToArray(second, 0, 0, first, 0, 0, 16, 4, ANY)
    r.cudaMemcpyArrayToArray(second, 0, 0, first, 0, 0, 8, ANY), r.cudaArrayGetPlane(first, 0)
    r.cudaArrayGetSparseProperties(first), r.cudaArrayGetMemoryRequirements(first, 0), r.cudaFreeArray(second)
    extent = r.make_cudaExtent(8, 8, 8)
    mipmap = r.cudaMallocMipmappedArray(channel, extent, 2, 0)
    r.cudaMalloc3DArray(channel, extent, 0), r.cudaGetMipmappedArrayLevel(mipmap, 1)
    r.cudaMipmappedArrayGetSparseProperties(mipmap), r.cudaMipmappedArrayGetMemoryRequirements(mipmap, 0)
    resource = build(r.cudaResourceDesc, resType=r.cudaResourceType(0), res__array__array=first)
    texture = r.cudaCreateTextureObject(
        resource, build(r.cudaTextureDesc, borderColor=[1.0, 2.0, 3.0, 4.0]), None
    )
    surface = r.cudaCreateSurfaceObject(resource)
    sampling = r.varying.cudaGetTextureObjectTextureDesc(texture)  # The runtime leaves unused fields unset.
    note("sampling", [int(sampling.filterMode), int(sampling.readMode), sampling.normalizedCoords])
    r.varying.cudaGetTextureObjectResourceViewDesc(texture)
    r.varying.cudaGetTextureObjectResourceDesc(texture), r.varying.cudaGetSurfaceObjectResourceDesc(surface)
    r.cudaDestroyTextureObject(texture), r.cudaDestroySurfaceObject(surface), r.cudaFreeMipmappedArray(mipmap)


def graphs():
    cubin = kernels_cubin()
    with open("fill.cubin", "wb") as file:
        file.write(cubin)
    library = r.cudaLibraryLoadData(cubin, [], [], 0, [], [], 0)
    r.cudaLibraryUnload(r.cudaLibraryLoadFromFile(b"fill.cubin", [], [], 0, [], [], 0))
    r.cudaLibraryEnumerateKernels(r.cudaLibraryGetKernelCount(library), library)
    r.cudaLibraryGetGlobal(library, b"counter"), r.cudaLibraryGetManaged(library, b"shared_counter")
    kernel = r.cudaLibraryGetKernel(library, b"fill")
    fill, shared_limit = int(kernel), r.cudaFuncAttribute(8)
    r.cudaKernelSetAttributeForDevice(kernel, shared_limit, 1024, 0)
    r.cudaFuncSetAttribute(fill, shared_limit, 2048)
    r.cudaFuncSetCacheConfig(fill, r.cudaFuncCache(1))
    r.cudaFuncGetAttributes(fill)
    r.cudaFuncGetParamCount(fill)
    r.cudaOccupancyMaxActiveBlocksPerMultiprocessor(fill, 128, 0)
    r.cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(fill, 128, 0, 0)
    r.cudaOccupancyAvailableDynamicSMemPerBlock(fill, 2, 128)

    graph, child, event = r.cudaGraphCreate(0), r.cudaGraphCreate(0), r.cudaEventCreateWithFlags(2)
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    arguments = (a, 2), (ctypes.c_void_p, ctypes.c_int)
    kinds = {
        "Memset": build(r.cudaMemsetParams, dst=a, value=1, elementSize=4, width=16, height=1),
        "Kernel": build(r.cudaKernelNodeParams, func=fill, blockDim__x=4, kernelParams=arguments),
        "Memcpy": build(r.cudaMemcpy3DParms, srcPtr=r.make_cudaPitchedPtr(a, 64, 64, 1), kind=ANY,
                        dstPtr=r.make_cudaPitchedPtr(b, 64, 64, 1), extent=r.make_cudaExtent(32, 1, 1)),
        "Host": build(r.cudaHostNodeParams, fn=ctypes.cast(callback, ctypes.c_void_p).value, userData=3),
    }  # fmt: skip
    nodes = {"Empty": r.cudaGraphAddEmptyNode(graph, None, 0)}
    for kind, params in kinds.items():
        nodes[kind] = getattr(r, f"cudaGraphAdd{kind}Node")(graph, list(nodes.values())[-1:], 1, params)
        getattr(r.varying, f"cudaGraph{kind}NodeGetParams")(nodes[kind])
        getattr(r, f"cudaGraph{kind}NodeSetParams")(nodes[kind], params)
    for kind in ("EventRecord", "EventWait"):
        nodes[kind] = getattr(r, f"cudaGraphAdd{kind}Node")(graph, list(nodes.values())[-1:], 1, event)
        getattr(r, f"cudaGraph{kind}NodeSetEvent")(nodes[kind], event)
        getattr(r, f"cudaGraph{kind}NodeGetEvent")(nodes[kind])
    copy = r.cudaGraphAddMemcpyNode1D(graph, [nodes["Host"]], 1, b + 32, a, 8, ANY)
    r.cudaGraphMemcpyNodeSetParams1D(copy, b + 32, a, 16, ANY), r.cudaGraphAddEmptyNode(child, [], 0)
    nested = r.cudaGraphAddChildGraphNode(graph, [], 0, child)
    r.cudaGraphChildGraphNodeGetGraph(nested), r.cudaGraphNodeGetType(nested)
    r.cudaGraphAddDependencies(graph, [nested], [copy], None, 1)
    for query, subject in (("GetNodes", graph), ("GetRootNodes", graph), ("GetEdges", graph),
                           ("NodeGetDependencies", copy), ("NodeGetDependentNodes", nested)):  # fmt: skip
        function = getattr(r, f"cudaGraph{query}")
        function(subject, function(subject)[-1])
    r.cudaGraphRemoveDependencies(graph, [nested], [copy], None, 1)
    r.cudaGraphDestroyNode(r.cudaGraphNodeFindInClone(copy, r.cudaGraphClone(graph)))
    r.varying.cudaGraphNodeGetToolsId(0), r.varying.cudaGraphGetId(graph), r.cudaGraphNodeGetLocalId(copy)
    r.cudaGraphNodeGetContainingGraph(copy), r.cudaGetLastError()
    priority = r.cudaKernelNodeAttrID.cudaLaunchAttributePriority
    r.cudaGraphKernelNodeSetAttribute(
        nodes["Kernel"], priority, build(r.cudaKernelNodeAttrValue, priority=-1)
    )
    note("priority", r.varying.cudaGraphKernelNodeGetAttribute(nodes["Kernel"], priority).priority)
    memset = build(r.cudaGraphNodeParams, type=r.cudaGraphNodeType(2), memset__dst=b + 56, memset__value=5,
                   memset__elementSize=4, memset__width=2, memset__height=1)  # fmt: skip
    generic = r.cudaGraphAddNode(graph, [copy], None, 1, memset)
    r.cudaGraphNodeSetParams(generic, memset), r.cudaGraphInstantiateWithFlags(graph, 0)
    r.cudaGraphInstantiateWithParams(graph, r.cudaGraphInstantiateParams())
    executable = r.cudaGraphInstantiate(graph, 0)
    for kind, params in kinds.items():
        getattr(r, f"cudaGraphExec{kind}NodeSetParams")(executable, nodes[kind], params)
    r.cudaGraphExecMemcpyNodeSetParams1D(executable, copy, b + 32, a, 12, ANY)
    r.cudaGraphExecEventRecordNodeSetEvent(executable, nodes["EventRecord"], event)
    r.cudaGraphExecEventWaitNodeSetEvent(executable, nodes["EventWait"], event)
    r.cudaGraphExecChildGraphNodeSetParams(executable, nested, child)
    r.cudaGraphExecNodeSetParams(executable, generic, memset)
    r.cudaGraphNodeSetEnabled(executable, copy, 1), r.cudaGraphNodeGetEnabled(executable, copy)
    r.cudaGraphUpload(executable, stream), r.cudaGraphLaunch(executable, stream)
    read(b)
    r.cudaGraphExecGetFlags(executable)
    r.cudaGraphExecUpdate(executable, graph)
    r.cudaGraphExecDestroy(executable)
    r.cudaGraphDebugDotPrint(graph, b"graph.dot", 0), r.cudaGraphDestroy(graph)

    r.cudaThreadExchangeStreamCaptureMode(r.cudaStreamCaptureMode(2)), r.cudaStreamIsCapturing(stream)
    r.cudaStreamBeginCapture(stream, r.cudaStreamCaptureMode(0)), r.cudaMemsetAsync(a, 1, 4, stream)
    _, _, _, frontier, edges, count = r.varying.cudaStreamGetCaptureInfo(stream)
    r.cudaStreamUpdateCaptureDependencies(stream, frontier, edges, count, 1)
    graph = r.cudaStreamEndCapture(stream)
    r.cudaStreamBeginCaptureToGraph(stream, graph, frontier, None, 1, r.cudaStreamCaptureMode(0))
    r.cudaStreamEndCapture(stream), r.cudaGraphConditionalHandleCreate(graph, 1, 1)
    allocation = build(r.cudaMemAllocNodeParams, poolProps__allocType=r.cudaMemAllocationType(1),
                       poolProps__location=ON_DEVICE, bytesize=1024)  # fmt: skip
    node = r.cudaGraphAddMemAllocNode(graph, None, 0, allocation)
    r.cudaGraphMemAllocNodeGetParams(node)
    r.cudaGraphMemFreeNodeGetParams(r.cudaGraphAddMemFreeNode(graph, [node], 1, allocation.dptr))
    r.cudaDeviceSetGraphMemAttribute(0, r.cudaGraphMemAttributeType(1), driver.cuuint64_t(0))
    r.cudaDeviceGetGraphMemAttribute(0, r.cudaGraphMemAttributeType(1)), r.cudaDeviceGraphMemTrim(0)
    owned = r.cudaUserObjectCreate(1, ctypes.cast(callback, ctypes.c_void_p).value, 1, 1)
    r.cudaUserObjectRetain(owned, 1), r.cudaGraphRetainUserObject(graph, owned, 1, 0)
    r.cudaGraphReleaseUserObject(graph, owned, 1), r.cudaUserObjectRelease(owned, 1)


main(globals())
