#include "recover/agreement.h"

#include <stdlib.h>
#include <string.h>

#include "diagnose/blame.h"

/* A silent node is given this many times the usual before a hang is declared without it. If it was saving,
 * the folder may have stalled for it alone, and it gets a save's own hang limit. */
static const double hang_patience = 6, saving_patience = 30;

static bool is_in_round(const tg_peers *nodes, int node) {
    const tg_node_status *status = &nodes->peers[node].status;
    return status->life && status->round == nodes->peers[nodes->self].status.round;
}

static bool has_gone(const tg_node_status *status) {
    return status->state != TG_NODE_WAITING && status->state != TG_NODE_RUNNING;
}

bool tg_agreement_is_heard(const tg_peers *nodes, int node) {
    const tg_peer *peer = &nodes->peers[node];
    return node == nodes->self ||
           (peer->seen_alive && peer->silence < nodes->silent_after && !has_gone(&peer->status));
}

bool tg_agreement_has_ended(const tg_peers *nodes, int node) {
    const tg_node_status *status = &nodes->peers[node].status;
    return is_in_round(nodes, node) && (status->ending || status->state == TG_NODE_WAITING);
}

/* A relic may be of a stop that is long past. */
static bool is_stopping(const tg_peers *nodes, int node) {
    return nodes->peers[node].status.stopping && is_in_round(nodes, node) &&
           tg_agreement_is_heard(nodes, node);
}

tg_reaction tg_agreement_react(const tg_peers *nodes, int *node) {
    tg_reaction most = TG_REACTION_NONE;
    for (int other = 0; other < nodes->count; other++) {
        tg_ending ending = nodes->peers[other].status.ending;
        if (other == nodes->self || !is_in_round(nodes, other))
            continue;
        tg_reaction reaction = is_stopping(nodes, other)     ? TG_REACTION_STOP
                               : ending > TG_ENDING_ECHO     ? TG_REACTION_END
                               : ending > TG_ENDING_FINISHED ? TG_REACTION_SUSPECT
                                                             : TG_REACTION_NONE;
        if (reaction > most) {
            most = reaction;
            *node = other;
        }
    }
    return most;
}

int tg_agreement_objector(const tg_peers *nodes) {
    for (int node = 0; node < nodes->count; node++) {
        const tg_peer *peer = &nodes->peers[node];
        double patience = peer->status.phase == TG_PHASE_SAVE ? saving_patience : hang_patience;
        bool agrees =
            tg_agreement_has_ended(nodes, node) || (is_in_round(nodes, node) && peer->status.overdue);
        if (node != nodes->self && !agrees && peer->silence < patience * nodes->silent_after)
            return node;
    }
    return -1;
}

tg_node_standing tg_agreement_standing(const tg_peers *nodes, int node) {
    return !tg_agreement_is_heard(nodes, node)   ? TG_STANDING_MISSING
           : tg_agreement_has_ended(nodes, node) ? TG_STANDING_PRESENT
                                                 : TG_STANDING_AT_WORK;
}

static int by_rank(const void *one, const void *other) {
    return ((const tg_rank *)one)->rank - ((const tg_rank *)other)->rank;
}

static bool compare_ranks(const tg_peers *nodes, tg_blame *blame) {
    size_t count = 0;
    int world_size = 0;
    for (int node = 0; node < nodes->count; node++)
        count += (size_t)nodes->peers[node].status.ranks.count;
    tg_rank *all = malloc((count + 1) * sizeof *all), *end = all;
    if (!all)
        return false;
    for (int node = 0; node < nodes->count; node++) {
        const tg_ranks *ranks = &nodes->peers[node].status.ranks;
        memcpy(end, ranks->all, (size_t)ranks->count * sizeof *all);
        end += ranks->count;
        world_size = ranks->world_size > world_size ? ranks->world_size : world_size;
    }
    qsort(all, count, sizeof *all, by_rank);
    tg_blame_compare(all, (int)count, world_size, blame);
    free(all);
    return true;
}

/* Where no node failed of its own, the ranks may show which kept the others waiting. */
static bool blame_by_ranks(const tg_peers *nodes, tg_agreement *agreement) {
    if (!compare_ranks(nodes, &agreement->blame))
        return false;
    int rank = tg_blame_rank(&agreement->blame);
    for (int node = 0; node < nodes->count && rank != TG_NO_RANK; node++) {
        const tg_node_status *status = &nodes->peers[node].status;
        if (tg_ranks_find(&status->ranks, rank) && status->ending > TG_ENDING_FINISHED)
            agreement->blamed = agreement->decider = node;
    }
    return true;
}

/* A node that was lost has nothing to conclude from, so the first that was not does it. If all were, none is
 * to blame: that is a power cut, or a scheduler's kill. */
static void blame_the_lost(const tg_peers *nodes, tg_agreement *agreement) {
    for (int node = nodes->count - 1, lost = agreement->decider; node >= 0; node--)
        if (nodes->peers[node].status.ending != TG_ENDING_LOST) {
            agreement->decider = node;
            agreement->blamed = lost;
        }
}

bool tg_agreement_reach(const tg_peers *nodes, tg_agreement *agreement) {
    *agreement = (tg_agreement){.blamed = -1, .finished = true};
    bool all_ended = true, all_present = true;
    for (int node = 0; node < nodes->count; node++) {
        const tg_node_status *status = &nodes->peers[node].status,
                             *first = &nodes->peers[agreement->decider].status;
        all_ended &= tg_agreement_has_ended(nodes, node);
        all_present &= tg_agreement_standing(nodes, node) == TG_STANDING_PRESENT;
        agreement->stopping |= is_stopping(nodes, node);
        agreement->finished &= is_in_round(nodes, node) && status->ending == TG_ENDING_FINISHED;
        if (status->ending > first->ending ||
            (status->ending == first->ending && status->failed < first->failed))
            agreement->decider = node;
    }
    if (!all_ended)
        return true;
    agreement->ending = nodes->peers[agreement->decider].status.ending;
    if (agreement->ending == TG_ENDING_LOST)
        blame_the_lost(nodes, agreement);
    else if (agreement->ending >= TG_ENDING_OWN)
        agreement->blamed = agreement->decider;
    else if (agreement->ending > TG_ENDING_FINISHED && !blame_by_ranks(nodes, agreement))
        return false;
    /* Only another attempt needs them all. */
    bool ends = agreement->finished || agreement->stopping || agreement->ending == TG_ENDING_STUCK;
    agreement->ready = all_present || (ends && tg_agreement_is_heard(nodes, agreement->decider));
    return true;
}

void tg_agreement_adopt(tg_node_status *status, bool starts_attempt) {
    status->round++;
    status->state = starts_attempt ? TG_NODE_RUNNING : TG_NODE_WAITING;
    status->ending = TG_ENDING_NONE;
    status->failed = 0;
    status->stopping = status->stop_requested = status->overdue = false;
    status->effects = 0;
    status->resume = TG_RESUME_UNCONFIRMED;
    memset(&status->ranks, 0, sizeof status->ranks);
    if (!starts_attempt)
        return;
    status->step = TG_NO_STEP;
    status->phase = TG_PHASE_START;
    memcpy(status->job_host, status->host, sizeof status->host);
}

void tg_agreement_rejoin(tg_node_status *status, int round, bool started_attempt) {
    if (status->round != round) {
        tg_agreement_adopt(status, started_attempt);
        status->round = round;
    }
    if (started_attempt && !status->ending)
        status->ending = TG_ENDING_LOST;
    status->state = TG_NODE_WAITING;
    status->stopping = status->stop_requested = status->overdue = false;
}
