// A stand-in for NVML, with the two devices of the libcuda double. Each function that is not here is linked
// to succeed(), which leaves its outputs as they were.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <cstdio>
#include <cstring>

#define OK NVML_SUCCESS
static const char* const uuids[] = {"GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0", "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1"};
static nvmlDevice_t handle(size_t index) { return nvmlDevice_t(index + 1); }
static unsigned index_of(nvmlDevice_t device) { return size_t(device) - 1; }

extern "C" {
nvmlReturn_t succeed() { return OK; }
const char* nvmlErrorString(nvmlReturn_t) { return "said the double"; }
nvmlReturn_t nvmlSystemGetDriverVersion(char* text, unsigned) { return strcpy(text, "580.65.06"), OK; }
nvmlReturn_t nvmlSystemGetNVMLVersion(char* text, unsigned) { return strcpy(text, "13.580.65.06"), OK; }
nvmlReturn_t nvmlSystemGetCudaDriverVersion(int* version) { return *version = 13000, OK; }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) { return *count = 2, OK; }
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) { return *device = handle(index), index < 2 ? OK : NVML_ERROR_INVALID_ARGUMENT; }
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) { return *device = handle(!strcmp(uuid, uuids[1])), OK; }
nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* id, nvmlDevice_t* device) { return *device = handle(id[10] - '0'), OK; }
nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) { return *index = index_of(device), OK; }
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* text, unsigned) { return strcpy(text, uuids[index_of(device)]), OK; }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* text, unsigned size) { return snprintf(text, size, "Double %u", index_of(device)), OK; }
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t, int* major, int* minor) { return *major = 9, *minor = 0, OK; }
nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t, nvmlDeviceArchitecture_t* arch) { return *arch = NVML_DEVICE_ARCH_HOPPER, OK; }
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t, nvmlMemory_v2_t* memory) { return *memory = {memory->version, 100, 10, 60, 30}, OK; }
nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t, char* text, unsigned) { return *text = 0, OK; }
nvmlReturn_t nvmlDeviceGetBoardPartNumber(nvmlDevice_t, char* text, unsigned) { return *text = 0, OK; }
nvmlReturn_t nvmlDeviceGetInforomImageVersion(nvmlDevice_t, char* text, unsigned) { return *text = 0, OK; }
nvmlReturn_t nvmlDeviceGetInforomVersion(nvmlDevice_t, nvmlInforomObject_t, char*, unsigned) { return NVML_ERROR_NOT_SUPPORTED; }
nvmlReturn_t nvmlSystemGetDriverBranch(nvmlSystemDriverBranchInfo_t* info, unsigned) { return strcpy(info->branch, "r580"), OK; }
nvmlReturn_t nvmlDeviceGetClock(nvmlDevice_t, nvmlClockType_t, nvmlClockId_t, unsigned* mhz) { return *mhz = 345, OK; }
nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t, nvmlTemperature_t* reading) { return reading->temperature = 40, OK; }
nvmlReturn_t nvmlDeviceGetFanSpeed_v2(nvmlDevice_t, unsigned fan, unsigned* speed) { return *speed = 30 + fan, OK; }
nvmlReturn_t nvmlDeviceGetFanControlPolicy_v2(nvmlDevice_t, unsigned, nvmlFanControlPolicy_t* policy) { return *policy = 0, OK; }
nvmlReturn_t nvmlDeviceGetTopologyNearestGpus(nvmlDevice_t, nvmlGpuTopologyLevel_t, unsigned* count, nvmlDevice_t*) { return *count = 0, OK; }
nvmlReturn_t nvmlSystemGetTopologyGpuSet(unsigned, unsigned* count, nvmlDevice_t*) { return *count = 0, OK; }
nvmlReturn_t nvmlDeviceGetNumFans(nvmlDevice_t, unsigned* count) { return *count = 1, OK; }
nvmlReturn_t nvmlDeviceGetNvLinkVersion(nvmlDevice_t, unsigned, unsigned* version) { return *version = NVML_NVLINK_VERSION_3_1, OK; }
nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t, nvmlClockType_t type, unsigned* mhz) { return *mhz = type == NVML_CLOCK_MEM ? 2619 : 1980, OK; }
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t, unsigned long long* mask) { return *mask = nvmlClocksEventReasonGpuIdle | nvmlClocksThrottleReasonHwSlowdown, OK; }
nvmlReturn_t nvmlDeviceGetCpuAffinityWithinScope(nvmlDevice_t, unsigned, unsigned long* mask, nvmlAffinityScope_t) { return *mask = 0b101, OK; }
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t, unsigned* count) { return *count = 7, OK; }
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t, unsigned slot, nvmlDevice_t* device) { return *device = handle(1), slot == 3 ? OK : NVML_ERROR_NOT_FOUND; }
nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t, nvmlDevice_t, nvmlGpuTopologyLevel_t* level) { return *level = NVML_TOPOLOGY_HOSTBRIDGE, OK; }
nvmlReturn_t nvmlDeviceGetThermalSettings(nvmlDevice_t, unsigned, nvmlGpuThermalSettings_t* settings) { return *settings = {1, {{NVML_THERMAL_CONTROLLER_LM99, 0, 90, 40, NVML_THERMAL_TARGET_BOARD}}}, OK; }

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t, nvmlDevice_t, nvmlGpuP2PCapsIndex_t ability, nvmlGpuP2PStatus_t* status) {
    return *status = ability == NVML_P2P_CAPS_INDEX_NVLINK ? NVML_P2P_STATUS_NOT_SUPPORTED : NVML_P2P_STATUS_OK, OK;
}

nvmlReturn_t nvmlDeviceGetPciInfoExt(nvmlDevice_t device, nvmlPciInfoExt_t* info) {
    return snprintf(info->busId, sizeof info->busId, "00000000:0%u:00.0", info->bus = index_of(device)), info->pciDeviceId = 0x233010de, OK;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t, int count, nvmlFieldValue_t* fields) {
    for (nvmlFieldValue_t* field = fields; field < fields + count; field++) {
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT, field->value.ullVal = 0xff00000002 + field->scopeId;
        field->nvmlReturn = field->fieldId == NVML_FI_DEV_ECC_PENDING ? NVML_ERROR_NOT_SUPPORTED : OK;
    }
    return OK;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t, unsigned* count, nvmlProcessInfo_t* processes) {
    if (!processes || !*count) return *count = 1, NVML_ERROR_INSUFFICIENT_SIZE;
    return *count = 1, *processes = {42, 1024}, OK;
}

static unsigned long long registered;
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t, unsigned long long types, nvmlEventSet_t) { return registered = types, OK; }

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t, nvmlEventData_t* event, unsigned) {
    return *event = {handle(0), nvmlEventTypeXidCriticalError, 79}, registered & event->eventType ? OK : NVML_ERROR_TIMEOUT;
}

nvmlReturn_t nvmlSystemEventSetWait(nvmlSystemEventSetWaitRequest_t* request) {
    return request->numEvent = 1, *request->data = {nvmlSystemEventTypeGpuDriverBind, 1 << 8}, OK;
}
}
