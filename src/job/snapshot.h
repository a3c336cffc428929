/* The job's side of snapshots, for python/trainguard/_snapshot/. Only the thread that trains calls these.
 * The caller's arrays and tensors stay as they are from `begin` until `end`. */
#pragma once

#include "job/job.h"
#include "snapshot/image.h"

/* The Python layer uses these numbers too. */
typedef enum { TG_SNAPSHOT_SKIPPED, TG_SNAPSHOT_TO_MEMORY, TG_SNAPSHOT_TO_DISK } tg_snapshot_way;
typedef enum {
    TG_CAPTURE_NONE,     /* this process takes none */
    TG_CAPTURE_OPTIONAL, /* the pace asks for it */
    TG_CAPTURE_NEEDED,   /* the user has asked for one of this step */
    TG_CAPTURE_AT_ONCE,  /* it must be complete by the time that the job goes on */
} tg_capture_need;

TG_EXPORT int tg_job_snapshot_is_on(void);
int tg_job_snapshot_due(void);
/* Says that the loop has ended. */
TG_EXPORT void tg_job_snapshot_stop(void);
/* Has a loader worker, which the step under way may need, outlive a signal for as long as its trainer does.
 * That is only so if the trainer takes snapshots or is `expected` to. */
TG_EXPORT void tg_job_snapshot_serve_trainer(int expected);

/* Starts a capture, before the state is gathered. Returns a tg_capture_need. The caller ends it, unless
 * there is none. */
TG_EXPORT int tg_job_snapshot_start(int wait);
/* Says that an optional capture is skipped, and stays due. */
TG_EXPORT void tg_job_snapshot_put_off(void);
/* Returns whether the ranks may keep what they have alike in rank 0's part alone. */
TG_EXPORT int tg_job_snapshot_can_share(void);
/* Says that they do so with `size` bytes, which have this digest here. */
TG_EXPORT void tg_job_snapshot_share(uint32_t digest, uint64_t size);
/* Returns a tg_snapshot_way. */
TG_EXPORT int tg_job_snapshot_begin(const char *label, const void *pickle, uint64_t pickle_size,
                                    const tg_snapshot_source *sources, uint32_t count);
/* Waits for the copies. `busy_threads` is how many the job computes on. Returns whether the snapshot
 * counts. */
TG_EXPORT int tg_job_snapshot_end(int complete, int busy_threads);

/* These copy a snapshot to memory. */

/* Returns whether sources may be put in a GPU's lanes (snapshot_gpu.h). */
TG_EXPORT int tg_job_snapshot_can_use_gpu(void);
/* Has `copy` wait for only this stream of a GPU, and not for all the job's work there. */
TG_EXPORT void tg_job_snapshot_follow_stream(int gpu, void *stream);
/* Copies all but the sources in TG_LANE_OTHER, and may leave some under way: those in a GPU's late lane, or
 * the trained ones of the host (snapshot_late.h) if the job's `busy_threads` leave a core free. With 0, none
 * of the host's is left. */
TG_EXPORT int tg_job_snapshot_copy(int busy_threads);
/* Returns whether every source in a GPU's lane has to be checked, after `copy` and before the job goes on. */
TG_EXPORT int tg_job_snapshot_needs_check(void);
/* Takes PyTorch's own copy of a piece of a storage. If ours differs, this one replaces it, and the GPU's
 * lanes are not used again. Early lanes come first, since a late one waits for all the copies. */
TG_EXPORT void tg_job_snapshot_check(uint32_t index, uint64_t offset, const void *bytes, uint64_t size);
TG_EXPORT int tg_job_snapshot_is_copying(void);
/* Returns where in the buffer a storage belongs. */
TG_EXPORT void *tg_job_snapshot_storage(uint32_t index);
/* The job goes on with its own work until `end`, so that time is not ours. */
TG_EXPORT void tg_job_snapshot_leave(void);

/* Writes the next storage of a snapshot to the disk. Returns false after an error, which the user is told
 * of. */
TG_EXPORT int tg_job_snapshot_write(const void *bytes, uint64_t size);

/* These read the resume point (resume_point.c). */

/* Returns how many ranks have a part in the resume point, which is 1 unless each has its own. */
TG_EXPORT int tg_job_resume_ranks(void);
/* Returns the path of this rank's snapshot file or sidecar, or an empty text if it has none. */
TG_EXPORT const char *tg_job_resume_part(void);
TG_EXPORT int tg_job_snapshot_resumes(void);
/* Returns its pickle, or NULL when it is to be read from its file. Close it in either case. Once this
 * rank's part is open, rank 0's can be opened too, with `of_first`. */
TG_EXPORT const void *tg_job_snapshot_open(int of_first, uint64_t *pickle_size);
/* Returns NULL unless the storage has that size. */
TG_EXPORT const void *tg_job_snapshot_read(int of_first, uint32_t index, uint64_t size);
/* As tg_snapshot_image_restore, on all cores. */
TG_EXPORT int tg_job_snapshot_restore(void *target, const void *source, uint64_t size);
TG_EXPORT void tg_job_snapshot_close(void);
