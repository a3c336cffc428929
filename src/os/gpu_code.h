/* What the GPU's libraries are called on this system. */
#pragma once

typedef enum {
    TG_CODE_NONE,
    TG_CODE_SYSTEM,     /* the C library and its like, through which everything waits */
    TG_CODE_GPU_DRIVER, /* or what sits inside a call to it: CUPTI, and our injected library */
    TG_CODE_OTHER,
} tg_code_kind;

/* Classifies a module by its path or file name. */
tg_code_kind tg_gpu_code_kind(const char *module);

extern const char tg_gpu_code_injected[]; /* our own library's file name */
/* How their file names start. */
extern const char tg_gpu_code_driver[], tg_gpu_code_runtime[], tg_gpu_code_cupti[];
/* Names under which the system's own search may find CUPTI, newest first. NULL after the last. */
extern const char *const tg_gpu_code_cupti_names[];
/* Where the CUDA toolkit is when no variable says so; may be empty. */
extern const char tg_gpu_code_toolkit[];
