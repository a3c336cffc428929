/* The one way to run a program of ours or of the user's to its end, with a deadline. Only the job itself is
 * started otherwise (os/tree.h). Any thread may call this. Not for the in-job library. */
#pragma once

#include <stddef.h>

#include "os/ending.h"

/* Every pointer is the caller's, and all but `arguments` may be NULL. */
typedef struct {
    char *const *arguments; /* from the program's name on; NULL after the last */
    const char *program;    /* where that is not `arguments[0]`; either is looked up on the PATH */
    const char *working_folder;
    bool detached; /* it leads a process group, which a Ctrl-C misses and a kill ends as a whole */

    const void *input;
    size_t input_size;
    /* Receives its standard output. It then shares our standard error. */
    void *answer;
    size_t answer_size;
    /* Otherwise this takes each line of both streams, not cleaned, and cut after 1,200 bytes. */
    void (*hear)(void *context, const char *line);
    bool hears_errors_only;

    double seconds;        /* the deadline, which leaves out the time for which we were stopped or asleep */
    double seconds_to_die; /* how long to wait after a kill: a process that is stuck in a driver stays */
    /* Called about every 50 ms, with the `seconds` since the last call. Returning false kills the program. */
    bool (*watch)(void *context, int64_t pid, double seconds);
    void *context;
} tg_process_request;

typedef struct {
    tg_exit exit;
    bool killed;         /* by us, for the deadline or for `watch` */
    double seconds_left; /* not above 0 once the deadline has passed */
    size_t answered;     /* bytes */
} tg_process_result;

/* Blocks until the program has ended. False if it could not be started. */
bool tg_process_run(const tg_process_request *request, tg_process_result *result, tg_error *error);
