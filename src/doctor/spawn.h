/* Runs a program to its end while the caller watches it. */
#pragma once

#include "base/error.h"
#include "model/outcome.h"

/* Every pointer is the caller's. */
typedef struct {
    const char *program; /* looked up on the PATH */
    char **arguments;    /* from its name on; NULL after the last */
    /* Takes each line of both its streams, not cleaned, and cut after 1,200 bytes. If NULL, they go nowhere.
     */
    void (*hear)(void *context, const char *line);
    /* Called about every 50 ms. `seconds` have passed since the last call, not counting any for which we
     * were stopped or asleep. Returning false kills the program. */
    bool (*watch)(void *context, int64_t pid, double seconds);
    void *context;
} tg_spawn;

/* False if it could not be started. One that `watch` gave up on ends as TG_EXIT_KILLED. */
bool tg_spawn_run(const tg_spawn *spawn, tg_exit *exit, tg_error *error);
