/* The channel between an attempt's processes and the supervisor: one block of shared memory with the plan
 * going down, and slots of progress and a box of events coming up. Either side may die between any two
 * instructions, so nothing here is locked; and the job may scribble on it, so the supervisor copies and
 * bounds what it reads. */
#pragma once

#include <stdatomic.h>

#include "channel/event.h"
#include "channel/files.h"
#include "channel/snapshot_board.h"
#include "model/outcome.h"
#include "model/plan.h"
#include "model/remedy.h"
#include "model/step.h"
#include "model/trends.h"
#include "os/bell.h"
#include "os/process.h"
#include "os/shared_memory.h"
#include "pystack/stack.h"

#define TG_CHANNEL_VARIABLE "TRAINGUARD_CHANNEL"

enum {
    TG_CHANNEL_VERSION = 1,
    TG_CHANNEL_SLOTS = 1024,
    TG_CHANNEL_EVENTS = 64,
    TG_CHANNEL_LOSSES = 128,
    TG_CHANNEL_STEPS = 4096
};
enum { TG_CHANNEL_COMMANDS = 16384 };

/* In place of an exit code: the script has ended in a way that hides its code from the in-job layer. */
#define TG_EXIT_CODE_UNSEEN INT32_MIN

/* When a rank began the first forward pass and the last backward pass of a step, by tg_clock_now; or 0. */
typedef struct {
    int64_t step;
    double forward, backward;
} tg_arrival;

/* What one Python thread's code can get at (python/trainguard/_hooks/reach.py). */
enum { TG_REACH_THREADS = 256, TG_REACH_DESCRIPTORS = 256 };
typedef struct {
    int64_t thread;      /* 0 for the handlers of signals */
    uint64_t bit;        /* that stands for it */
    uint64_t wakes;      /* the bits of those whose lock, or the variable of whose loop, it could change */
    uint64_t names_lock; /* its present line names a lock, or joins a thread */
    uint8_t descriptors[TG_REACH_DESCRIPTORS / 8]; /* a bit for each, by the remainder of its number */
} tg_reach;

/* One process's progress. Only that process writes it. */
typedef struct {
    tg_process process;
    int32_t rank; /* among those of all machines, or TG_NO_RANK; a rank's children have it too */
    int32_t local_rank, world_size; /* TG_NO_RANK and 0 when unknown */
    int32_t joined;                 /* rises whenever this very process calls init_process_group */
    int32_t role;
    int32_t is_nested;   /* some ancestor has the in-job layer too, and so could handle this one's failure */
    int32_t has_left;    /* it is ending by its own call, with `exit_code`, and not by a kill */
    int32_t was_stopped; /* it is dying of a signal that asks it to stop */
    int32_t phase;
    int32_t exit_code; /* in TG_PHASE_EXIT: the one that the script ended with */
    int32_t cpu;       /* where `thread` was at the last beat */
    int64_t thread;    /* that made progress last */
    int64_t step;      /* counted from the run's start */
    uint64_t steps, forwards, batches, saves;
    uint64_t beats; /* all of those, and any other sign of progress */
    tg_python_root python;
    tg_arrival arrival; /* in its newest step */
    struct {
        int64_t thread;    /* that answers for its flight recorder, or 0 */
        uint32_t answered; /* the newest question */
        int32_t pending;   /* some collective has not completed */
        tg_collective collective;
    } recorder;
    struct {
        int64_t thread;    /* that answers, or 0 */
        uint32_t answered; /* the newest question */
        uint32_t count;
        uint64_t address; /* of that many tg_reach, in the process's own memory */
    } reach;
} tg_progress;

/* Whether the process trains or evaluates. A loader worker's activity alone is not progress. */
static inline bool tg_progress_is_trainer(const tg_progress *progress) {
    return progress->role == TG_ROLE_PROCESS &&
           (progress->steps || progress->batches || progress->forwards || progress->phase == TG_PHASE_DATA);
}

/* The code that the process is leaving with. One that we did not see counts as 0. */
static inline int32_t tg_progress_exit_code(const tg_progress *progress) {
    return progress->exit_code == TG_EXIT_CODE_UNSEEN ? 0 : progress->exit_code;
}

/* The newest records of steps (channel/steps.c). */
typedef struct {
    int64_t repeats_until;       /* the last step that runs for the second time */
    _Atomic uint32_t is_judging; /* the supervisor has yet to see the last of those steps */
    _Atomic uint64_t sent, judged;
    struct {
        _Atomic uint64_t number;
        tg_step step;
    } places[TG_CHANNEL_STEPS];
} tg_step_ring;

typedef struct {
    char magic[8];
    uint32_t version;
    int32_t attempt;
    int64_t supervisor;
    char run_folder[TG_PATH_MAX];
    tg_resume_point resume; /* does not exist when the attempt starts from zero */
    char option_for[32];    /* the digest of the command that is to get its own resume option; or empty */

    bool compares_ranks; /* they must all resume from one step, and the job itself loads it */
    bool follows_loops;  /* the job is to find its training loops unasked, and take snapshots of them */
    bool is_edited;      /* the plan has a doubt: the user has changed the job since the last attempt */

    _Atomic int64_t step;               /* the highest that any process reached */
    _Atomic int64_t moved_on_ns;        /* when a process last began another training, or ended well */
    _Atomic uint32_t hold_refused;      /* no save may be held any longer */
    _Atomic uint32_t recorder_question; /* rises with each; odd if it asks for details */
    _Atomic uint32_t reach_question;
    _Atomic uint32_t is_closed; /* the supervisor has left, and takes no more events */
    tg_bell bell;               /* a process rings it as it begins to wait for the supervisor */
    _Atomic uint32_t slots_used;
    _Atomic uint64_t events_sent;
    struct {
        _Atomic uint64_t order; /* 0 free, TG_EVENT_FILLING, else its place in line */
    } boxes[TG_CHANNEL_EVENTS];
    struct {
        _Atomic uint32_t state;
        tg_progress progress;
    } slots[TG_CHANNEL_SLOTS];
    tg_event events[TG_CHANNEL_EVENTS];
    struct {
        _Atomic uint64_t key;  /* a hash of the name; 0 while the place is free */
        _Atomic int64_t owner; /* the process whose offer stands, if above 0 */
        tg_offer offer;
    } offers[TG_OFFERS_MAX];
    struct {
        _Atomic uint64_t key; /* a hash of the command line; 0 while the place is free */
        _Atomic uint32_t starts;
    } commands[TG_CHANNEL_COMMANDS];
    tg_files_board files;
    tg_snapshot_board snapshots;
    _Atomic uint32_t losses_sent;
    struct {
        _Atomic uint32_t is_full;
        tg_loss loss;
    } losses[TG_CHANNEL_LOSSES];
    tg_step_ring steps;
} tg_channel_block;

typedef struct {
    tg_shared_memory memory;
    tg_channel_block *block;
} tg_channel;

/* The supervisor's end. `resume` may be NULL. */
bool tg_channel_create(tg_channel *channel, const char *run_folder, int attempt,
                       const tg_resume_point *resume, tg_error *error);
void tg_channel_close(tg_channel *channel);
/* Slots are numbered from 0 to below this. */
int tg_channel_slot_count(const tg_channel *channel);
/* False for a free slot. */
bool tg_channel_read_slot(const tg_channel *channel, int slot, tg_progress *progress);
/* False when the process has no slot. */
bool tg_channel_find_slot(const tg_channel *channel, int64_t pid, tg_progress *progress);
/* For a slot whose process has ended. */
void tg_channel_free_slot(tg_channel *channel, int slot);
/* Copies the oldest event, with its text cleaned, and returns its box; -1 when there is none. The same event
 * comes again, and a sender that waits goes on waiting, until tg_channel_acknowledge. */
int tg_channel_receive(const tg_channel *channel, tg_event *event);
void tg_channel_acknowledge(tg_channel *channel, int box);
/* Once the job has ended. Places are numbered below TG_OFFERS_MAX; false where no offer stands. */
bool tg_channel_read_offer(const tg_channel *channel, int place, tg_offer *offer);
/* Those sent since the last call, oldest first. Returns how many. */
int tg_channel_take_losses(const tg_channel *channel, tg_loss losses[TG_CHANNEL_LOSSES]);
/* The record after the first `*taken`, or the oldest that is left. False when there is none yet. */
bool tg_channel_receive_step(const tg_channel *channel, uint64_t *taken, tg_step *step);

/* The job's end. */
bool tg_channel_open(tg_channel *channel, const char *name, tg_error *error);
/* A slot for this process, filled from `initial`; NULL when all are taken. */
tg_progress *tg_channel_claim_slot(tg_channel *channel, const tg_progress *initial);
/* Counts a start of the command line with this hash, and returns the count; 0 if the table is full. */
uint32_t tg_channel_count_start(tg_channel *channel, uint64_t command);
uint32_t tg_channel_starts(const tg_channel *channel, uint64_t command);
void tg_channel_offer(tg_channel *channel, int64_t pid, const char *name, const char *argument);
/* An empty event to fill in and send; NULL when the supervisor has stopped taking them. Both are safe in a
 * signal handler. With `wait`, sending returns once the supervisor has acted on it, or after some seconds. */
tg_event *tg_channel_begin_event(tg_channel *channel);
void tg_channel_send(tg_channel *channel, tg_event *event, bool wait);
/* Never waits: it takes the place of the oldest. */
void tg_channel_send_loss(tg_channel *channel, const tg_loss *loss);
/* Takes the place of the oldest too. With `wait`, and while the supervisor is judging, it returns once
 * the record has been judged, or after some seconds. */
void tg_channel_send_step(tg_channel *channel, const tg_step *step, bool wait);

/* Whether the job may have yet to load its resume point. */
bool tg_channel_is_resuming(const tg_channel *channel);
