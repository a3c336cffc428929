/* What the fake driver exports, and how the fake CUPTI hears of its calls. */
#pragma once

#include <stdint.h>

#include "base/compiler.h"

typedef void fake_cuda_hook(uint32_t id, const char *function, void *parameters);

TG_EXPORT void fake_cuda_set_hook(fake_cuda_hook *hook);
TG_EXPORT int cuInit(unsigned zero);
TG_EXPORT int cuDeviceGetCount(int *count);
TG_EXPORT int cuDeviceGet(int *device, int ordinal);
TG_EXPORT int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active);
TG_EXPORT int cuDevicePrimaryCtxSetFlags_v2(int device, unsigned flags);
TG_EXPORT int cuDevicePrimaryCtxRetain(void **context, int device);
TG_EXPORT int cuLaunchKernel(void);
TG_EXPORT int cuStreamQuery(void *stream);
TG_EXPORT int cuStreamQuery_ptsz(void *stream);
TG_EXPORT int cuEventQuery(void *event);
TG_EXPORT int cuStreamSynchronize(void *stream);
