/* A decision: how one round of a run on several nodes ended. It is a claim (journal/claim.h), so each round
 * has exactly one, whoever tries. `folder` is the run folder. Making and reading can block. */
#pragma once

#include "base/error.h"
#include "journal/record.h"

typedef struct {
    tg_run_state state; /* TG_RUN_RUNNING: another attempt starts */
    int32_t attempts;   /* that have been made so far */
    bool automatic;
    tg_plan plan; /* its `reason` is the run's, when that ends */
    int64_t exit_code;
    bool stop_requested;
} tg_decision;

/* It carries the journal's records of the last attempt, if the nodes have agreed on that, and of the
 * remedies. Fails with TG_ERROR_EXISTS when the round has been decided. */
bool tg_decision_make(const char *folder, int round, const tg_decision *decision, tg_history *history,
                      tg_error *error);
/* NULL, with TG_ERROR_NOT_FOUND, while there is none. The caller releases it. */
json_t *tg_decision_read(const char *folder, int round, tg_error *error);
void tg_decision_from_json(const json_t *json, tg_decision *decision);
/* Returns a decision's records for tg_record_apply. They are borrowed from `json`. */
json_t *tg_decision_records(const json_t *json);
