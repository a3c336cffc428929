/* Carries out and journals what the ladder (recover/ladder.h) decides. */
#pragma once

#include "supervise/run.h"

/* When a supervisor takes the run up: brings the remedies into line with the settings. */
void tg_remedies_start(tg_run *run);
/* Adds what the remedies in force set to a list of words. */
bool tg_remedies_variables(char ***variables, const tg_history *history);
/* Word, from the job or from our own code, on whether a remedy in force took effect. One yes is enough. */
void tg_remedies_effect(tg_run *run, const char *name, bool taken, const char *detail);
