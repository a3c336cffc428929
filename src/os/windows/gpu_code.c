#include "os/gpu_code.h"

#include <string.h>

#include "os/path.h"

const char tg_gpu_code_injected[] = "libtrainguard_cuda.dll";
const char tg_gpu_code_driver[] = "nvcuda.dll";
const char tg_gpu_code_runtime[] = "cudart64_";
const char tg_gpu_code_cupti[] = "cupti64_";
const char *const tg_gpu_code_cupti_names[] = {NULL}; /* its name holds its whole version */
const char tg_gpu_code_toolkit[] = "";

tg_code_kind tg_gpu_code_kind(const char *module) {
    static const struct {
        const char *prefix;
        tg_code_kind kind;
    } known[] = {
        {"nvcuda", TG_CODE_GPU_DRIVER},
        {tg_gpu_code_cupti, TG_CODE_GPU_DRIVER},
        {tg_gpu_code_injected, TG_CODE_GPU_DRIVER},
        {"amdhip64", TG_CODE_GPU_DRIVER},
        {"ntdll.", TG_CODE_SYSTEM},
        {"kernel32.", TG_CODE_SYSTEM},
        {"kernelbase.", TG_CODE_SYSTEM},
        {"win32u.", TG_CODE_SYSTEM},
        {"gdi32", TG_CODE_SYSTEM},
    };
    const char *name = tg_path_name(module);
    for (size_t i = 0; i < TG_COUNT(known); i++)
        if (_strnicmp(name, known[i].prefix, strlen(known[i].prefix)) == 0)
            return known[i].kind;
    return TG_CODE_OTHER;
}
