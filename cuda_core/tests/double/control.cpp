// What tests can ask of the double, and how its entry points are found.
#include <dlfcn.h>

#include "double.h"

std::recursive_mutex big_lock;
bool seems_busy;
static std::map<const void*, const char*> live;
static std::map<std::string, CUresult> failures;
static std::map<std::string, int> calls;
static std::string faults;

Object::Object(const char* kind) : kind(kind) { live[this] = kind; }
Object::~Object() { live.erase(this); }
bool is_live(const void* handle) { return live.count(handle); }

CUresult fault(const std::string& what, CUresult status) {
    faults += what + "\n";
    return status;
}

CUresult begin_call(const char* function) {
    std::string name(function, strcspn(function, "_"));
    calls[name]++;
    auto failure = failures.extract(name);
    return failure ? failure.mapped() : OK;
}

extern "C" {
void double_fail_next(const char* name, int status) { failures[name] = CUresult(status); }
void double_seem_busy(int busy) { seems_busy = busy; }
int double_calls(const char* name) { return calls[name]; }

int double_live(const char* kind) {
    int count = 0;
    for (auto [object, its_kind] : live) count += !strcmp(kind, its_kind);
    return count;
}

const char* double_take_faults() {
    static std::string taken;
    taken = faults, faults.clear();
    return taken.c_str();
}
}

// Where a function's signature has changed, the version at which "_v2" took over.
static const std::map<std::string, int> second_versions = {
    {"cuCtxGetDevice", 13000}, {"cuCtxSynchronize", 13000}, {"cuStreamGetCtx", 12050}, {"cuLaunchHostFunc", 13010}};

CUresult cuGetProcAddress(const char* name, void** address, int version, cuuint64_t, CUdriverProcAddressQueryResult* result) {
    static void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    auto changed = second_versions.find(name);
    *address = nullptr;
    for (std::string suffix : {"_v3", "_v2", ""}) {
        if (changed != second_versions.end() && (version >= changed->second) == suffix.empty()) continue;
        if (!*address) *address = dlsym(self, (name + suffix).c_str());
    }
    if (result) *result = *address ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return OK;
}

CUresult cuGetErrorName(CUresult status, const char** name) {
#define NAME(error) {error, #error}
    static const std::map<int, const char*> names = {
        NAME(CUDA_ERROR_INVALID_VALUE), NAME(CUDA_ERROR_OUT_OF_MEMORY),  NAME(CUDA_ERROR_INVALID_CONTEXT),
        NAME(CUDA_ERROR_NOT_FOUND),     NAME(CUDA_ERROR_INVALID_HANDLE), NAME(CUDA_ERROR_ILLEGAL_ADDRESS),
        NAME(CUDA_ERROR_NOT_SUPPORTED), NAME(CUDA_ERROR_INVALID_IMAGE),  NAME(CUDA_ERROR_ILLEGAL_STATE),
        NAME(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE), NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)};
    *name = names.count(status) ? names.at(status) : "CUDA_ERROR_UNKNOWN";
    return OK;
}

CUresult cuGetErrorString(CUresult, const char** text) { return *text = "said the double", OK; }
CUresult cuInit(unsigned) { CALL; return OK; }
CUresult cuDriverGetVersion(int* version) { return *version = 13000, OK; }
CUresult cuGetExportTable(const void** table, const CUuuid*) { return *table = nullptr, CUDA_ERROR_NOT_SUPPORTED; }  // NVRTC asks.
