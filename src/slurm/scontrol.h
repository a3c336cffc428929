/* What Slurm tells us through its variables and `scontrol`, and what we ask of it. Any thread may call. */
#pragma once

#include "base/error.h"
#include "recover/requeue.h"

/* Fills in the job, the cluster and the restarts. False, with those empty, outside Slurm. */
bool tg_scontrol_identify(tg_slurm *slurm);
/* A variable that holds a name, with all but letters, digits and "-_." as '_', so that it is safe in a path
 * and a command. False when it is not set. */
bool tg_scontrol_name(char *out, size_t size, const char *variable);
/* Tries for up to `seconds`. */
bool tg_scontrol_ask(const char *job, double seconds, tg_slurm_answer *answer, tg_error *error);
/* With `if_running`, the controller itself passes over a job that has just been cancelled or requeued, and
 * that counts as success. Without it, Slurm would revive a cancelled job. */
bool tg_scontrol_requeue(const char *job, bool if_running, double seconds, tg_error *error);
