/* The test of one GPU, in a child. No kernel runs for more than some tens of milliseconds, since a GPU that
 * drives a display is reset after two seconds. */
#pragma once

#include "doctor/child.h"
#include "gpu/nvml.h"

typedef enum { TG_GPU_TRANSFERS, TG_GPU_MEMORY, TG_GPU_ARITHMETIC, TG_GPU_STAGE_COUNT } tg_gpu_stage;

typedef struct {
    bool finished;
    double seconds;
    uint64_t bytes,
        rounds; /* moved, in so many copies; or covered, by so many patterns; or none, and comparisons */
    uint64_t errors;
    char first_error[200];
} tg_gpu_stage_result;

typedef struct {
    tg_child_shared head;
    int ordinal, nvml_index, capability;
    bool has_desktop, even_if_busy;
    uint64_t most_bytes; /* or 0 */

    tg_gpu_stage stage; /* the last that was begun */
    tg_gpu_stage_result stages[TG_GPU_STAGE_COUNT];
    char fault[200]; /* a kernel that hung, or an error from the driver, which ended the test */
    uint64_t total_bytes;
    double copying_seconds;
    bool used_tensor_cores;
    /* From NVML: the last reading, and the extremes under load. */
    bool has_readings;
    tg_gpu gpu;
    tg_gpu_condition condition;
    int widest_link, best_generation, hottest, readings, throttled_readings;
} tg_gpu_test_shared;

void tg_gpu_child_work(tg_child_shared *head);
