/* Whatever can block or crash runs in a helper: this program again, given a request on its standard input
 * and a deadline. Both ends are one binary, so requests and answers travel as plain structs. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "base/error.h"

#define TG_HELPER_COMMAND "--helper"

typedef enum {
    TG_HELPER_TEND,   /* tg_store_request to tg_store_answer */
    TG_HELPER_STACKS, /* tg_stacks_order to tg_stacks_summary */
    TG_HELPER_COUNT
} tg_helper;

/* Blocks until the answer, the deadline, or `*impatience` rising by two: the user's second Ctrl-C. Any thread
 * may call it. */
bool tg_helper_call(tg_helper helper, const void *request, void *answer, double seconds,
                    const atomic_int *impatience, tg_error *error);
/* The helper's side. Returns whether it answered. */
bool tg_helper_serve(const char *name);
