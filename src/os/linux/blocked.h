/* The system call in which a thread is blocked, and what that waits for. For the files of this folder alone.
 * Nothing here disturbs the thread. */
#pragma once

#include "os/inspect.h"

typedef struct {
    int64_t pid;
    int64_t number; /* -1 when it is blocked outside any call, as in a page fault */
    uint64_t argument[6];
    uint64_t stack, instruction;
    /* If set, tg_blocked_classify calls it for each descriptor that the call waits on. */
    void (*visit)(void *context, int descriptor, bool reading, tg_wait wait);
    void *context;
} tg_blocked_call;

/* False when the thread is running, or when we may not look. */
bool tg_blocked_read(int64_t pid, int64_t thread, tg_blocked_call *call);
/* Sets `*seconds` to the call's time limit, or 0. A call that was restarted gets its own number back. */
tg_wait tg_blocked_classify(tg_blocked_call *call, double *seconds);
/* Whether the program would notice a pause: a write that is partly done returns early, for example. */
bool tg_blocked_is_fragile(const tg_blocked_call *call);
