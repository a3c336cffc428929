/* Who is at the other end of a thread's wait, as far as the system tells. */
#pragma once

#include "base/array.h"
#include "os/inspect.h"

typedef enum {
    /* Outside the job. Each is alive, or the system would have ended the wait. */
    TG_END_LOCK_HOLDER,
    TG_END_PIPE,   /* or a local socket */
    TG_END_SERVER, /* over the network */
    TG_END_CLIENT, /* that has yet to connect */
    TG_END_DISK,
    TG_END_EVENT, /* a signal, a timer, a device, a change in a file */
    /* Inside the job. */
    TG_END_THREAD,  /* `number` is the thread */
    TG_END_PROCESS, /* `number` is the descriptor by which it holds its end, or -1 */
    TG_END_CHILD,   /* `pid` is 0 for any child */
    TG_END_MEMORY,  /* whichever thread of the same process changes a word of memory */
    /* Out of sight. */
    TG_END_GPU,
    TG_END_UNKNOWN,
} tg_end_kind;

typedef struct {
    tg_end_kind kind;
    int64_t pid, number;
} tg_end;

typedef struct {
    int64_t pid;
    int number;
    uint64_t file; /* a hash of what it is open on */
} tg_descriptor;

/* For one look at a job. Set the first two members, and free `descriptors.items` and `connections` after. */
typedef struct {
    const int64_t *pids;
    int count;
    TG_ARRAY(tg_descriptor) descriptors; /* these two are read when first needed */
    char *connections;
} tg_wait_ends;

typedef void tg_end_visitor(void *context, tg_end end);

/* Visits everyone who could end the wait that `activity` describes. A time limit is not among them. */
void tg_wait_ends_visit(tg_wait_ends *job, int64_t pid, int64_t thread, const tg_thread_activity *activity,
                        tg_end_visitor *visit, void *context);
