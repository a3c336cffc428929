/* The remedies that worked for this user's earlier runs on this machine (docs/reference/formats.md), beside
 * the machine's history. It only informs, so a failure to read or write it is no error. */
#pragma once

#include "model/history.h"

enum { TG_CURES_TOLD = 4 };

typedef struct {
    tg_offer remedy;
    bool proven;
} tg_cure;

/* Fills in those of the same command, newest first, and returns how many. */
int tg_cures_recall(const tg_settings *settings, tg_cure cures[TG_CURES_TOLD]);
/* Remembers a trial that is worth keeping, or that has failed after all. `time` is by the wall clock. */
void tg_cures_update(const tg_settings *settings, const tg_remedy_trial *trial, double time);
