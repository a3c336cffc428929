#include "model/ranks.h"

#include <string.h>

#include "model/outcome.h"

tg_rank *tg_ranks_find(const tg_ranks *ranks, int rank) {
    for (int i = 0; i < ranks->count; i++)
        if (ranks->all[i].rank == rank)
            return (tg_rank *)&ranks->all[i];
    return NULL;
}

tg_rank *tg_ranks_add(tg_ranks *ranks, int rank) {
    int at = ranks->count;
    while (at > 0 && ranks->all[at - 1].rank > rank)
        at--;
    if (at > 0 && ranks->all[at - 1].rank == rank)
        return &ranks->all[at - 1];
    if (ranks->count == TG_RANKS_MAX)
        return NULL;
    memmove(ranks->all + at + 1, ranks->all + at, (size_t)(ranks->count++ - at) * sizeof *ranks->all);
    ranks->all[at] = (tg_rank){.rank = rank, .step = TG_NO_STEP};
    return &ranks->all[at];
}

static tg_figure last_run(const tg_rank_list *list) {
    tg_figure run;
    TG_FORMAT(run.text, list->last > list->first ? "%d-%d" : "%d", list->first, list->last);
    return run;
}

void tg_rank_list_add(tg_rank_list *list, int rank) {
    if (list->count && rank - 1 != list->last && !strchr(list->runs, '.')) {
        size_t length = strlen(list->runs), room = sizeof list->runs - length;
        tg_text_format(list->runs + length, room, "%s,", room > 32 ? last_run(list).text : "...");
    }
    if (!list->count++ || rank - 1 != list->last)
        list->first = rank;
    list->last = rank;
}

const char *tg_rank_list_text(tg_rank_list *list) {
    TG_FORMAT(list->text, "rank%s %s%s", list->count > 1 ? "s" : "", list->runs, last_run(list).text);
    return list->text;
}

void tg_collective_describe(tg_text *text, const tg_collective *collective) {
    tg_text_add(text, "%s #%lld", collective->operation, (long long)collective->number);
    if (collective->group[0])
        tg_text_add(text, " of group %s", collective->group);
}

const char *tg_rank_state_name(int state) {
    static const char *const names[] = {"working",   "waiting",   "finished", "failed",
                                        "lost-peer", "timed-out", NULL};
    return names[state];
}

const char *tg_blame_kind_name(int kind) {
    static const char *const names[] = {"none", "own", "echo", "stuck", "left", "mismatch", NULL};
    return names[kind];
}
