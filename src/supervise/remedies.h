/* Carries out and journals what the ladder (recover/ladder.h) decides. Only the event loop's thread uses it.
 */
#pragma once

#include "supervise/run.h"

/* When a supervisor takes the run up: brings the remedies into line with the settings, and tells of those
 * that worked for an earlier run. */
void tg_remedies_start(tg_run *run);
/* Before each attempt: sets up what its processes inherit from us. */
void tg_remedies_prepare(tg_run *run);
/* Adds what the remedies in force set to a list of words. */
bool tg_remedies_variables(char ***variables, const tg_history *history);
/* Word, from the job or from our own code, on whether a remedy in force took effect. One yes is enough. */
void tg_remedies_effect(tg_run *run, const char *name, bool taken, const char *detail);
/* Brings every trial up to date with the last attempt, as it runs or as it ended. */
void tg_remedies_judge(tg_run *run);

/* After a failed attempt has its verdict, and before that is journaled: makes our own offers. */
void tg_remedies_review(tg_run *run);
/* Fills in the plan that follows it, and puts the plan's remedy in force, which may take a wait. False when
 * the user has asked to stop meanwhile. */
bool tg_remedies_plan(tg_run *run, tg_plan *plan, tg_signal *stop);

/* For the files that carry remedies out: journals a trial, after moving it to a state. */
void tg_remedies_move(tg_run *run, tg_trial *trial, tg_trial_state state);
