/* A run's remedies, and the list of all, as people and programs read them. Text comes in whole lines. */
#pragma once

#include <jansson.h>

#include "model/history.h"
#include "rules/remedies.h"

/* What to say of the trial that has just changed, if anything. */
void tg_report_remedy_change(tg_text *text, const tg_history *history);
/* Adds, for `status`, the remedies that the attempt with this number was the first to run with. */
void tg_report_remedies_begun(tg_text *text, const tg_history *history, int attempt);
/* What came of each, and what to change for good. Nothing if the run had none. */
void tg_report_remedies_summary(tg_text *text, const tg_history *history);
/* Adds the summary for `trainguard report`, which also says what each remedy changed. */
void tg_report_remedies_story(tg_text *text, const tg_history *history);
/* Describes a remedy for `trainguard remedies`. */
void tg_report_remedy(tg_text *text, const tg_remedy *remedy);

/* The caller releases these: a run's trials; the name of the newest remedy that an attempt ran with, or null;
 * and a remedy as such. */
json_t *tg_report_trials_json(const tg_history *history);
json_t *tg_report_attempt_remedy_json(const tg_history *history, int attempt);
json_t *tg_report_remedy_json(const tg_remedy *remedy);
