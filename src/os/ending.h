/* How a process ended. */
#pragma once

#include "os/process.h"

enum { TG_EXIT_OWN_FAILURE = 125 };

/* The ways a process ends, the same on every system. */
typedef enum {
    TG_EXIT_CODE,    /* it chose to */
    TG_EXIT_FAULT,   /* a bad address or instruction, or an abort */
    TG_EXIT_KILLED,  /* with no chance to react: SIGKILL, or a watchdog's signal */
    TG_EXIT_STOPPED, /* it was asked to: Ctrl-C, SIGTERM, a closed pipe */
} tg_exit_kind;

typedef struct {
    tg_exit_kind kind;
    int64_t code;    /* as a shell reports it: 128 + signal */
    char words[80];  /* "SIGSEGV (segmentation fault)", "exit code 1" */
    bool is_by_code; /* no signal ended this very process, but its exit code is a shell's word for one */
} tg_exit;

/* Asks about a process that is not our child. False while it runs, and once its parent has collected it. */
bool tg_ending_find(tg_process process, tg_exit *exit);
/* From a `returncode` of Python's. */
tg_exit tg_ending_from_python(int64_t code);
/* From the `code` of a tg_fault. */
tg_exit tg_ending_from_fault(int64_t code);
/* Of a process that was killed with no chance to react. */
tg_exit tg_ending_from_kill(void);
