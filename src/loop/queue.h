/* How other threads reach the event loop: they post an input, and it wakes. A process has one queue, since it
 * has one set of signals. Any thread may call these, but only the loop's takes and waits. */
#pragma once

#include <stdatomic.h>

#include "loop/lifecycle.h"

/* Call once, before any thread is started. From then on, each signal to this process is posted. */
bool tg_queue_open(tg_error *error);
void tg_queue_post(const tg_input *input);
void tg_queue_wake(void);
/* Returns false when there is no input. */
bool tg_queue_take(tg_input *input);
void tg_queue_wait(double seconds);
/* Waits between attempts. Returns false, with the signal, when the user has asked to stop. */
bool tg_queue_pause(double seconds, tg_signal *stop);
/* A tg_tree_callback that posts the end of the first process, and then of the last. */
void tg_queue_post_tree(void *unused, const tg_exit *first);

/* Counts the stop signals that have ever come, so that slow work can be given up when it rises. */
const atomic_int *tg_queue_stops(void);
/* Counts the stop signals that the loop has yet to take. Between attempts, any of them ends the run. */
const atomic_int *tg_queue_waiting_stops(void);

/* Notes that `trainguard stop` is behind the stop, on this node or another. Returns whether that is news. */
bool tg_queue_note_stop_command(void);
bool tg_queue_has_stop_command(void);

/* The signals that came from outside, but for a terminal's resizing. */
typedef struct {
    int count;
    tg_signal newest;
    double time; /* of the newest, by the wall clock */
} tg_signal_tally;

tg_signal_tally tg_queue_signals(void);
