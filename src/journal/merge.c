#include "journal/merge.h"

#include <stdlib.h>

#include "base/text.h"
#include "journal/node_lease.h"
#include "journal/node_status.h"

void tg_merge_node_status(tg_attempt *attempt, const tg_node_status *status) {
    for (const tg_rank *theirs = status->ranks.all; theirs < status->ranks.all + status->ranks.count;
         theirs++) {
        tg_rank *rank = tg_ranks_add(&attempt->ranks, theirs->rank);
        if (rank)
            *rank = *theirs;
    }
    if (status->ranks.world_size > attempt->ranks.world_size)
        attempt->ranks.world_size = status->ranks.world_size;
    if (status->ranks.straggler.share > attempt->ranks.straggler.share)
        attempt->ranks.straggler = status->ranks.straggler;
    /* Only the node with rank 0 compares steps, but any node may have a doubt. */
    static const int weights[] = {[TG_RESUME_CONFIRMED] = 1,
                                  [TG_RESUME_EXACT] = 2,
                                  [TG_RESUME_APPROXIMATE] = 3,
                                  [TG_RESUME_FAILED] = 4};
    if (weights[status->resume] > weights[attempt->resume]) {
        attempt->resume = status->resume;
        attempt->resume_detail[0] = '\0';
    }
}

static tg_node describe(const char *folder, int number, const tg_node_status *status) {
    tg_node node = {.number = number,
                    .state = status->state,
                    .attempt = status->attempt,
                    .step = status->step,
                    .phase = status->phase,
                    .heard = status->time};
    TG_COPY_CLEAN(node.host, status->host);
    if ((node.state == TG_NODE_WAITING || node.state == TG_NODE_RUNNING) &&
        !tg_node_lease_is_held(folder, number, status))
        node.state = TG_NODE_DOWN;
    return node;
}

/* Within a round, a node that went down stopped writing sooner than the rest. */
static int64_t advance(const tg_node *node, const tg_node_status *status) {
    return node->state == TG_NODE_ABSENT ? -1 : 2 * (int64_t)status->round + (node->state != TG_NODE_DOWN);
}

/* Keeps the history that it has if that node has not journaled yet. */
static bool replay_node(const char *folder, int node, tg_history *history, tg_error *error) {
    char path[TG_PATH_MAX];
    tg_history *other = calloc(1, sizeof *other);
    if (!other)
        return tg_fail_no_memory(error);
    if (tg_run_folder_node_file(path, folder, TG_NODE_JOURNAL, node, NULL) &&
        tg_journal_replay(path, other, NULL) && other->settings.node_count == history->settings.node_count) {
        tg_history_free(history);
        *history = *other;
    } else {
        tg_history_free(other);
    }
    free(other);
    return true;
}

bool tg_merge_nodes(const char *folder, tg_history *history, bool *supervised, tg_error *error) {
    int count = history->settings.node_count, furthest = 0;
    if (count < 0 || count > TG_NODES_MAX)
        return tg_fail(error, TG_ERROR_OTHER, "%s is damaged: its journal speaks of %d nodes", folder, count);
    tg_node *nodes = calloc((size_t)count, sizeof *nodes);
    tg_node_status *statuses = calloc((size_t)count, sizeof *statuses);
    bool ok = nodes && statuses;
    if (!ok)
        tg_fail_no_memory(error);
    *supervised = false;
    /* The statuses first: a supervisor that leaves in between has by then journaled its end. */
    for (int node = 0; ok && node < count; node++) {
        statuses[node].step = TG_NO_STEP;
        tg_node_status_read(folder, node, &statuses[node], NULL);
        nodes[node] = describe(folder, node, &statuses[node]);
        *supervised |= nodes[node].state == TG_NODE_WAITING || nodes[node].state == TG_NODE_RUNNING;
        if (advance(&nodes[node], &statuses[node]) > advance(&nodes[furthest], &statuses[furthest]))
            furthest = node;
    }
    ok = ok && replay_node(folder, furthest, history, error);
    tg_attempt *last = tg_history_last(history);
    for (int node = 0; ok && last && !last->host[0] && node < count; node++) {
        if (statuses[node].attempt != last->number)
            continue;
        tg_merge_node_status(last, &statuses[node]);
        if (statuses[node].step > last->outcome.last_step)
            last->outcome.last_step = statuses[node].step;
    }
    history->nodes = nodes;
    free(statuses);
    return ok;
}
