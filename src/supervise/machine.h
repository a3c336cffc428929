/* An attempt's life, as a state machine from (state, input, time) to actions. Pure. */
#pragma once

#include "model/outcome.h"
#include "os/signals.h"

typedef enum {
    TG_STATE_RUNNING,
    TG_STATE_STOPPING,  /* it was asked to stop, and has time to save */
    TG_STATE_LINGERING, /* its first process has ended; the rest have a moment to follow */
    TG_STATE_CLEARING,  /* they have been asked to */
    TG_STATE_KILLING,
    TG_STATE_DONE,
} tg_state;

typedef enum {
    TG_INPUT_TICK,
    TG_INPUT_SIGNAL,
    TG_INPUT_PROGRESS,
    TG_INPUT_ACTIVITY, /* output, or another sign of life short of progress */
    TG_INPUT_PROMPT,   /* it is waiting for a person */
    TG_INPUT_HUNG,
    TG_INPUT_RESUME_FAILED,
    TG_INPUT_FIRST_ENDED,
    TG_INPUT_TREE_EMPTY,
    TG_INPUT_DIVERGED, /* its weights are NaN for good */
    TG_INPUT_KILL,     /* the user or Slurm will not wait for it to stop */
    TG_INPUT_WARNING,  /* Slurm has confirmed that an earlier `signal` was its warning */
    TG_INPUT_STRANDED, /* a rank has failed, and the others would wait for it in vain */
} tg_input_kind;

typedef struct {
    tg_input_kind kind;
    tg_signal signal; /* with TG_INPUT_SIGNAL */
    bool shared;
    tg_exit exit; /* with TG_INPUT_FIRST_ENDED */
    int steps;    /* with TG_INPUT_PROGRESS */
} tg_input;

typedef enum {
    TG_ACTION_NONE,
    TG_ACTION_PASS_SIGNAL,    /* the input's */
    TG_ACTION_PASS_AND_OFFER, /* and say that one more Ctrl-C will kill it */
    TG_ACTION_PASS_STOP,      /* the earlier stop signal, to those that the first process left behind */
    TG_ACTION_CLEAR,          /* ask those to end */
    TG_ACTION_KILL,
    TG_ACTION_KILL_OVERDUE, /* and say that its time to stop ran out */
    TG_ACTION_GIVE_UP,      /* some process cannot be killed */
} tg_action;

/* Zero it, then set `grace` and `scheduled`. */
typedef struct {
    double grace;
    bool scheduled; /* in a batch job, where SIGUSR1 and SIGUSR2 reach every process */
    tg_state state;
    double deadline;
    tg_exit exit;
    bool first_ended, hung, resume_failed;
    bool stop_asked;  /* so no restart may follow */
    bool interrupted; /* and the job was still running then */
    tg_signal stop;
    bool stop_shared;
    double stop_time;
    int interrupts;
    bool warned;         /* by SIGUSR1 or SIGUSR2, of which a job may make a stop */
    bool warned_in_time; /* while its first process lived */
    int steps, steps_at_warning;
    double warning_time;
} tg_machine;

tg_action tg_machine_feed(tg_machine *machine, const tg_input *input, double now);
/* In TG_STATE_DONE. */
tg_ended tg_machine_ended(const tg_machine *machine);
bool tg_machine_is_stop(tg_signal signal);
