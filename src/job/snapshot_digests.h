/* Digests by which the job tells that a large block has not changed, and need not be copied. Where the system
 * can watch a block for writes (os/write_watch.h), it is read only once. Only the thread that trains calls
 * these. */
#pragma once

#include "job/job.h"
#include "os/write_watch.h"

TG_EXPORT uint32_t tg_job_snapshot_checksum(uint32_t so_far, const void *bytes, uint64_t size);
/* Returns the block's CRC-32, and above it that of its first half. No device may write to one that
 * `may_be_watched`. */
TG_EXPORT uint64_t tg_job_snapshot_digest(const void *bytes, uint64_t size, int may_be_watched);
/* Ends the watch of each block that has any of these pages, so that another can begin. */
void tg_snapshot_digests_forget(tg_pages pages);
