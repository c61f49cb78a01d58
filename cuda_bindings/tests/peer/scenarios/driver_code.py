"""The driver's modules, launches and graphs, on a real GPU."""

import ctypes

import numpy as np
from transcript import Recorded, build, kernels_cubin, main, note

from cuda.bindings import driver

d = Recorded(driver)
d.cuInit(0)
device = d.cuDeviceGet(0)
context = d.cuDevicePrimaryCtxRetain(device)
d.cuCtxSetCurrent(context)
stream, out, cubin = d.cuStreamCreate(1), d.cuMemAlloc(64), kernels_cubin()
d.cuMemsetD8(out, 0, 64), d.cuCtxSynchronize()
module = d.cuModuleLoadData(cubin)
fill = d.cuModuleGetFunction(module, b"fill")
ONE_WARP = {"gridDimX": 1, "gridDimY": 1, "gridDimZ": 1, "blockDimX": 4, "blockDimY": 1, "blockDimZ": 1}


def arguments(value):
    return (out, value), (None, ctypes.c_int)


def read():
    data = np.zeros(16, np.int32)
    d.cuCtxSynchronize(), d.cuMemcpyDtoH(data, out, 64)
    note("memory", data.tolist())


def modules():
    with open("fill.cubin", "wb") as file:
        file.write(cubin)
    d.cuModuleUnload(d.cuModuleLoad(b"fill.cubin")), d.cuModuleLoadFatBinary(cubin)
    d.cuModuleGetFunction(module, b"none"), d.cuModuleGetGlobal(module, b"counter")
    d.cuModuleGetTexRef(module, b"none"), d.cuModuleGetSurfRef(module, b"none")
    d.cuModuleEnumerateFunctions(d.cuModuleGetFunctionCount(module), module)
    log, option = bytearray(256), d.CUjit_option
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    d.cuModuleLoadDataEx(b".version 8.0 nonsense", 2, options, [log, len(log)])
    note("log", log.hex())
    link = d.cuLinkCreate(2, options, [log, len(log)])
    relocatable = kernels_cubin(b"-rdc=true")
    d.cuLinkAddData(link, d.CUjitInputType(0), relocatable, len(relocatable), b"fill", 0, [], [])
    d.cuModuleLoadData(d.varying.cuLinkComplete(link)[0])
    d.cuLinkAddFile(d.cuLinkCreate(0, [], []), d.CUjitInputType(0), b"none.cubin", 0, [], [])
    d.cuLinkDestroy(link)

    library = d.cuLibraryLoadData(cubin, [], [], 0, [d.CUlibraryOption(1)], [1], 1)
    d.cuLibraryUnload(d.cuLibraryLoadFromFile(b"fill.cubin", [], [], 0, [], [], 0))
    kernel = d.cuLibraryGetKernel(library, b"fill")
    d.cuLibraryEnumerateKernels(d.cuLibraryGetKernelCount(library), library), d.cuLibraryGetModule(library)
    d.cuLibraryGetGlobal(library, b"counter"), d.cuLibraryGetManaged(library, b"shared_counter")
    d.cuLibraryGetUnifiedFunction(library, b"none")
    d.cuKernelGetFunction(kernel), d.cuKernelGetLibrary(kernel), d.cuKernelGetName(kernel)
    d.cuKernelGetParamInfo(kernel, 1), d.cuKernelGetParamCount(kernel), d.cuFuncGetParamCount(fill)
    d.cuKernelSetAttribute(d.CUfunction_attribute(8), 1024, kernel, device)
    d.cuKernelSetCacheConfig(kernel, d.CUfunc_cache(1), device)
    d.cuFuncSetAttribute(fill, d.CUfunction_attribute(8), 2048)
    d.cuFuncSetCacheConfig(fill, d.CUfunc_cache(1))
    for attribute in d.CUfunction_attribute:
        d.cuKernelGetAttribute(attribute, kernel, device), d.cuFuncGetAttribute(attribute, fill)
    d.cuFuncGetModule(fill)
    d.cuFuncGetName(fill)
    d.cuFuncGetParamInfo(fill, 1)
    d.cuFuncGetParamInfo(fill, 2)
    d.cuFuncLoad(fill), d.cuFuncIsLoaded(fill), d.cuFuncSetSharedMemConfig(fill, d.CUsharedconfig(0))
    d.cuLaunchKernel(kernel, 1, 1, 1, 4, 1, 1, 0, stream, arguments(3), 0)
    read()


def launches():
    pointer, value = np.array([int(out)], np.uint64), np.array([5], np.int32)
    addresses = np.array([pointer.ctypes.data, value.ctypes.data], np.uint64)
    typed = (int(out), ctypes.c_int(6)), (ctypes.c_void_p, ctypes.c_int)
    for form in (arguments(-4), addresses, addresses.ctypes.data, typed):
        d.cuLaunchKernel(fill, 1, 1, 1, 4, 1, 1, 0, stream, form, 0)
        read()
    d.cuLaunchKernel(fill, 1, 1, 1, 4096, 1, 1, 0, stream, arguments(1), 0)
    d.cuLaunchCooperativeKernel(fill, 1, 1, 1, 8, 1, 1, 0, stream, arguments(8))
    read()
    priority = build(
        d.CUlaunchAttribute, id=d.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PRIORITY, value__priority=-1
    )
    config = build(d.CUlaunchConfig, hStream=stream, attrs=[priority], numAttrs=1, **ONE_WARP)
    d.cuLaunchKernelEx(config, fill, arguments(9), 0)
    read()
    d.cuOccupancyMaxActiveBlocksPerMultiprocessor(fill, 128, 0)
    d.cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(fill, 128, 0, 0)
    d.cuOccupancyMaxPotentialBlockSize(fill, None, 0, 0)
    d.cuOccupancyMaxPotentialBlockSizeWithFlags(fill, None, 0, 0, 0)
    d.cuOccupancyAvailableDynamicSMemPerBlock(fill, 2, 128)
    d.cuOccupancyMaxPotentialClusterSize(fill, config), d.cuOccupancyMaxActiveClusters(fill, config)
    d.cuFuncSetBlockShape(fill, 2, 1, 1), d.cuFuncSetSharedSize(fill, 0), d.cuParamSetSize(fill, 12)
    d.cuParamSetv(fill, 0, pointer, 8), d.cuParamSetf(fill, 8, 1.5), d.cuLaunch(fill)
    read()
    d.cuParamSeti(fill, 8, 11), d.cuLaunchGrid(fill, 1, 1), d.cuLaunchGridAsync(fill, 1, 1, stream)
    read()


def graph_nodes():
    graph, child, event, seen = d.cuGraphCreate(0), d.cuGraphCreate(0), d.cuEventCreate(2), []
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(seen.append)
    write = build(d.CUstreamBatchMemOpParams, operation=d.CUstreamBatchMemOpType(2),
                  writeValue__address=int(out) + 60, writeValue__value=77)  # fmt: skip
    kinds = {
        "Memset": (
            build(d.CUDA_MEMSET_NODE_PARAMS, dst=out, value=1, elementSize=4, width=16, height=1),
            context,
        ),
        "Kernel": (build(d.CUDA_KERNEL_NODE_PARAMS, func=fill, kernelParams=arguments(2), **ONE_WARP),),
        "Memcpy": (
            build(
                d.CUDA_MEMCPY3D,
                srcMemoryType=d.CUmemorytype(2),
                srcDevice=out,
                dstMemoryType=d.CUmemorytype(2),
                dstDevice=int(out) + 32,
                WidthInBytes=8,
                Height=1,
                Depth=1,
            ),
            context,
        ),
        "Host": (
            build(d.CUDA_HOST_NODE_PARAMS, fn=ctypes.cast(callback, ctypes.c_void_p).value, userData=3),
        ),
        "BatchMemOp": (build(d.CUDA_BATCH_MEM_OP_NODE_PARAMS, ctx=context, count=1, paramArray=[write]),),
    }
    nodes = {"Empty": d.cuGraphAddEmptyNode(graph, None, 0)}
    for kind, params in kinds.items():
        nodes[kind] = getattr(d, f"cuGraphAdd{kind}Node")(graph, list(nodes.values())[-1:], 1, *params)
        got = getattr(driver, f"cuGraph{kind}NodeGetParams")(nodes[kind])
        note(
            kind,
            [
                int(got[0]),
                [getattr(got[1], name, 0) for name in ("width", "blockDimX", "WidthInBytes", "count")],
            ],
        )
        getattr(d, f"cuGraph{kind}NodeSetParams")(nodes[kind], params[0])
    for kind in ("EventRecord", "EventWait"):
        nodes[kind] = getattr(d, f"cuGraphAdd{kind}Node")(graph, list(nodes.values())[-1:], 1, event)
        getattr(d, f"cuGraph{kind}NodeSetEvent")(nodes[kind], event)
        getattr(d, f"cuGraph{kind}NodeGetEvent")(nodes[kind])
    d.cuGraphAddEmptyNode(child, [], 0)
    nested = d.cuGraphAddChildGraphNode(graph, [], 0, child)
    d.cuGraphChildGraphNodeGetGraph(nested), d.cuGraphNodeGetType(nested)
    priority = d.CUkernelNodeAttrID.CU_LAUNCH_ATTRIBUTE_PRIORITY
    d.cuGraphKernelNodeSetAttribute(nodes["Kernel"], priority, build(d.CUkernelNodeAttrValue, priority=-1))
    note("priority", d.varying.cuGraphKernelNodeGetAttribute(nodes["Kernel"], priority).priority)
    d.cuGraphKernelNodeCopyAttributes(nodes["Kernel"], nodes["Kernel"])
    executable = d.cuGraphInstantiate(graph, 0)
    for kind, params in kinds.items():
        getattr(d, f"cuGraphExec{kind}NodeSetParams")(executable, nodes[kind], *params)
    d.cuGraphExecEventRecordNodeSetEvent(executable, nodes["EventRecord"], event)
    d.cuGraphExecEventWaitNodeSetEvent(executable, nodes["EventWait"], event)
    d.cuGraphExecChildGraphNodeSetParams(executable, nested, child)
    d.cuGraphNodeSetEnabled(executable, nodes["Kernel"], 1)
    d.cuGraphNodeGetEnabled(executable, nodes["Kernel"])
    d.cuGraphUpload(executable, stream), d.cuGraphLaunch(executable, stream)
    read()
    note("callbacks", seen)
    d.cuGraphExecGetFlags(executable)
    d.cuGraphExecUpdate(executable, graph)
    d.cuGraphExecDestroy(executable)
    d.cuGraphDebugDotPrint(graph, b"graph.dot", 0), d.cuGraphDestroy(graph)


def graph_structure():
    graph = d.cuGraphCreate(0)
    a, b, c = (d.cuGraphAddEmptyNode(graph, None, 0) for _ in range(3))
    d.cuGraphAddDependencies(graph, [a, a], [b, c], None, 2)
    for query, subject in (("GetNodes", graph), ("GetRootNodes", graph), ("GetEdges", graph),
                           ("NodeGetDependencies", b), ("NodeGetDependentNodes", a)):  # fmt: skip
        function = getattr(d, f"cuGraph{query}")
        count = function(subject)[-1]
        function(subject, count), function(subject, count + 1)
    d.cuGraphRemoveDependencies(graph, [a], [c], [d.CUgraphEdgeData()], 1), d.cuGraphDestroyNode(c)
    d.cuGraphNodeFindInClone(a, d.cuGraphClone(graph))
    d.cuGraphNodeGetContainingGraph(a), d.cuGraphNodeGetLocalId(a), d.varying.cuGraphNodeGetToolsId(a)
    d.varying.cuGraphGetId(graph)
    memset = build(d.CUgraphNodeParams, type=d.CUgraphNodeType(2), memset__dst=out, memset__value=5,
                   memset__elementSize=4, memset__width=2, memset__height=1, memset__ctx=context)  # fmt: skip
    node = d.cuGraphAddNode(graph, [b], None, 1, memset)
    d.cuGraphNodeSetParams(node, memset)
    condition = d.cuGraphConditionalHandleCreate(graph, context, 1, 1)
    branch = build(d.CUgraphNodeParams, type=d.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL,
                   conditional__handle=condition, conditional__size=1, conditional__ctx=context)  # fmt: skip
    d.cuGraphAddNode(graph, [node], None, 1, branch)
    d.cuStreamBeginCaptureToGraph(
        stream, branch.conditional.phGraph_out[0], None, None, 0, d.CUstreamCaptureMode(2)
    )
    d.cuMemsetD32Async(int(out) + 16, 6, 2, stream), d.cuStreamEndCapture(stream)
    executable = d.cuGraphInstantiateWithParams(graph, d.CUDA_GRAPH_INSTANTIATE_PARAMS())
    d.cuGraphExecNodeSetParams(executable, node, memset), d.cuGraphLaunch(executable, stream)
    read()

    d.cuThreadExchangeStreamCaptureMode(d.CUstreamCaptureMode(2)), d.cuStreamIsCapturing(stream)
    d.cuStreamBeginCapture(stream, d.CUstreamCaptureMode(0)), d.cuMemsetD8Async(out, 1, 4, stream)
    _, _, _, frontier, edges, count = d.varying.cuStreamGetCaptureInfo(stream)
    note("frontier", [len(frontier), len(edges), count])
    d.cuStreamUpdateCaptureDependencies(stream, frontier, edges, count, 1), d.cuStreamEndCapture(stream)

    graph = d.cuGraphCreate(0)
    allocation = build(d.CUDA_MEM_ALLOC_NODE_PARAMS, poolProps__allocType=d.CUmemAllocationType(1),
                       poolProps__location__type=d.CUmemLocationType(1), bytesize=1024)  # fmt: skip
    node = d.cuGraphAddMemAllocNode(graph, None, 0, allocation)
    d.cuGraphMemAllocNodeGetParams(node)
    d.cuGraphMemFreeNodeGetParams(d.cuGraphAddMemFreeNode(graph, [node], 1, allocation.dptr))
    d.cuDeviceSetGraphMemAttribute(device, d.CUgraphMem_attribute(1), d.cuuint64_t(0))
    d.cuDeviceGetGraphMemAttribute(device, d.CUgraphMem_attribute(1)), d.cuDeviceGraphMemTrim(device)
    destroy = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    owned = d.cuUserObjectCreate(1, ctypes.cast(destroy, ctypes.c_void_p).value, 1, 1)
    d.cuUserObjectRetain(owned, 1), d.cuGraphRetainUserObject(graph, owned, 1, 0)
    d.cuGraphReleaseUserObject(graph, owned, 1), d.cuUserObjectRelease(owned, 1)


main(globals())
