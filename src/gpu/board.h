/* Shared memory on which a helper process posts samples of the GPUs when the supervisor asks. The helper
 * stays, because NVML is slow to start, and tells of an Xid only those who were listening. */
#pragma once

#include <stdatomic.h>

#include "gpu/nvml.h"

/* The helper writes `sample` only while `asked` is ahead of `answered`, and the supervisor reads it and asks
 * again only while it is not. */
typedef struct {
    _Atomic uint32_t asked, answered;
    tg_gpu_sample sample;
} tg_gpu_board;

/* The helper's side, given the name of the shared memory. Returns only if there is no GPU to watch. */
void tg_gpu_board_serve(const char *name);
