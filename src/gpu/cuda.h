/* NVIDIA's CUDA driver, loaded at run time: no toolkit is needed to build or to run. Any call can block for
 * good or crash when a GPU is wedged, so only a child process uses this. The types and numbers are those of
 * cuda.h. Each call returns 0 or an error's number. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    TG_CUDA_OUT_OF_MEMORY = 2,
    TG_CUDA_STUB_LIBRARY = 34,
    TG_CUDA_NO_DEVICE = 100,
    TG_CUDA_ECC_UNCORRECTABLE = 214,
    TG_CUDA_NOT_READY = 600,
};
enum { TG_CUDA_PROCESSOR_COUNT = 16, TG_CUDA_INTEGRATED = 18, TG_CUDA_MAJOR = 75, TG_CUDA_MINOR = 76 };

typedef unsigned long long tg_cuda_address;

typedef struct {
    int (*get_version)(int *version);
    int (*get_error_name)(int error, const char **name);
    int (*get_count)(int *count);
    int (*get_device)(int *device, int ordinal);
    int (*get_name)(char *name, int size, int device);
    int (*get_uuid)(unsigned char uuid[16], int device);
    int (*get_attribute)(int *value, int attribute, int device);
    int (*retain_context)(void **context, int device);
    int (*set_context)(void *context);
    int (*get_memory)(size_t *spare, size_t *total);
    int (*allocate)(tg_cuda_address *address, size_t size);
    int (*allocate_host)(void **memory, size_t size);
    int (*upload)(tg_cuda_address to, const void *from, size_t size);
    int (*download)(void *to, tg_cuda_address from, size_t size);
    int (*load_module)(void **module, const void *ptx);
    int (*get_function)(void **function, void *module, const char *name);
    int (*launch)(void *function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                  unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void *stream,
                  void **parameters, void **extra);
    int (*query_stream)(void *stream);
} tg_cuda;

/* Loads the driver and starts it. Fails with TG_ERROR_NOT_FOUND when there is no driver, or it has no GPU for
 * us. TRAINGUARD_CUDA names another library. The result lasts as long as the process. */
const tg_cuda *tg_cuda_open(tg_error *error);
/* "CUDA_ERROR_ILLEGAL_ADDRESS" */
const char *tg_cuda_error_name(const tg_cuda *cuda, int error);
