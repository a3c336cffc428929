/* Which GPUs there are, and whether another job is using them. Looking makes no CUDA context, so it disturbs
 * none. */
#pragma once

#include "doctor/child.h"
#include "gpu/nvml.h"

/* Text is not cleaned. */
typedef struct {
    char name[96], uuid[48];
    int capability; /* 89 for 8.9 */
    int nvml_index; /* or TG_GPU_UNKNOWN, and then `gpu` and `condition` say nothing */
    tg_gpu gpu;
    tg_gpu_condition condition;
} tg_surveyed_gpu;

typedef struct {
    tg_child_shared head; /* its budget is how long to wait for a GPU's load to die down */

    int driver_cuda;     /* the newest CUDA that the driver runs: 12040 for 12.4. 0 if it did not start */
    char no_driver[200]; /* why not */
    bool is_absent;      /* it is not there or has no GPU, as opposed to broken */
    int lost;            /* GPUs that NVML knows, and that no longer answer */
    int count;           /* as CUDA numbers them */
    tg_surveyed_gpu gpus[TG_GPU_DEVICES];
} tg_gpu_survey;

void tg_gpu_survey_work(tg_child_shared *head);

/* Whether so much memory in use means a job. A container and WSL list no processes. */
bool tg_gpu_survey_holds_a_job(tg_gauge memory, bool has_desktop);
/* Whether another job seems to be using it, and the reason. Pure. */
bool tg_gpu_survey_is_busy(const tg_surveyed_gpu *gpu, char *why, size_t size);
