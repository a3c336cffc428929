#include "report/ranks.h"

#include <string.h>

#include "base/json.h"

enum { MOST_ROWS = 8 };

static bool are_alike(const tg_rank *one, const tg_rank *other) {
    bool shows_words = one->state == TG_RANK_WORKING || one->state == TG_RANK_FAILED;
    return one->state == other->state && one->step == other->step &&
           (!shows_words || one->phase == other->phase) &&
           one->collective.number == other->collective.number &&
           strcmp(one->collective.operation, other->collective.operation) == 0 &&
           (!shows_words || strcmp(one->words, other->words) == 0);
}

static void add_state(tg_text *text, const tg_rank *rank) {
    if (rank->step != TG_NO_STEP)
        tg_text_add(text, "step %s, ", tg_text_count(rank->step).text);
    switch (rank->state) {
    case TG_RANK_WORKING:
        tg_text_add(text, "%s%s%s", tg_phase_description((tg_phase)rank->phase), rank->words[0] ? ": " : "",
                    rank->words);
        break;
    case TG_RANK_WAITING:
        tg_text_add(text, "waiting in %s", rank->collective.operation[0] ? "" : "a collective");
        if (rank->collective.operation[0])
            tg_collective_describe(text, &rank->collective);
        break;
    case TG_RANK_FINISHED:
        tg_text_add(text, "finished");
        break;
    case TG_RANK_FAILED:
        tg_text_add(text, "failed%s%s", rank->words[0] ? ": " : "", rank->words);
        break;
    case TG_RANK_LOST_PEER:
        tg_text_add(text, "lost a peer");
        break;
    case TG_RANK_TIMED_OUT:
        tg_text_add(text, "timed out in a collective");
        break;
    }
}

void tg_report_ranks(tg_text *text, const tg_attempt *attempt) {
    const tg_ranks *ranks = &attempt->ranks;
    bool shown[TG_RANKS_MAX] = {0};
    int rows = 0, left_out = 0;
    for (int i = 0; ranks->world_size > 1 && i < ranks->count; i++) {
        tg_rank_list list = {0};
        for (int other = i; other < ranks->count; other++)
            if (!shown[other] && (shown[other] = are_alike(&ranks->all[i], &ranks->all[other])))
                tg_rank_list_add(&list, ranks->all[other].rank);
        if (!list.count ||
            (rows >= MOST_ROWS && ranks->all[i].rank != tg_blame_rank(&attempt->outcome.blame))) {
            left_out += list.count;
            continue;
        }
        tg_text_add(text, "  %-8s %s: ", rows++ ? "" : "ranks", strchr(tg_rank_list_text(&list), ' ') + 1);
        add_state(text, &ranks->all[i]);
        tg_text_add(text, "\n");
    }
    if (left_out)
        tg_text_add(text, "           and %d more, which --json lists\n", left_out);
    if (ranks->straggler.share > 0)
        tg_text_add(text, "  slow     rank %d is late by %.0f%% of each step\n", ranks->straggler.rank,
                    100 * ranks->straggler.share);
}

static json_t *rank_json(const tg_rank *rank) {
    const tg_collective *call = &rank->collective;
    json_t *collective =
        call->operation[0] ? json_pack("{ss sI ss?}", "operation", call->operation, "number",
                                       (json_int_t)call->number, "group", call->group[0] ? call->group : NULL)
                           : NULL;
    return json_pack("{si ss so? ss ss? so?}", "rank", rank->rank, "state",
                     tg_rank_state_name((int)rank->state), "last_step", tg_json_from(rank->step, 0), "phase",
                     tg_phase_name(rank->phase), "detail", rank->words[0] ? rank->words : NULL, "collective",
                     collective);
}

void tg_report_ranks_json(json_t *object, const tg_attempt *attempt) {
    const tg_ranks *ranks = &attempt->ranks;
    const tg_straggler *straggler = &ranks->straggler;
    int blamed = tg_blame_rank(&attempt->outcome.blame);
    json_t *list = json_array();
    for (int i = 0; i < ranks->count; i++)
        json_array_append_new(list, rank_json(&ranks->all[i]));
    json_object_set_new(object, "rank", tg_json_from(blamed, 0));
    json_object_set_new(object, "world_size", ranks->count ? json_integer(ranks->world_size) : json_null());
    json_object_set_new(object, "ranks", list);
    json_object_set_new(object, "straggler",
                        straggler->share > 0
                            ? json_pack("{si sf sf}", "rank", straggler->rank, "late_seconds",
                                        straggler->seconds, "share", straggler->share)
                            : json_null());
}
