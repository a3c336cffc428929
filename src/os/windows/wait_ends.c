/* Windows names neither the holder of a lock nor the peer of a pipe, so the kind of wait is all we have. */
#include "os/wait_ends.h"

void tg_wait_ends_visit(tg_wait_ends *job, int64_t pid, int64_t thread, const tg_thread_activity *activity,
                        tg_end_visitor *visit, void *context) {
    (void)job, (void)thread;
    tg_wait wait = activity->wait;
    if (wait == TG_WAIT_PIPE)
        visit(context, (tg_end){TG_END_PROCESS, tg_process_parent(pid), -1});
    if (wait == TG_WAIT_PIPE || wait == TG_WAIT_CHILD)
        visit(context, (tg_end){.kind = TG_END_CHILD});
    if (wait == TG_WAIT_PIPE || wait == TG_WAIT_LOCK || wait == TG_WAIT_TIMED_LOCK)
        visit(context, (tg_end){.kind = TG_END_MEMORY});
    if (wait == TG_WAIT_NETWORK)
        visit(context, (tg_end){.kind = TG_END_SERVER});
    /* A wait for a device may be for the GPU. */
    if (wait == TG_WAIT_DISK || (activity->unsure && wait != TG_WAIT_TIMED_LOCK))
        visit(context, (tg_end){.kind = TG_END_UNKNOWN});
}
