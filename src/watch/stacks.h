/* Where every thread of the job is, as a report for people. It needs no root and no help from the job, and
 * pauses each thread only to copy its registers and stack. Both calls block, and need the processes
 * still there: kill them afterwards. The caller owns every pointer.
 *
 * Some systems (Yama, on Ubuntu) let only an ancestor attach to a process that has not called
 * tg_inspect_allow. To cover those too:
 *
 *     in the supervisor, off the event loop:   tg_stacks_capture(processes, count, capture, &error);
 *     then in a helper with a deadline:        tg_stacks_write(processes, count, capture, path, ...);
 *
 * and remove `capture`. With the second call alone, the report says what could not be read and why. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "pystack/stack.h"

typedef struct {
    int64_t pid;
    const char *label; /* "trainer", "loader worker" */
    tg_python_root python;
    bool is_rank; /* list those first, in rising order */
    int32_t rank;
} tg_stacks_process;

/* Saves each thread's registers and raw stack in the file `capture`, for this build's tg_stacks_write alone.
 * That is the job's memory, so keep it in a private folder. Needs half a megabyte, and no libdw. The caller
 * must not be the parent of any of the processes (os/inspect.h). */
bool tg_stacks_capture(const tg_stacks_process *processes, size_t count, const char *capture,
                       tg_error *error);

/* Writes to `path` as it goes: the summary, all Python stacks, then all native ones. Processes that `capture`
 * lacks are copied now; it may be NULL, missing or cut short. `summary` gets clean text, one line for each
 * process or for several that are in the same place, and is filled even when the report cannot be written.
 * A process that has ended or cannot be read is no error. */
bool tg_stacks_write(const tg_stacks_process *processes, size_t count, const char *capture, const char *path,
                     char *summary, size_t summary_size, tg_error *error);
