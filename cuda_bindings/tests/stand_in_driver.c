/* A few functions of libcuda, with results that tests can tell apart. Like an old driver, it lacks the rest. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int cuInit(unsigned flags) { return flags ? 1 : 0; }

int cuDriverGetVersion(int *version) {
    *version = getenv("STAND_IN_VERSION") ? atoi(getenv("STAND_IN_VERSION")) : 13000;
    return 0;
}

int cuGetErrorString(int status, const char **text) {
    *text = status == 1 ? "invalid argument" : NULL;
    return *text ? 0 : 1;
}

/* Fails with whatever status it is given. */
int cuDeviceGet(int *device, int ordinal) {
    *device = 0;
    return ordinal;
}

int cuStreamGetCtx(void *stream, void **context) {
    *context = stream;
    return 0;
}

int cuLaunchKernel(int *seen, int count, int y, int z, int bx, int by, int bz, int shared, void *stream,
                   int **arguments, void **extra) {
    for (int i = 0; i < count; i++) seen[i] = *arguments[i];
    return stream || extra;
}

int cuLaunchKernelEx(void *config, void *function, void **arguments, void **extra) { return 0; }
int cuGraphNodeSetParams(void *node, void *params) { return 0; }

int cuStreamQuery(void *stream) { return 0; }
int cuStreamQuery_ptsz(void *stream) { return 600; }

/* Returns only once another thread has called cuCtxSetFlags while it waits, or fails after 20 s. */
static volatile int waiting, released;
int cuCtxSynchronize(void) {
    waiting = 1;
    for (int i = 0; i < 20000 && !released; i++) usleep(1000);
    return released ? 0 : 702;
}
int cuCtxSetFlags(unsigned flags) { return (released = waiting) ? 0 : 600; }

int cuLaunchHostFunc(void *stream, void (*function)(void *), void *data) {
    function(data);
    return 0;
}

int cuMemcpyDtoH_v2(void *target, const void *source, size_t size) {
    memcpy(target, source, size);
    return 0;
}

/* The graph `n` is a chain of n edges, 1 -> 2 -> 3 and so on, whose ports count up. */
int cuGraphGetEdges_v2(size_t graph, size_t *from, size_t *to, uint8_t (*data)[8], size_t *count) {
    if (!from || *count > graph) *count = graph;
    for (size_t i = 0; from && i < *count; i++) from[i] = i + 1, to[i] = i + 2, data[i][0] = i + 7;
    return 0;
}

/* The 8-byte attributes have bits set in both halves, and the device ordinal is negative. */
int cuPointerGetAttribute(void *value, int attribute, uint64_t pointer) {
    if (attribute == 9) *(int *)value = -2;
    else if (attribute == 2 || attribute == 8) *(int *)value = attribute == 2 ? 2 : 1;
    else *(uint64_t *)value = 0x8000000100000002;
    return 0;
}
