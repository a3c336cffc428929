/* Finds out what the newest attempt runs on (model/platform.h), and journals it as it becomes known. */
#pragma once

#include "channel/channel.h"
#include "gpu/nvml.h"
#include "supervise/run.h"

/* Call on each turn of the event loop. */
void tg_platform_turn(tg_run *run, const tg_channel *channel);
void tg_platform_take_gpus(tg_run *run, const tg_gpu_sample *gpus);
/* From a process of the job. The longest list stands: a loader worker may have imported less. */
void tg_platform_take_software(tg_run *run, const char *software);
