/* Copies a snapshot's sources from NVIDIA GPUs, through the driver that the job has loaded. The driver's own
 * calls leave no error behind for the job's next one to find, as the runtime's would.
 *
 * The buffer is pinned, and the copies run on a stream of ours. Those in a GPU's late lane may go on while
 * the job computes, since nothing changes them until it has joined. */
#pragma once

#include "job/snapshot_mappings.h"
#include "snapshot/image.h"

/* GPU n has the lanes TG_LANE_GPU + 2n and, as its late one, the next. The Python layer uses these numbers
 * too. */
enum { TG_LANE_HOST, TG_LANE_OTHER, TG_LANE_GPU, TG_SNAPSHOT_GPUS = 64 };

/* Returns false for good once a call has failed, which the user is told of. */
bool tg_snapshot_gpu_load(void);
/* Call the rest in this order. Each returns false after an error. */

/* Waits for the job's own work on each GPU that has a source. */
bool tg_snapshot_gpu_drain(const tg_snapshot_source *sources, uint32_t count);
/* If the driver refuses, the copies are only slower. */
void tg_snapshot_gpu_pin(tg_snapshot_mapping *mapping);
bool tg_snapshot_gpu_enqueue(const tg_snapshot_image *image, const tg_snapshot_source *sources);
bool tg_snapshot_gpu_await_early(void);
bool tg_snapshot_gpu_is_copying(void);
/* Waits for every copy. Call it after a drain, whatever came of that. */
bool tg_snapshot_gpu_await_all(void);
