/* Watches an attempt from outside: its progress, its silences, its ranks, and the failures of its processes.
 * It keeps the record's phase, step and length up to date, and journals them now and then. */
#pragma once

#include "monitor/silence.h"

typedef struct tg_monitor tg_monitor;

/* `pace` is what the run has learnt of the job's silences. Returns NULL when memory has run out. */
tg_monitor *tg_monitor_open(const tg_attempt_context *attempt, tg_hang *pace);
/* Reads the job's progress. With `reap` it finds out at once which processes have gone. */
tg_input tg_monitor_read(tg_monitor *monitor, bool reap);
/* Call it on every tick, after a reading. */
tg_input tg_monitor_tick(tg_monitor *monitor, tg_surroundings surroundings, double now);

/* Both take an event that has come after a reading with `reap`: who had gone by then did not go because of
 * it. */
void tg_monitor_take_failure(tg_monitor *monitor, const tg_event *event);
void tg_monitor_take_rank_end(tg_monitor *monitor, const tg_event_rank_ended *ended);
/* Whether the sender of the last failure must wait yet, for a dump or for the other ranks' stacks. */
bool tg_monitor_holds_sender(tg_monitor *monitor);

const tg_overall_progress *tg_monitor_progress(const tg_monitor *monitor);
tg_silence *tg_monitor_silence(const tg_monitor *monitor);
/* By the wall clock; 0 before the first step. */
double tg_monitor_first_step_time(const tg_monitor *monitor);

/* Fills in its part of the facts as they stand. They point into the monitor. */
void tg_monitor_tell_facts(const tg_monitor *monitor, tg_attempt_facts *facts);
/* Once the job's processes have ended: waits for its tasks, and takes a last reading. */
void tg_monitor_finish(tg_monitor *monitor);
void tg_monitor_close(tg_monitor *monitor);
