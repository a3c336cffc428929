#include "gpu/cuda.h"

#include <stdlib.h>
#include <uv.h>

#include "os/places.h"

#define ENTRY(member, name)                                                                                  \
    { name, offsetof(tg_cuda, member) }

/* Every driver since CUDA 9.2 has all of these. */
static const struct {
    const char *name;
    size_t offset;
} entries[] = {
    ENTRY(get_version, "cuDriverGetVersion"),
    ENTRY(get_error_name, "cuGetErrorName"),
    ENTRY(get_count, "cuDeviceGetCount"),
    ENTRY(get_device, "cuDeviceGet"),
    ENTRY(get_name, "cuDeviceGetName"),
    ENTRY(get_uuid, "cuDeviceGetUuid"),
    ENTRY(get_attribute, "cuDeviceGetAttribute"),
    ENTRY(retain_context, "cuDevicePrimaryCtxRetain"),
    ENTRY(set_context, "cuCtxSetCurrent"),
    ENTRY(get_memory, "cuMemGetInfo_v2"),
    ENTRY(allocate, "cuMemAlloc_v2"),
    ENTRY(allocate_host, "cuMemAllocHost_v2"),
    ENTRY(upload, "cuMemcpyHtoD_v2"),
    ENTRY(download, "cuMemcpyDtoH_v2"),
    ENTRY(load_module, "cuModuleLoadData"),
    ENTRY(get_function, "cuModuleGetFunction"),
    ENTRY(launch, "cuLaunchKernel"),
    ENTRY(query_stream, "cuStreamQuery"),
};

const char *tg_cuda_error_name(const tg_cuda *cuda, int error) {
    const char *name;
    return cuda->get_error_name(error, &name) == 0 ? name : "an unknown CUDA error";
}

static bool start(tg_cuda *cuda, tg_error *error) {
    static uv_lib_t library;
    const char *other = getenv("TRAINGUARD_CUDA");
    if (uv_dlopen(other && other[0] ? other : tg_places_cuda, &library) != 0)
        return tg_fail(error, TG_ERROR_NOT_FOUND, "NVIDIA's driver is not installed");
    int (*init)(unsigned flags);
    if (uv_dlsym(&library, "cuInit", (void **)&init) != 0)
        return tg_fail(error, TG_ERROR_OTHER, "the driver's library lacks cuInit");
    for (size_t i = 0; i < TG_COUNT(entries); i++)
        if (uv_dlsym(&library, entries[i].name, (void **)((char *)cuda + entries[i].offset)) != 0)
            return tg_fail(error, TG_ERROR_OTHER, "the driver is too old: it lacks %s", entries[i].name);
    int failure = init(0);
    if (failure == TG_CUDA_STUB_LIBRARY)
        return tg_fail(error, TG_ERROR_NOT_FOUND, "the toolkit's stub was found in place of NVIDIA's driver");
    if (failure == TG_CUDA_NO_DEVICE)
        return tg_fail(error, TG_ERROR_NOT_FOUND, "NVIDIA's driver offers no GPU");
    return !failure || tg_fail(error, TG_ERROR_OTHER, "NVIDIA's driver does not start: %s",
                               tg_cuda_error_name(cuda, failure));
}

const tg_cuda *tg_cuda_open(tg_error *error) {
    static tg_cuda only;
    return start(&only, error) ? &only : NULL;
}
