#include "recover/agreement.h"

#include <stdlib.h>
#include <string.h>

#include "diagnose/blame.h"

/* A silent node is given this many times the usual before a hang is declared without it. If it was saving,
 * the folder may have stalled for it alone, and it gets a save's own hang limit. */
static const double hang_patience = 6, saving_patience = 30;

static bool is_in_round(const tg_peers *company, int node) {
    const tg_node_status *post = &company->peers[node].post;
    return post->life && post->round == company->peers[company->self].post.round;
}

static bool has_gone(const tg_node_status *post) {
    return post->state != TG_NODE_WAITING && post->state != TG_NODE_RUNNING;
}

bool tg_agreement_is_heard(const tg_peers *company, int node) {
    const tg_peer *peer = &company->peers[node];
    return node == company->self ||
           (peer->seen_alive && peer->silence < company->silent_after && !has_gone(&peer->post));
}

bool tg_agreement_has_ended(const tg_peers *company, int node) {
    const tg_node_status *post = &company->peers[node].post;
    return is_in_round(company, node) && (post->ending || post->state == TG_NODE_WAITING);
}

/* A relic may be of a stop that is long past. */
static bool is_stopping(const tg_peers *company, int node) {
    return company->peers[node].post.stopping && is_in_round(company, node) &&
           tg_agreement_is_heard(company, node);
}

tg_reaction tg_agreement_react(const tg_peers *company, int *node) {
    tg_reaction most = TG_REACTION_NONE;
    for (int other = 0; other < company->count; other++) {
        tg_ending ending = company->peers[other].post.ending;
        if (other == company->self || !is_in_round(company, other))
            continue;
        tg_reaction reaction = is_stopping(company, other)   ? TG_REACTION_STOP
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

int tg_agreement_objector(const tg_peers *company) {
    for (int node = 0; node < company->count; node++) {
        const tg_peer *peer = &company->peers[node];
        double patience = peer->post.phase == TG_PHASE_SAVE ? saving_patience : hang_patience;
        bool agrees =
            tg_agreement_has_ended(company, node) || (is_in_round(company, node) && peer->post.overdue);
        if (node != company->self && !agrees && peer->silence < patience * company->silent_after)
            return node;
    }
    return -1;
}

tg_node_standing tg_agreement_standing(const tg_peers *company, int node) {
    return !tg_agreement_is_heard(company, node)   ? TG_STANDING_MISSING
           : tg_agreement_has_ended(company, node) ? TG_STANDING_PRESENT
                                                   : TG_STANDING_AT_WORK;
}

static int by_rank(const void *one, const void *other) {
    return ((const tg_rank *)one)->rank - ((const tg_rank *)other)->rank;
}

static bool compare_ranks(const tg_peers *company, tg_blame *blame) {
    size_t count = 0;
    int world_size = 0;
    for (int node = 0; node < company->count; node++)
        count += (size_t)company->peers[node].post.ranks.count;
    tg_rank *all = malloc((count + 1) * sizeof *all), *end = all;
    if (!all)
        return false;
    for (int node = 0; node < company->count; node++) {
        const tg_ranks *ranks = &company->peers[node].post.ranks;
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
static bool blame_by_ranks(const tg_peers *company, tg_agreement *accord) {
    if (!compare_ranks(company, &accord->blame))
        return false;
    int rank = tg_blame_rank(&accord->blame);
    for (int node = 0; node < company->count && rank != TG_NO_RANK; node++) {
        const tg_node_status *post = &company->peers[node].post;
        if (tg_ranks_find(&post->ranks, rank) && post->ending > TG_ENDING_FINISHED)
            accord->blamed = accord->decider = node;
    }
    return true;
}

/* A node that was lost has nothing to conclude from, so the first that was not does it. If all were, none is
 * to blame: that is a power cut, or a scheduler's kill. */
static void blame_the_lost(const tg_peers *company, tg_agreement *accord) {
    for (int node = company->count - 1, lost = accord->decider; node >= 0; node--)
        if (company->peers[node].post.ending != TG_ENDING_LOST) {
            accord->decider = node;
            accord->blamed = lost;
        }
}

bool tg_agreement_reach(const tg_peers *company, tg_agreement *accord) {
    *accord = (tg_agreement){.blamed = -1, .finished = true};
    bool all_ended = true, all_present = true;
    for (int node = 0; node < company->count; node++) {
        const tg_node_status *post = &company->peers[node].post,
                             *first = &company->peers[accord->decider].post;
        all_ended &= tg_agreement_has_ended(company, node);
        all_present &= tg_agreement_standing(company, node) == TG_STANDING_PRESENT;
        accord->stopping |= is_stopping(company, node);
        accord->finished &= is_in_round(company, node) && post->ending == TG_ENDING_FINISHED;
        if (post->ending > first->ending || (post->ending == first->ending && post->failed < first->failed))
            accord->decider = node;
    }
    if (!all_ended)
        return true;
    accord->ending = company->peers[accord->decider].post.ending;
    if (accord->ending == TG_ENDING_LOST)
        blame_the_lost(company, accord);
    else if (accord->ending >= TG_ENDING_OWN)
        accord->blamed = accord->decider;
    else if (accord->ending > TG_ENDING_FINISHED && !blame_by_ranks(company, accord))
        return false;
    /* Only another attempt needs them all. */
    bool ends = accord->finished || accord->stopping || accord->ending == TG_ENDING_STUCK;
    accord->ready = all_present || (ends && tg_agreement_is_heard(company, accord->decider));
    return true;
}

void tg_agreement_adopt(tg_node_status *post, bool starts_attempt) {
    post->round++;
    post->state = starts_attempt ? TG_NODE_RUNNING : TG_NODE_WAITING;
    post->ending = TG_ENDING_NONE;
    post->failed = 0;
    post->stopping = post->stop_requested = post->overdue = false;
    post->effects = 0;
    post->resume = TG_RESUME_UNCONFIRMED;
    memset(&post->ranks, 0, sizeof post->ranks);
    if (!starts_attempt)
        return;
    post->step = TG_NO_STEP;
    post->phase = TG_PHASE_START;
    memcpy(post->job_host, post->host, sizeof post->host);
}

void tg_agreement_rejoin(tg_node_status *post, int round, bool started_attempt) {
    if (post->round != round) {
        tg_agreement_adopt(post, started_attempt);
        post->round = round;
    }
    if (started_attempt && !post->ending)
        post->ending = TG_ENDING_LOST;
    post->state = TG_NODE_WAITING;
    post->stopping = post->stop_requested = post->overdue = false;
}
