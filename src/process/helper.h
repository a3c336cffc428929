/* Whatever can block or crash runs in a helper: this program again, given a request on its standard input
 * and a deadline. Both ends are one binary, so requests and answers travel as plain structs. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "base/error.h"

#define TG_HELPER_COMMAND "--helper"

/* One kind of work. The part that needs it defines it, and the program's main lists it. */
typedef struct {
    const char *name;
    size_t request_size, answer_size;
    void (*work)(void *request, void *answer);
} tg_helper;

/* Blocks until the answer, the deadline, or `*stops` has risen by two: the user's second Ctrl-C. Any thread
 * may call it. After a failure the answer is zeros. */
bool tg_helper_call(const tg_helper *helper, const void *request, void *answer, double seconds,
                    const atomic_int *stops, tg_error *error);
/* Does the work of that name, among `helpers`, which ends with NULL. Returns whether it answered. */
bool tg_helper_serve(const tg_helper *const *helpers, const char *name);
