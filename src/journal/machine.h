/* The crashes of this user's earlier attempts and runs on this machine (docs/evidence.md), in the folder that
 * TRAINGUARD_STATE names or else in the user's state folder. It only sharpens verdicts, so a failure to read
 * or write it is no error. Several supervisors may use it at once. */
#pragma once

#include "base/past.h"

enum { TG_MACHINE_HISTORY_VERSION = 1, TG_MACHINE_HISTORY_FAILURES = 64 };

/* Fills in the newest, newest first, and returns how many. */
int tg_machine_history_read(tg_past_failure failures[TG_MACHINE_HISTORY_FAILURES]);
void tg_machine_history_add(const tg_past_failure *failure);
