/* What each part of the supervisor is given. A part keeps its own state behind an opaque type, reads these,
 * and returns inputs for the lifecycle. Only the event loop's thread calls a part, unless its header says
 * otherwise. */
#pragma once

#include "channel/channel.h"
#include "loop/queue.h"
#include "loop/recorder.h"
#include "loop/task.h"
#include "os/tree.h"
#include "output/relay.h"

/* The same for a whole run. */
typedef struct {
    const tg_run_folder *folder;
    tg_history *history;           /* each part changes its own fields, and then records them */
    char *const *command;          /* the real one, which the settings hold only masked */
    const char *layer;             /* the folder of the in-job layer; empty when that is missing */
    const tg_resume_point *newest; /* restart/checkpoints.h keeps it up to date */
} tg_context;

/* The same for one attempt. */
typedef struct {
    const tg_context *run;
    const tg_plan *plan;
    tg_attempt *record;       /* in the history */
    double started;           /* by tg_clock_now */
    char folder[TG_PATH_MAX]; /* of its files */
    const tg_lifecycle *lifecycle;
    tg_channel *channel;
    const tg_tree *tree; /* these two are NULL until the job has been started */
    const tg_output *output;
} tg_attempt_context;

/* What the supervisor needs to know of an attempt that has ended, beside its record. */
typedef struct {
    bool is_made;     /* by this supervisor */
    bool has_started; /* if not, `failure` says why */
    tg_error failure;
    bool stop_asked, resume_failed;
    tg_signal stop;
    bool left_running;                     /* a process could not be killed */
    double first_step_time, progress_time; /* by the wall clock; 0 for none */
} tg_attempt_result;

/* How long to wait for something outside the job: --wait-limit, or else `usual`. */
static inline double tg_wait_limit(const tg_context *run, double usual) {
    return run->history->settings.wait_limit > 0 ? run->history->settings.wait_limit : usual;
}
