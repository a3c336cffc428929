/* A run's history as people read it: line by line as it happens, and as a whole for `status`. `folder` is the
 * run folder as the user would type it. */
#pragma once

#include "base/text.h"
#include "journal/record.h"

/* What to say of the record that was just journaled, if anything: whole lines. */
void tg_report_record(tg_text *text, const tg_history *history, tg_record_kind kind, const char *folder);

/* `status` prints these in turn, one attempt at a time so that no buffer need hold them all. */
void tg_report_heading(tg_text *text, const tg_history *history, const char *folder, double now);
void tg_report_attempt(tg_text *text, const tg_history *history, int index, const char *folder);
void tg_report_ending(tg_text *text, const tg_history *history, const char *folder);

/* For `trainguard report`: how an attempt ended, in a sentence with no full stop; rows for all of it but its
 * verdict; and rows for why the run stopped and how to go on. */
void tg_report_attempt_ending(tg_text *text, const tg_history *history, const tg_attempt *attempt);
void tg_report_attempt_course(tg_text *text, const tg_history *history, int index);
void tg_report_stop(tg_text *text, const tg_history *history, const char *folder);

/* Returns the run as `status --json` prints it. The caller releases it. */
json_t *tg_report_json(const tg_history *history, const char *folder);
