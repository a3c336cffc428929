/* Finds out what the newest attempt runs on (model/platform.h), and journals it as it becomes known. */
#pragma once

#include "channel/channel.h"
#include "gpu/nvml.h"
#include "loop/context.h"

/* Call on each tick of the event loop. */
void tg_platform_tick(const tg_context *run, const tg_channel *channel);
void tg_platform_take_gpus(const tg_context *run, const tg_gpu_sample *gpus);
/* From a process of the job. The longest list stands: a loader worker may have imported less. */
void tg_platform_take_software(const tg_context *run, const char *software);
