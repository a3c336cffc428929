/* A run's Slurm job and its requeues, as text and as JSON. */
#pragma once

#include <jansson.h>

#include "base/text.h"
#include "model/history.h"

/* A row of `status`, which starts with its newline; nothing for a run that Slurm never had. */
void tg_report_slurm(tg_text *text, const tg_history *history);
/* Announces the newest requeue. */
void tg_report_requeue(tg_text *text, const tg_history *history);
/* Null for a run that Slurm never had. The caller releases it. */
json_t *tg_report_slurm_json(const tg_history *history);
