/* libtrainguard_cuda: what NVIDIA's driver loads into any CUDA program that has CUDA_INJECTION64_PATH set. It
 * changes how the program waits for the GPU (docs/reference/diagnosis.md). It is built without the CUDA
 * toolkit, so each file declares the little that it uses of the driver and of CUPTI. For this folder alone.
 */
#pragma once

#include <stdbool.h>

#include "base/text.h"

enum { TG_CUDA_SUCCESS = 0, TG_CUDA_NOT_INITIALIZED = 3, TG_CUDA_NOT_READY = 600 };

/* These start the two remedies. They are called inside the program's cuInit, and so must not call the driver
 * yet. `driver` is the driver's library. */
void tg_inject_blocking_wait(void *driver);
void tg_inject_polling_wait(void *driver);

void tg_inject_join_supervisor(void);
/* Tells the supervisor that a remedy took effect, or why it did not. */
void tg_inject_report(const char *remedy, bool took_effect, const char *format, ...) TG_PRINTF(3, 4);

/* Offers each CUPTI that this machine has, the job's own first, until `use` accepts one. */
bool tg_inject_find_cupti(bool (*use)(void *library));
