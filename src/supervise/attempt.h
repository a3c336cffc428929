/* One attempt, from the start of its processes to the end of the last. */
#pragma once

#include "channel/channel.h"
#include "os/read_watch.h"
#include "os/tree.h"
#include "recover/resume.h"
#include "supervise/gather.h"
#include "supervise/helpers.h"
#include "supervise/run.h"
#include "watch/activity.h"
#include "watch/process_scan.h"
#include "watch/progress.h"
#include "watch/straggler.h"

/* What the job has told us (inbox.c). */
typedef struct {
    tg_event event;
    int held_box; /* 1 + that of an event which is acknowledged once the stacks have been taken, or 0 */
    tg_phase failure_phase;
    double failure_time; /* of the fault or exception on record */
    char saving_folders[8][TG_PATH_MAX];
    int saving_count;
} tg_inbox;

/* What is known of its resume so far (resume.c). */
typedef struct {
    tg_read_watch read_watch;
    bool awaits_claim;
    int words; /* from the ranks that have each restored a part */
    tg_claim_of_resume claim;
    double claimed_at; /* or 0 */
    tg_steps earlier;  /* the records of the attempts before it */
    tg_comparison comparison;
    bool may_stop;  /* for lost state */
    uint64_t told;  /* a hash of what the user has heard, or 0 */
    uint64_t taken; /* records of steps, from the channel */
    bool is_out_of_order;
    double store_due;
} tg_resuming;

/* What we see of it from outside (monitor.c). A running task has its own part to itself. */
typedef struct {
    tg_overall_progress pulse;
    uint64_t silences;                     /* numbers the present one, from 1 */
    uint64_t warn_silence, forced_silence; /* the one that awaits a warning; the one after a forced exit */
    uint64_t output_bytes, watch_stamp;
    double reap_due, census_due, record_due, unattached_since;
    double first_step_time, progress_time; /* by the wall clock */
    int64_t recorded_serial;
    tg_process_scan census;
    tg_finding finding;
    struct {
        tg_task task;
        tg_activity *state;
        tg_activity_request request;
        uint64_t silence, watch_stamp;
        tg_finding finding;
        tg_rank_sight sights[TG_RANKS_MAX];
    } survey;
    struct {
        tg_task task;
        tg_stacks_order order;
        tg_stacks_summary summary;
        uint64_t silence;
        bool before_kill, dumped;
        bool wanted; /* at once, by an event whose sender waits */
        tg_rank_sight sights[TG_RANKS_MAX];
        int sight_count;
    } stacks;
} tg_monitor;

/* For this folder alone. */
typedef struct {
    tg_run *run;
    const tg_plan *plan;
    tg_attempt *record; /* in the history */
    double started;
    tg_machine machine;
    tg_channel channel;
    tg_tree *tree;
    tg_inbox inbox;
    tg_resuming resuming;
    tg_monitor monitor;
    struct {
        tg_task task;
        tg_dump_order order;
        int box; /* of the fault's event */
        bool written;
    } crash_dump;
    struct {
        double since, limit; /* `since` is 0 while no save waits for room */
        tg_trial *trial;     /* may be NULL */
    } hold;                  /* disk.c */
    struct {
        bool announced;        /* that the weights are NaN */
        bool is_nan;           /* the loss */
        int64_t saved_step;    /* of the job's own newest save */
        int64_t poisoned_step; /* of one since the loss became NaN, or 0 */
    } nans;                    /* nans.c */
    struct {
        tg_task task; /* which has the rest, but for `due`, to itself */
        uint64_t free;
        bool resuming;
        unsigned given_up;
        double due;
    } room; /* disk.c */
    struct {
        tg_straggling straggling;
        int told_of_straggler; /* 1 + its rank */
        double timed_out_after;
        int stranded_surveys; /* in a row */
        bool stranded;        /* so we ended the job */
    } ranks;                  /* ranks.c */
    tg_gather *gather;
    bool gave_up;
} tg_live_attempt;

typedef struct {
    int shell_code; /* 126 or 127 when the command could not be started */
    bool stop_asked, resume_failed;
    bool left_running; /* a process could not be killed */
    tg_signal stop;
    double first_step_time, progress_time; /* by the wall clock; 0 for none */
} tg_attempt_result;

/* Adds an attempt to the history, and fills in its outcome. False when it could not be started. */
bool tg_attempt_run(tg_run *run, const tg_plan *plan, bool automatic, tg_attempt_result *result,
                    tg_error *error);
/* Gives the state machine an input, and does what it answers. */
void tg_attempt_feed(tg_live_attempt *attempt, tg_input input);

/* Returns whether there were any events. */
bool tg_inbox_turn(tg_live_attempt *attempt, double now);
/* Once the outcome's exit is known. */
void tg_inbox_finish(tg_live_attempt *attempt);

#define TG_CRASH_DUMP "crash.dmp"
#define TG_HANG_DUMP "hang.dmp"
/* True when the event is a fault whose dump has been started. Its sender waits until that is written. */
bool tg_dump_start_crash(tg_live_attempt *attempt, const tg_event *event, int box);
/* Acknowledges that event once the dump is done; until then, take no other. */
bool tg_dump_is_pending(tg_live_attempt *attempt);
/* Blocks, so call it from a task. Returns whether there is a dump. */
bool tg_dump_take_hang(tg_live_attempt *attempt, const int64_t *pids, int count);

void tg_monitor_turn(tg_live_attempt *attempt, double now);
enum { TG_STACKS_DEADLINE = 20 /* seconds */ };
void tg_monitor_start_stacks(tg_live_attempt *attempt, bool before_kill);
void tg_monitor_collect_stacks(tg_live_attempt *attempt, bool wait);
/* Finds out at once which processes have gone. */
void tg_monitor_reap(tg_live_attempt *attempt);
/* Waits for its tasks. */
void tg_monitor_finish(tg_live_attempt *attempt);
