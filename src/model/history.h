/* All that is known of a run. The supervisor keeps one up to date and journals each change to it; replaying
 * the journal gives the same one back. */
#pragma once

#include <stddef.h>

#include "model/node.h"
#include "model/plan.h"
#include "model/platform.h"
#include "model/remedy.h"
#include "model/reproduction.h"
#include "model/slurm.h"
#include "model/verdict.h"

/* In `resume_with`, what stands for the checkpoint's path. */
#define TG_CHECKPOINT_MARK "{checkpoint}"

/* For a run that is a trial of a hunt: it has one attempt and no checkpoint to lose. Not journaled. */
typedef struct {
    bool is_trial;
    double patience;                 /* multiplies the hang limits */
    double silences[TG_PHASE_COUNT]; /* the longest that earlier trials came back from */
} tg_hunt_settings;

typedef enum { TG_STANDBY_AUTO, TG_STANDBY_ON, TG_STANDBY_OFF } tg_standby_mode;
typedef enum { TG_EVENTS_FEW, TG_EVENTS_ALL, TG_EVENTS_END } tg_events_mode;

/* What started a supervisor: the user's `run` or `resume`, or a requeue or a service manager. */
typedef enum { TG_STARTED_BY_RUN, TG_STARTED_BY_RESUME, TG_STARTED_BY_SCHEDULER } tg_started_by;

/* The lists are base/words.h, and the settings own them. */
typedef struct {
    char **command; /* secrets are masked in what is stored */
    bool command_has_secret;
    char **variables; /* "NAME=value", for those on the allow-list */
    char **resume_with;
    char **checkpoints, **watches; /* from the root */
    char working_folder[TG_PATH_MAX];
    double hang_after; /* 0: learn it */
    double grace;
    tg_hunt_settings hunt;
    double keep_gigabytes; /* 0: a share of the free space */
    double log_megabytes;
    double wait_limit; /* 0: each wait's own */
    int32_t max_restarts, keep;
    double test_seconds; /* for a part under suspicion */
    bool no_checks;
    bool allow_lost_state;
    bool rehearse;     /* a rehearsal is still to come; never stored */
    bool before_jump;  /* the next attempt goes back to before the loss jumped; never stored */
    bool had_on_event; /* the command itself is never stored */
    struct {           /* zero where the default holds */
        bool off;
        int32_t every;
        double percent, gigabytes, write_seconds;
    } snapshots;
    tg_remedy_mode remedies;
    char **with_remedies, **without_remedies; /* "name" or, in the first, "name=argument" */
    tg_standby_mode standby;
    int32_t node_count, node; /* of a run on several machines, and this one's number; else 0 and 0 */
    bool may_lack_nodes;      /* the user has neither spoken nor heard of nodes; never stored */
    tg_started_by started_by; /* never stored */
} tg_settings;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): grouped by meaning, and a run has few */
typedef struct {
    int32_t number; /* from 1 */
    double started; /* by the wall clock */
    bool automatic; /* a restart, not the user's own start */
    char channel[64];
    bool warm;          /* it was a standby */
    bool standby_ready; /* for the next attempt */

    tg_route route;
    int64_t from_step, from_serial; /* TG_NO_STEP and 0 from zero */
    bool from_script;               /* its resume point is of a loop that we followed unasked */
    bool falls_back;                /* as in its plan */
    bool went_back;                 /* to before a jump of the loss, as the user asked */
    char checkpoint[400];
    char own_save[400]; /* from zero: the job's newest file that looks like a checkpoint, if any */
    double patience;
    char doubt[sizeof((tg_plan *)0)->doubt]; /* as in its plan */
    tg_resume resume;
    char resume_detail[800];
    int64_t compared_steps; /* with their first time */
    bool lost_state;        /* our resume did, so we stopped it */

    /* With several nodes: the one whose outcome this is, and whose folder has its evidence. */
    int32_t node;
    char host[TG_HOST_MAX]; /* empty on one machine, and until the nodes have agreed */
    bool node_blamed;       /* the failure began there; else no node stands out */
    bool node_lost;         /* it went down, so the outcome is only what another saw */

    tg_leak leak; /* these two are the newest that were announced */
    tg_jump jump;
    tg_kept_state before_jump;

    tg_ranks ranks;
    tg_outcome outcome;
    bool has_verdict;
    tg_verdict verdict;
    uint64_t fingerprint;
    bool is_pytorch;        /* it reported batches, passes or steps, so we would have seen it save */
    char failed_file[1024]; /* that its newest exception named; never stored */
    char unkept[400];       /* a file that it saved, of which the store could keep no generation */
    bool asks_resume_point; /* through trainguard.h, so it loads what it is given */
    bool elsewhere;         /* its work ran outside our process tree */

    /* The newest resume point that it left, and the work done since. */
    int64_t saved_step, saved_serial;
    double lost_seconds;
    double silences[TG_PHASE_COUNT]; /* the longest in each phase */

    tg_offer offers[TG_OFFERS_MAX];
    int offer_count;
    tg_reproduction reproduction;
    tg_platform platform;
    /* Of the first records that show a step, and its newest resume point; or 0. Only a replay sets them. */
    double first_step_time, saved_time;
} tg_attempt;

/* A sample of the training state just after a step. */
typedef struct {
    int32_t attempt;
    int64_t step;
    uint64_t digest;         /* 0 when nothing could be sampled */
    int64_t optimizer_count; /* or -1 */
    int64_t batch_size;      /* or 0 */
    char counters[200];      /* the script's small whole numbers, each followed by a blank: "i=30 epoch=2 " */
} tg_probe;

typedef enum { TG_RUN_RUNNING, TG_RUN_FINISHED, TG_RUN_FAILED, TG_RUN_INTERRUPTED } tg_run_state;

/* What a notice is about, where that makes it an event for --on-event. */
typedef enum { TG_TOPIC_OTHER, TG_TOPIC_HANG } tg_topic;

/* Where the newest weights are, of a run that has stopped since it could not be resumed. A path may be empty.
 */
typedef struct {
    char snapshot[TG_PATH_MAX], checkpoint[TG_PATH_MAX];
    int64_t snapshot_step, checkpoint_step;
} tg_last_weights;

enum { TG_HISTORY_PROBES = 64 };

typedef struct {
    tg_settings settings;
    tg_run_state state;
    int64_t exit_code;
    char reason[600];     /* why it failed or was interrupted */
    bool stopped_by_user; /* with Ctrl-C or `trainguard stop` */
    char notice[4096];    /* the newest */
    tg_topic topic;       /* of that; not journaled */
    double started, updated;
    tg_attempt *attempts;
    int attempt_count;
    tg_node *nodes;       /* `settings.node_count` of them after tg_run_folder_read; else NULL */
    tg_probe first_probe; /* after step 1 */
    tg_probe probes[TG_HISTORY_PROBES]; /* the newest, oldest first */
    int probe_count;
    tg_remedy_trial trials[TG_TRIALS_MAX]; /* of remedies, oldest first */
    int trial_count, changed_trial;        /* the number of the one that changed last */
    tg_slurm slurm;
    tg_ways ways;
    tg_outlook outlook;
    tg_last_weights weights;
    bool falls_back; /* this supervisor has given up the snapshots of the job's loops; not journaled */
} tg_history;

/* Moves the earlier attempts. NULL when memory has run out. */
tg_attempt *tg_history_add_attempt(tg_history *history);
/* NULL before the first. */
tg_attempt *tg_history_last(const tg_history *history);
/* Whether the attempt has been seen to go on with the training. */
bool tg_attempt_has_resumed(const tg_attempt *attempt);
/* Returns the attempt whose `before_jump` the store keeps, or NULL. With `only_open`, a jump no longer counts
 * once the loss has come down again or the run has gone back. */
const tg_attempt *tg_history_kept_jump(const tg_history *history, bool only_open);
void tg_history_add_probe(tg_history *history, const tg_probe *probe);
/* Finds the probe of that attempt and step. Returns NULL when it is not among the newest. */
const tg_probe *tg_history_find_probe(const tg_history *history, int attempt, int64_t step);
/* Says that a remedy could apply to this attempt's failure, in place of an earlier offer of that name. Blanks
 * in the argument, which may be NULL, become '_'. */
void tg_attempt_offer(tg_attempt *attempt, const char *name, const char *argument);
/* NULL when the attempt left none of that name. */
const tg_offer *tg_attempt_find_offer(const tg_attempt *attempt, const char *name);
/* A preset, in force from the next attempt on. NULL when the run has no room for more. */
tg_remedy_trial *tg_history_add_trial(tg_history *history, const char *name, const char *argument);
/* The remedy of that name that is in force, or NULL. */
tg_remedy_trial *tg_history_remedy(const tg_history *history, const char *name);
void tg_history_free(tg_history *history);
void tg_settings_free(tg_settings *settings);
/* NULL past the last. */
const char *tg_standby_mode_name(int mode);
const char *tg_events_mode_name(int mode);
const char *tg_run_state_name(int state);
