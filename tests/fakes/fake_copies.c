/* Stands in for the part of NVIDIA's driver that snapshots use. Its GPU's memory is the host's, and it makes
 * each copy as late as it may: when somebody waits for it. It insists on a context, and on pinned memory. */
#include <stdint.h>
#include <string.h>

#include "base/compiler.h"

#define ENTRY(name, ...)                                                                                     \
    TG_EXPORT int name(__VA_ARGS__);                                                                         \
    int name(__VA_ARGS__)

enum { INVALID = 1, NO_CONTEXT = 201, NOT_READY = 600, COPIES = 16 };

static struct {
    void *to;
    const void *from;
    size_t size;
} copies[COPIES];
static int queued, done, recorded, depth;
static uintptr_t pinned, pinned_end;

static int run_until(int count) {
    for (; done < count; done++)
        memcpy(copies[done].to, copies[done].from, copies[done].size);
    return depth ? 0 : NO_CONTEXT;
}

static int make(void **handle, unsigned flags, unsigned expected) {
    *handle = copies;
    return flags == expected ? run_until(0) : INVALID;
}

// clang-format off
ENTRY(cuDeviceGet, int *device, int ordinal) { return (*device = ordinal) ? INVALID : 0; }
ENTRY(cuDevicePrimaryCtxRetain, void **context, int device) { *context = copies; return device; }
ENTRY(cuCtxPushCurrent_v2, void *context) { depth++; return context ? 0 : INVALID; }
ENTRY(cuCtxPopCurrent_v2, void **context) { *context = copies; return depth-- ? 0 : NO_CONTEXT; }
ENTRY(cuCtxSynchronize, void) { return run_until(queued); }
ENTRY(cuStreamCreate, void **stream, unsigned flags) { return make(stream, flags, 1); }
ENTRY(cuStreamQuery, void *stream) { return stream && done < queued ? NOT_READY : run_until(0); }
ENTRY(cuStreamSynchronize, void *stream) { return stream ? run_until(queued) : INVALID; }
ENTRY(cuEventCreate, void **event, unsigned flags) { return make(event, flags, 2); }
ENTRY(cuEventRecord, void *event, void *stream) { recorded = queued; return event && stream ? 0 : INVALID; }
ENTRY(cuEventSynchronize, void *event) { return event ? run_until(recorded) : INVALID; }
ENTRY(cuMemHostUnregister, void *buffer) { return buffer ? run_until(0) : INVALID; }
// clang-format on

ENTRY(cuMemHostRegister_v2, void *buffer, size_t size, unsigned flags) {
    pinned = (uintptr_t)buffer;
    pinned_end = pinned + size;
    return flags == 1 ? run_until(0) : INVALID;
}

ENTRY(cuMemcpyDtoHAsync_v2, void *to, uint64_t from, size_t size, void *stream) {
    if (!from || !stream || queued == COPIES || (uintptr_t)to < pinned || (uintptr_t)to + size > pinned_end)
        return INVALID;
    copies[queued].to = to;
    copies[queued].from = (const void *)(uintptr_t)from;
    copies[queued++].size = size;
    return run_until(0);
}
