/* Takes the stacks of a silent attempt's processes, ranks first, on a task. */
#include <stdlib.h>

#include "base/text.h"
#include "supervise/ranks.h"
#include "watch/collectives.h"

static int by_rank(const void *one, const void *other) {
    return ((const tg_rank_sight *)one)->rank - ((const tg_rank_sight *)other)->rank;
}

/* `rank` is NULL for a process that is none. */
static void add_to_order(tg_live_attempt *attempt, int64_t pid, const tg_rank_sight *rank) {
    tg_stacks_order *order = &attempt->monitor.stacks.order;
    for (int i = 0; i < order->count; i++)
        if (order->processes[i].pid == pid)
            return;
    if (order->count == TG_STACKS_PROCESSES)
        return;
    tg_progress progress;
    if (!tg_channel_find_slot(&attempt->channel, pid, &progress))
        progress = (tg_progress){0};
    TG_FORMAT(order->labels[order->count], "%s",
              rank                                     ? "rank"
              : tg_progress_is_trainer(&progress)      ? "trainer"
              : progress.role == TG_ROLE_LOADER_WORKER ? "loader worker"
                                                       : "process");
    order->processes[order->count] = (tg_stacks_process){.pid = pid,
                                                         .label = order->labels[order->count],
                                                         .python = progress.python,
                                                         .is_rank = rank != NULL,
                                                         .rank = rank ? rank->rank : 0};
    order->count++;
}

static void take_stacks(void *context) {
    tg_live_attempt *attempt = context;
    tg_stacks_order *order = &attempt->monitor.stacks.order;
    tg_rank_sight *ranks = attempt->monitor.stacks.sights;
    int64_t pids[TG_STACKS_PROCESSES];
    int count = tg_tree_list(attempt->tree, pids, TG_STACKS_PROCESSES),
        rank_count = attempt->monitor.stacks.sight_count;
    tg_collectives_look(&attempt->channel, ranks, rank_count);
    qsort(ranks, (size_t)rank_count, sizeof *ranks, by_rank);
    order->count = 0;
    order->secrets = *tg_secret_values_known();
    for (int i = 0; i < rank_count; i++)
        add_to_order(attempt, ranks[i].pid, &ranks[i]);
    for (int i = 0; i < count; i++)
        add_to_order(attempt, pids[i], NULL);
    tg_stacks_capture(order->processes, (size_t)order->count, order->capture, NULL);
    tg_helper_call(&tg_stacks_helper, order, &attempt->monitor.stacks.summary, TG_STACKS_DEADLINE,
                   &attempt->run->mailbox.stops, NULL);
    tg_file_remove(order->capture, NULL);
    attempt->monitor.stacks.dumped =
        attempt->monitor.stacks.before_kill && tg_dump_take_hang(attempt, pids, count);
}

void tg_monitor_start_stacks(tg_live_attempt *attempt, bool before_kill) {
    tg_monitor *monitor = &attempt->monitor;
    const char *folder = attempt->run->folder->own;
    int number = attempt->record->number;
    monitor->stacks.before_kill = before_kill;
    monitor->stacks.silence = monitor->silences;
    monitor->stacks.sight_count = tg_ranks_to_look_at(attempt, monitor->stacks.sights);
    tg_run_folder_attempt_path(monitor->stacks.order.capture, folder, number, "stacks.raw", NULL);
    tg_run_folder_attempt_path(monitor->stacks.order.path, folder, number, "stacks.txt", NULL);
    tg_task_start(&monitor->stacks.task, &attempt->run->mailbox, take_stacks, attempt);
}

void tg_monitor_collect_stacks(tg_live_attempt *attempt, bool wait) {
    tg_monitor *monitor = &attempt->monitor;
    if (!tg_task_collect(&monitor->stacks.task, wait))
        return;
    /* Ranks that time out go on to end their scripts, which counts as progress. */
    bool timed_out = attempt->ranks.timed_out_after > 0,
         is_current = monitor->stacks.silence == monitor->silences;
    if (is_current || timed_out)
        tg_ranks_take_sights(attempt, monitor->stacks.sights, monitor->stacks.sight_count);
    if (is_current && !timed_out && !monitor->stacks.before_kill)
        tg_ranks_tell(attempt);
}
