/* The file of a frozen storage, which snapshots name in its place (python/trainguard/_snapshot/frozen.py). */
#pragma once

#include "job/job.h"

/* Writes one storage durably, as torch.save would. Any thread may call it, while the job changes or frees the
 * bytes: only the system reads them, and the file counts only if they had the CRC-32 `crc`. */
TG_EXPORT int tg_job_snapshot_write_frozen(const char *path, const void *pickle, uint64_t pickle_size,
                                           const void *bytes, uint64_t size, uint32_t crc);
