/* The operation that ended an attempt, and what it did alone in a fresh process
 * (docs/reference/diagnosis.md). Plain data of a fixed size. All zero means that none is known. Text is clean
 * (base/text.h). */
#pragma once

#include "model/readings.h"

typedef enum {
    TG_RERUN_NOT_RUN,
    TG_RERUN_UNFINISHED, /* it was stopped, or could not start */
    TG_RERUN_PASSED,
    TG_RERUN_FAILED, /* every time, as it had in the job or by crashing */
    TG_RERUN_FAILED_OTHERWISE,
    TG_RERUN_OUT_OF_MEMORY,
    TG_RERUN_UNSTEADY,      /* its results differed, or only some runs failed */
    TG_RERUN_NOTHING_WORKS, /* a tiny convolution and product failed before it */
    TG_RERUN_COUNT
} tg_rerun_result;

/* On one device. */
typedef struct {
    tg_rerun_result result;
    int32_t runs;
    bool on_gpu;
    tg_gauge memory;  /* of that GPU, before the first run */
    char detail[200]; /* its error, how it was unsteady, or why it did not finish */
} tg_rerun;

typedef struct {
    char error[400];    /* that the operation raised */
    char line[300];     /* the innermost of the job's own code, with its source */
    char operation[80]; /* "the backward pass of mm"; empty when no script was written */
    uint64_t script;    /* a hash of that, once it has been run */
    tg_gauge memory;    /* of its GPU, just after the failure */
    tg_rerun alone;
    tg_rerun on_twin; /* another card of the same model */
} tg_reproduction;

/* As the journal spells it. NULL past the last. */
static inline const char *tg_rerun_result_name(int result) {
    static const char *const names[TG_RERUN_COUNT + 1] = {"not-run",  "unfinished",       "passed",
                                                          "failed",   "failed-otherwise", "out-of-memory",
                                                          "unsteady", "nothing-works"};
    return names[result];
}
