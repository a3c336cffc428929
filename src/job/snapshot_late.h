/* Copies the trained tensors in the host's memory while the job goes on with its forward pass.
 *
 * As a rule only the optimizer's step changes them, and that waits for the copy. But a script may do anything
 * to them meanwhile, so their pages are watched for writes (os/write_watch.h), and are read in a way that
 * survives their being freed. A copy during which any was touched is spoilt. */
#pragma once

#include "snapshot/image.h"

/* Fills the image as tg_snapshot_image_fill does, but leaves up to `most_bytes` to `threads` others. Returns
 * false, and has done nothing, if none can be left. Else `on_end` is called on some thread, once. */
bool tg_snapshot_late_begin(const tg_snapshot_image *image, const tg_snapshot_source *sources,
                            uint64_t most_bytes, int threads, void (*on_end)(bool is_whole));
bool tg_snapshot_late_is_copying(void);
/* Helps with the rest. Returns false if the copy is spoilt. It may be called when none was begun. */
bool tg_snapshot_late_finish(void);
