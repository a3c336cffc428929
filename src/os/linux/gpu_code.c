#include "os/gpu_code.h"

#include "base/text.h"
#include "os/path.h"

const char tg_gpu_code_injected[] = "libtrainguard_cuda.so";
const char tg_gpu_code_driver[] = "libcuda.so";
const char tg_gpu_code_runtime[] = "libcudart";
const char tg_gpu_code_cupti[] = "libcupti.so";
const char *const tg_gpu_code_cupti_names[] = {"libcupti.so", "libcupti.so.13", "libcupti.so.12", NULL};
const char tg_gpu_code_toolkit[] = "/usr/local/cuda";

tg_code_kind tg_gpu_code_kind(const char *module) {
    static const struct {
        const char *prefix;
        tg_code_kind kind;
    } known[] = {
        {tg_gpu_code_driver, TG_CODE_GPU_DRIVER},
        {tg_gpu_code_cupti, TG_CODE_GPU_DRIVER},
        {tg_gpu_code_injected, TG_CODE_GPU_DRIVER},
        {"libamdhip64", TG_CODE_GPU_DRIVER},
        {"libhsa-runtime64", TG_CODE_GPU_DRIVER},
        {"[vdso", TG_CODE_SYSTEM},
        {"libc.so", TG_CODE_SYSTEM},
        {"libc-2.", TG_CODE_SYSTEM},
        {"libpthread", TG_CODE_SYSTEM},
        {"ld-musl", TG_CODE_SYSTEM},
    };
    const char *name = tg_path_name(module);
    for (size_t i = 0; i < TG_COUNT(known); i++)
        if (tg_text_starts_with(name, known[i].prefix))
            return known[i].kind;
    return TG_CODE_OTHER;
}
