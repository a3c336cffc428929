#include "diagnose/blame.h"

#include <string.h>

#include "rules/matcher.h"

#define STATE(name) (1u << TG_RANK_##name)
enum { AWAITING = STATE(WAITING) | STATE(TIMED_OUT) | STATE(LOST_PEER) };

typedef struct {
    const tg_rank *ranks, *end;
    tg_blame *blame;
    tg_text words;
} comparison;

static bool is_in(const tg_rank *rank, unsigned states) {
    return states >> rank->state & 1;
}

static tg_rank_list list_in(const comparison *self, unsigned states) {
    tg_rank_list list = {0};
    for (const tg_rank *rank = self->ranks; rank < self->end; rank++)
        if (is_in(rank, states))
            tg_rank_list_add(&list, rank->rank);
    return list;
}

/* The one that failed first, or else the lowest. */
static const tg_rank *first_in(const comparison *self, unsigned states) {
    const tg_rank *first = NULL;
    for (const tg_rank *rank = self->ranks; rank < self->end; rank++)
        if (is_in(rank, states) && (!first || rank->failed < first->failed))
            first = rank;
    return first;
}

static bool accuse(comparison *self, tg_blame_kind kind, const tg_rank *rank) {
    self->blame->kind = kind;
    self->blame->rank = rank ? rank->rank : TG_NO_RANK;
    self->blame->time = rank ? rank->failed : 0;
    return true;
}

static bool find_own_failure(comparison *self) {
    const tg_rank *first = first_in(self, STATE(FAILED));
    tg_rank_list failed = list_in(self, STATE(FAILED)), echoes = list_in(self, AWAITING);
    if (failed.count > 1)
        tg_text_add(&self->words, "%s failed, rank %d first", tg_rank_list_text(&failed), first->rank);
    else if (first && echoes.count)
        tg_text_add(&self->words, "rank %d failed first, which left %s without it", first->rank,
                    tg_rank_list_text(&echoes));
    return first && accuse(self, TG_BLAME_OWN, first);
}

static bool is_same_turn(const tg_collective *one, const tg_collective *other) {
    return one->operation[0] && other->operation[0] && one->number && one->number == other->number &&
           strcmp(one->group, other->group) == 0;
}

static bool is_same_call(const tg_collective *one, const tg_collective *other) {
    return is_same_turn(one, other) && strcmp(one->operation, other->operation) == 0 &&
           strcmp(one->sizes, other->sizes) == 0;
}

static tg_rank_list list_callers(const comparison *self, const tg_collective *collective) {
    tg_rank_list list = {0};
    for (const tg_rank *rank = self->ranks; rank < self->end; rank++)
        if (&rank->collective == collective || is_same_call(&rank->collective, collective))
            tg_rank_list_add(&list, rank->rank);
    return list;
}

static void add_call(comparison *self, tg_rank_list *callers, const tg_collective *collective) {
    tg_text_add(&self->words, "%s entered ", tg_rank_list_text(callers));
    tg_collective_describe(&self->words, collective);
    if (collective->sizes[0])
        tg_text_add(&self->words, " on %s", collective->sizes);
}

static bool find_mismatch(comparison *self) {
    for (const tg_rank *one = self->ranks; one < self->end; one++)
        for (const tg_rank *other = one + 1; other < self->end; other++) {
            if (!is_same_turn(&one->collective, &other->collective) ||
                is_same_call(&one->collective, &other->collective))
                continue;
            tg_rank_list these = list_callers(self, &one->collective);
            tg_rank_list those = list_callers(self, &other->collective);
            add_call(self, &these, &one->collective);
            tg_text_add(&self->words, ", but ");
            add_call(self, &those, &other->collective);
            return accuse(self, TG_BLAME_MISMATCH,
                          these.count == those.count  ? NULL
                          : these.count < those.count ? one
                                                      : other);
        }
    return false;
}

/* NULL unless the flight recorders show all waiting ranks in one. */
static const tg_collective *common_collective(const comparison *self) {
    const tg_collective *common = NULL;
    for (const tg_rank *rank = self->ranks; rank < self->end; rank++) {
        if (!rank->collective.operation[0])
            continue;
        if (common && !is_same_call(common, &rank->collective))
            return NULL;
        common = &rank->collective;
    }
    return common;
}

static void add_wait(comparison *self) {
    tg_rank_list waiting = list_in(self, AWAITING);
    const tg_collective *collective = common_collective(self);
    tg_text_add(&self->words, "%s %s in ", tg_rank_list_text(&waiting),
                first_in(self, STATE(TIMED_OUT)) ? "timed out" : "waited");
    if (collective)
        tg_collective_describe(&self->words, collective);
    else
        tg_text_add(&self->words, "a collective");
}

/* Of several, one that is behind all the others may be what those wait for in some other way. */
static const tg_rank *find_hindmost(const comparison *self) {
    const tg_rank *hindmost = NULL;
    bool alone = false;
    for (const tg_rank *rank = self->ranks; rank < self->end; rank++) {
        if (rank->state != TG_RANK_WORKING || (hindmost && rank->step > hindmost->step))
            continue;
        alone = !hindmost || rank->step < hindmost->step;
        hindmost = rank;
    }
    return alone ? hindmost : NULL;
}

static bool find_absent(comparison *self) {
    tg_rank_list absent = list_in(self, STATE(WORKING));
    if (!absent.count || !first_in(self, STATE(WAITING) | STATE(TIMED_OUT)))
        return false;
    const tg_rank *rank = find_hindmost(self);
    const tg_collective *collective = common_collective(self);
    add_wait(self);
    /* We do not know who belongs to a smaller group. */
    tg_text_add(&self->words,
                collective && collective->group[0] ? ", and %s in none" : ", which %s had not entered",
                tg_rank_list_text(&absent));
    if (rank && rank->words[0])
        tg_text_add(&self->words, "; rank %d was %s", rank->rank, rank->words);
    return accuse(self, TG_BLAME_STUCK, rank);
}

static bool find_leaver(comparison *self) {
    tg_rank_list gone = list_in(self, STATE(FINISHED));
    if (!gone.count || !first_in(self, AWAITING))
        return false;
    tg_text_add(&self->words, "%s had reached the end of the script, while ", tg_rank_list_text(&gone));
    add_wait(self);
    return accuse(self, TG_BLAME_LEFT, gone.count == 1 ? first_in(self, STATE(FINISHED)) : NULL);
}

static bool find_echo(comparison *self) {
    const tg_rank *first = first_in(self, STATE(TIMED_OUT) | STATE(LOST_PEER));
    return first && accuse(self, TG_BLAME_ECHO, first);
}

static bool find_last_at_work(comparison *self) {
    const tg_rank *last = first_in(self, STATE(WORKING));
    if (!last || !last->stack || list_in(self, STATE(WORKING)).count > 1 || !first_in(self, STATE(FINISHED)))
        return false;
    tg_text_add(&self->words, "the other ranks had finished, but rank %d was %s", last->rank, last->words);
    return accuse(self, TG_BLAME_STUCK, last);
}

/* One rank in one place, and all the others, at least two, in another. */
static bool find_odd_stack(comparison *self) {
    if (self->end - self->ranks < 3)
        return false;
    const tg_rank *odd = NULL, *ranks = self->ranks;
    uint64_t usual = ranks[0].stack == ranks[1].stack ? ranks[0].stack : ranks[2].stack;
    tg_rank_list others = {0};
    for (const tg_rank *rank = ranks; rank < self->end; rank++) {
        if (!rank->stack || (odd && rank->stack != usual))
            return false;
        if (rank->stack == usual)
            tg_rank_list_add(&others, rank->rank);
        else
            odd = rank;
    }
    if (odd)
        tg_text_add(&self->words, "%s were in one place, but rank %d was %s", tg_rank_list_text(&others),
                    odd->rank, odd->words);
    return odd && accuse(self, TG_BLAME_STUCK, odd);
}

void tg_blame_compare(const tg_rank *ranks, int count, int world_size, tg_blame *blame) {
    *blame = (tg_blame){.rank = TG_NO_RANK};
    comparison self = {.ranks = ranks, .end = ranks + count, .blame = blame, .words = TG_TEXT(blame->words)};
    bool complete = count >= world_size;
    /* Where a connection broke, a rank that has gone explains it better than one that is still there. */
    bool lost = first_in(&self, STATE(LOST_PEER)) && !first_in(&self, STATE(TIMED_OUT));
    if (find_own_failure(&self) || find_mismatch(&self) || (!lost && find_absent(&self)) ||
        find_leaver(&self) || find_echo(&self) || find_last_at_work(&self))
        return;
    bool waiting = first_in(&self, AWAITING);
    /* Rank 0 often takes another way to the collective that all are in. */
    bool together = waiting && (!complete || common_collective(&self));
    if (world_size < 2 || !count || !ranks[0].stack || (!together && find_odd_stack(&self)))
        return;
    tg_text_add(&self.words, "no rank%s stands out: ", complete ? "" : " on this machine");
    if (waiting)
        add_wait(&self);
    else
        tg_text_add(&self.words, "none was waiting in a collective");
}

tg_rank_state tg_blame_read_exception(const char *title) {
    /* PyTorch raises these. A ConnectionResetError from a data set's server is the rank's own. */
    bool is_pytorchs = strncmp(title, "RuntimeError", 12) == 0 || strncmp(title, "Dist", 4) == 0;
    return is_pytorchs ? tg_blame_read_error(title) : TG_RANK_FAILED;
}

tg_rank_state tg_blame_read_error(const char *line) {
    const tg_rulebook *book = tg_rules();
    tg_matcher *matcher = book ? tg_matcher_new(book, TG_MATCH_ALL_RULES) : NULL;
    tg_match matches[TG_MATCHES_MAX];
    bool timed_out = false, lost_peer = false, own = false;
    for (int i = matcher ? tg_matcher_scan(matcher, line, strlen(line), matches) : 0; i-- > 0;) {
        const tg_rule *rule = &book->rules[matches[i].rule];
        if (tg_rule_has_tag(rule, "awaited-peer"))
            timed_out = true;
        else if (tg_rule_has_tag(rule, "lost-peer"))
            lost_peer = true;
        else
            own |= tg_rule_is_failure(rule) && rule->role > TG_ROLE_EXCEPTION && !rule->needs[0];
    }
    tg_matcher_free(matcher);
    return own         ? TG_RANK_FAILED
           : timed_out ? TG_RANK_TIMED_OUT
           : lost_peer ? TG_RANK_LOST_PEER
                       : TG_RANK_FAILED;
}
