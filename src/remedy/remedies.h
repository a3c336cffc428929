/* The trials of remedies in a run: journals what the ladder (recover/ladder.h) decides, and puts in force the
 * remedies that a job inherits from us. */
#pragma once

#include "remedy/fence.h"

typedef struct tg_remedies tg_remedies;

/* Brings the remedies into line with the settings, and tells of those that worked for an earlier run. It
 * borrows both. Returns NULL when memory has run out. */
tg_remedies *tg_remedies_open(const tg_context *run, tg_fence_keeper *fence);
const tg_context *tg_remedies_run(const tg_remedies *remedies);

/* Call it before each attempt. It sets up what the job's processes inherit from us. */
void tg_remedies_prepare(tg_remedies *remedies);
/* Adds what the remedies in force set to a list of words. */
bool tg_remedies_variables(char ***variables, const tg_history *history);
/* Fills in the request's avoided cores. */
void tg_remedies_fence_off(tg_remedies *remedies, tg_tree_request *request);
/* Takes word, from the job or from our own code, on whether a remedy in force took effect. One yes
 * is enough. */
void tg_remedies_effect(tg_remedies *remedies, const char *name, bool taken, const char *detail);
/* Brings every trial up to date with the last attempt: as it ended, or as it runs and has been silent. */
void tg_remedies_judge(tg_remedies *remedies, double silence);

/* Journals and announces a trial that is new, or that has changed. */
void tg_remedies_record(tg_remedies *remedies, const tg_remedy_trial *trial);
/* Moves a trial to a state, and records it. */
void tg_remedies_move(tg_remedies *remedies, tg_remedy_trial *trial, tg_trial_state state);

#define TG_FILE_LIMIT_REMEDY "raise-file-limit"
