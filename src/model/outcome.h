/* How an attempt ended, as the supervisor saw it: the evidence that no log holds. Plain data of a fixed
 * size. Text is clean (base/text.h), and empty where there is none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/chain.h"
#include "model/ranks.h"
#include "model/readings.h"
#include "os/ending.h"
#include "os/fault.h"

#define TG_NO_STEP INT64_C(-1)

/* Ends the line of `stuck` for a process of which that is true. */
#define TG_STUCK_IN_GPU_DRIVER "; a thread is in a call to the GPU's driver"

#define TG_CRASH_DUMP "crash.dmp"
#define TG_HANG_DUMP "hang.dmp"

typedef enum {
    TG_ENDED_NOT_YET,
    TG_ENDED_FINISHED,
    TG_ENDED_CRASH, /* any failure but a hang: a signal, an exception, an exit code */
    TG_ENDED_HANG,
    TG_ENDED_INTERRUPTED,
} tg_ended;

/* The job's Python layer uses these numbers too. */
typedef enum {
    TG_PHASE_START,
    TG_PHASE_DATA,    /* waiting for a batch */
    TG_PHASE_STEP,    /* from the batch to the end of the optimizer's update */
    TG_PHASE_BETWEEN, /* the script's own code after a step, which includes the wait for its result */
    TG_PHASE_EVALUATE,
    TG_PHASE_SAVE,
    TG_PHASE_EXIT,
    TG_PHASE_COUNT
} tg_phase;

typedef struct {
    tg_ended ended;
    tg_exit exit;
    tg_phase phase;
    int64_t last_step; /* or TG_NO_STEP */
    double seconds;
    tg_fault fault;
    char exception[400];   /* the first that nothing caught: "ValueError: bad shape" */
    char relay[400];       /* the exception by which a launcher only passed its trainer's death on */
    char place[400];       /* the innermost Python frame of the failure: "train.py:41 in forward" */
    char saving[400];      /* the file that was being saved */
    char save_error[400];  /* why the newest save failed, if no later one succeeded */
    bool disk_full;        /* that was the reason */
    char lost_drive[400];  /* what showed that one of its drives was down when it had ended */
    double silent_seconds; /* of a hang: how long nothing advanced */
    char stuck[800];       /* of a hang: where each process was, one a line */
    tg_chain chain;        /* of a hang */
    char dump[16];         /* the name of a minidump in the attempt's folder */
    bool diverged;         /* we ended it, since its weights had become NaN */
    bool rehearsed;        /* we killed it for --rehearse */
    char nan_origin[300];  /* where a replay saw the first NaN */
    /* These two are never stored. */
    char handled[800];   /* the exceptions that the job went on from, one a line */
    char stopped_by[80]; /* of an interruption that nobody asked of us: "SIGTERM" */
    tg_readings readings;
    /* Where it names a rank, all the rest is that rank's, but for `exit.code`, which is the command's. */
    tg_blame blame;
} tg_outcome;

/* The exit code of the rank that is to blame, or else the command's. */
static inline int64_t tg_outcome_own_code(const tg_outcome *outcome) {
    return outcome->blame.exit_code ? outcome->blame.exit_code : outcome->exit.code;
}

static inline bool tg_outcome_is_failure(const tg_outcome *outcome) {
    return outcome->ended == TG_ENDED_CRASH || outcome->ended == TG_ENDED_HANG;
}

static inline bool tg_outcome_was_saving(const tg_outcome *outcome) {
    return outcome->phase == TG_PHASE_SAVE || outcome->saving[0];
}

/* As `status --json` spells them; NULL past the last. The name of TG_ENDED_NOT_YET is empty. */
const char *tg_ended_name(int ended);
const char *tg_phase_name(int phase);
/* To follow a verb: "while waiting for a batch". */
const char *tg_phase_description(tg_phase phase);
