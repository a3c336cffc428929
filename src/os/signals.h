/* Requests that reach the supervisor from the terminal, a scheduler or the user. */
#pragma once

#include "base/error.h"

typedef enum {
    TG_SIGNAL_INTERRUPT, /* Ctrl-C */
    TG_SIGNAL_TERMINATE,
    TG_SIGNAL_HANGUP, /* the terminal has gone */
    TG_SIGNAL_QUIT,
    TG_SIGNAL_USER1,
    TG_SIGNAL_USER2,
    TG_SIGNAL_RESIZE,
    TG_SIGNAL_COUNT
} tg_signal;

/* Runs on a thread of its own. `shared` says that the job's process group was sent it as well. */
typedef void tg_signal_callback(void *context, tg_signal signal, bool shared);

/* Call once, before any thread is started. A signal that we were told to ignore (nohup) stays ignored. */
bool tg_signals_watch(tg_signal_callback *callback, void *context, tg_error *error);
/* Returns once the callback has been told of every signal that has arrived so far. */
void tg_signals_drain(void);
/* "SIGTERM" */
const char *tg_signal_name(tg_signal signal);
/* What a shell reports for a process that it ended. */
int tg_signal_exit_code(tg_signal signal);
