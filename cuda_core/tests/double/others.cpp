// Opaque arrays, textures, tensor maps, OpenGL buffers and checkpoints.
#include "double.h"
typedef unsigned GLuint, GLenum;
extern "C" CUresult cuGraphicsGLRegisterBuffer(CUgraphicsResource*, GLuint, unsigned), cuGraphicsGLRegisterImage(CUgraphicsResource*, GLuint, GLenum, unsigned);

struct CUarray_st : Object {
    std::vector<char> bytes;
    explicit CUarray_st(const CUDA_ARRAY3D_DESCRIPTOR& d, const char* kind = "array")
        : Object(kind), bytes(d.Width * (d.Height ?: 1) * (d.Depth ?: 1) * 16) {}
};
struct CUmipmappedArray_st : Object {
    std::vector<std::unique_ptr<CUarray_st>> levels;
    CUmipmappedArray_st() : Object("mipmapped array") {}
};

CUresult cuArray3DCreate(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* d) { CALL; NEED_CONTEXT; return *array = new CUarray_st(*d), OK; }
CUresult cuArrayDestroy(CUarray array) { CALL; LIVE(array); return delete array, OK; }
CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) { CALL; LIVE(array); return delete array, OK; }
CUresult cuMipmappedArrayGetLevel(CUarray* level, CUmipmappedArray array, unsigned number) { CALL; LIVE(array); return *level = array->levels.at(number).get(), OK; }

CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* d, unsigned levels) {
    CALL; NEED_CONTEXT;
    for (*array = new CUmipmappedArray_st; levels--;) (*array)->levels.emplace_back(new CUarray_st(*d, "level"));
    return OK;
}

// Rows are taken to be dense.
Work copy_work(const CUDA_MEMCPY3D& p) {
    auto address = [](CUmemorytype type, const void* host, CUdeviceptr device, CUarray array) {
        return type == CU_MEMORYTYPE_ARRAY ? CUdeviceptr(array->bytes.data()) : type == CU_MEMORYTYPE_HOST ? CUdeviceptr(host) : device;
    };
    CUdeviceptr to = address(p.dstMemoryType, p.dstHost, p.dstDevice, p.dstArray), from = address(p.srcMemoryType, p.srcHost, p.srcDevice, p.srcArray);
    Work work = {CU_GRAPH_NODE_TYPE_MEMCPY, [=] { memmove((void*)to, (void*)from, p.WidthInBytes * p.Height * p.Depth); }, {to, from}};
    return work.copy = p, work;
}
CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D* p, CUstream stream) { CALL; return submit(stream, copy_work(*p)); }

struct Sampler : Object {
    CUDA_RESOURCE_DESC resource;
    Sampler(const char* kind, CUDA_RESOURCE_DESC resource) : Object(kind), resource(resource) {}
    ~Sampler() {
        if (resource.resType <= CU_RESOURCE_TYPE_MIPMAPPED_ARRAY && !is_live(resource.res.array.hArray)) fault("a texture outlived its array");
    }
};
CUresult cuTexObjectCreate(CUtexObject* object, const CUDA_RESOURCE_DESC* r, const CUDA_TEXTURE_DESC*, const CUDA_RESOURCE_VIEW_DESC*) { CALL; NEED_CONTEXT; return *object = size_t(new Sampler("texture", *r)), OK; }
CUresult cuSurfObjectCreate(CUsurfObject* object, const CUDA_RESOURCE_DESC* r) { CALL; NEED_CONTEXT; return *object = size_t(new Sampler("surface", *r)), OK; }
CUresult cuTexObjectDestroy(CUtexObject object) { CALL; LIVE((void*)object); return delete (Sampler*)object, OK; }
CUresult cuSurfObjectDestroy(CUsurfObject object) { return cuTexObjectDestroy(object); }

// The map holds its arguments, for tests to read: address, type, then for each axis extent, stride and box.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address, const cuuint64_t* extents,
                                const cuuint64_t* strides, const cuuint32_t* box, const cuuint32_t*, CUtensorMapInterleave,
                                CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
    CALL; NEED_CONTEXT;
    std::vector<cuuint64_t> words = {size_t(address), type};
    for (unsigned axis = 0; axis < rank; axis++) words.insert(words.end(), {extents[axis], axis ? strides[axis - 1] : 0, box[axis]});
    return words.resize(16), memcpy(map, words.data(), 128), OK;
}
CUresult cuTensorMapReplaceAddress(CUtensorMap* map, void* address) { CALL; return memcpy(map, &address, 8), OK; }

struct CUgraphicsResource_st : Object {
    std::vector<char> bytes;
    std::unique_ptr<Object> mapping;
    explicit CUgraphicsResource_st(size_t size) : Object("graphics resource"), bytes(size) {}
};
CUresult cuGraphicsGLRegisterBuffer(CUgraphicsResource* r, GLuint, unsigned) { CALL; NEED_CONTEXT; return *r = new CUgraphicsResource_st(64), OK; }
CUresult cuGraphicsGLRegisterImage(CUgraphicsResource* r, GLuint, GLenum, unsigned) { CALL; NEED_CONTEXT; return *r = new CUgraphicsResource_st(0), OK; }
CUresult cuGraphicsUnregisterResource(CUgraphicsResource r) { CALL; LIVE(r); return r->mapping ? fault("a mapped resource was unregistered") : (delete r, OK); }
CUresult cuGraphicsMapResources(unsigned, CUgraphicsResource* r, CUstream) { CALL; LIVE(*r); return (*r)->mapping ? CUDA_ERROR_ALREADY_MAPPED : ((*r)->mapping.reset(new Object("graphics mapping")), OK); }
CUresult cuGraphicsUnmapResources(unsigned, CUgraphicsResource* r, CUstream) { CALL; LIVE(*r); return (*r)->mapping ? ((*r)->mapping.reset(), OK) : fault("a resource was unmapped twice"); }

CUresult cuGraphicsResourceGetMappedPointer(CUdeviceptr* address, size_t* size, CUgraphicsResource r) {
    CALL; LIVE(r);
    return *address = size_t(r->bytes.data()), (*size = r->bytes.size()) ? OK : CUDA_ERROR_NOT_MAPPED_AS_POINTER;
}

static CUprocessState process_state = CU_PROCESS_STATE_RUNNING;
static CUresult step(CUprocessState from, CUprocessState to) { return process_state == from ? (process_state = to, OK) : CUDA_ERROR_ILLEGAL_STATE; }
CUresult cuCheckpointProcessGetState(int, CUprocessState* state) { CALL; return *state = process_state, OK; }
CUresult cuCheckpointProcessGetRestoreThreadId(int pid, int* thread) { CALL; return *thread = pid + 1, OK; }
CUresult cuCheckpointProcessLock(int, CUcheckpointLockArgs*) { CALL; return step(CU_PROCESS_STATE_RUNNING, CU_PROCESS_STATE_LOCKED); }
CUresult cuCheckpointProcessCheckpoint(int, CUcheckpointCheckpointArgs*) { CALL; return step(CU_PROCESS_STATE_LOCKED, CU_PROCESS_STATE_CHECKPOINTED); }
CUresult cuCheckpointProcessUnlock(int, CUcheckpointUnlockArgs*) { CALL; return step(CU_PROCESS_STATE_LOCKED, CU_PROCESS_STATE_RUNNING); }

CUresult cuCheckpointProcessRestore(int, CUcheckpointRestoreArgs* args) {
    CALL;
    for (unsigned i = 0; args && i < args->gpuPairsCount; i++)
        if ((args->gpuPairs[i].oldUuid.bytes[15] & args->gpuPairs[i].newUuid.bytes[15] & 0xfe) != 0xa0) return CUDA_ERROR_INVALID_VALUE;
    return step(CU_PROCESS_STATE_CHECKPOINTED, CU_PROCESS_STATE_LOCKED);
}
