/* The ladder (docs/reference/diagnosis.md): which remedy to try next, and what came of those that were tried.
 * Pure. */
#pragma once

#include "model/history.h"
#include "rules/remedies.h"

/* Whether the user lets us use this remedy unasked. */
bool tg_ladder_allows(const tg_settings *settings, const char *name);
/* Whether the remedy has been tried as often as it may be, or with this argument, or is the user's own
 * preset. */
bool tg_ladder_is_spent(const tg_history *history, const tg_remedy *remedy, const char *argument);
/* The mildest remedy that is left for the failure of the last attempt, once the trials have been judged. It
 * is the same for --remedies advise. False when there is none. */
bool tg_ladder_choose(const tg_history *history, tg_offer *choice);
/* Whether a trial must end before that choice begins: it is the same remedy, or could hide what
 * that tests. */
bool tg_ladder_replaces(const tg_offer *choice, const tg_remedy_trial *trial);
/* Adds the trial of that choice, with the proof that it needs. NULL when the run has no room for more. */
tg_remedy_trial *tg_ladder_begin(tg_history *history, const tg_offer *choice);
/* The state that a trial should have, by the last attempt as it runs or as it ended. Its newest `silence`
 * seconds may be a hang, and prove nothing. */
tg_trial_state tg_ladder_judge(const tg_history *history, const tg_remedy_trial *trial, double silence);

/* Whether an attempt failed in the way that a trial answers. */
bool tg_ladder_recurs(const tg_history *history, const tg_remedy_trial *trial, const tg_attempt *attempt);
/* Adds what speaks for a trial so far: "the job got past step 50, where it had failed". */
void tg_ladder_describe_proof(tg_text *text, const tg_history *history, const tg_remedy_trial *trial);
