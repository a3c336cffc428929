/* Neighbours that are alike share a row, [first, last, step, phase, state], since a week has ten thousand
 * progress records. In full, each rank has a row of its own, which ends with an object. */
#include "journal/ranks.h"

#include "base/fields.h"
#include "base/json.h"
#include "model/outcome.h"

enum { FIRST, LAST, AT_STEP, PHASE, STATE, DETAILS };

static const tg_field detail_fields[] = {
    FIELD(tg_rank, "failed", REAL, failed),
    FIELD(tg_rank, "stack", HEX, stack),
    FIELD(tg_rank, "words", LINE, words),
    FIELD(tg_rank, "recorded", FLAG, recorded),
    FIELD(tg_rank, "collective", INT64, collective.number),
    FIELD(tg_rank, "operation", LINE, collective.operation),
    FIELD(tg_rank, "group", LINE, collective.group),
    FIELD(tg_rank, "sizes", LINE, collective.sizes),
    {0},
};

static const tg_field straggler_fields[] = {
    FIELD(tg_straggler, "rank", INT32, rank),
    FIELD(tg_straggler, "seconds", REAL, seconds),
    FIELD(tg_straggler, "share", REAL, share),
    {0},
};

static bool continues(const tg_rank *rank, const tg_rank *next) {
    return next->rank - 1 == rank->rank && next->step == rank->step && next->phase == rank->phase &&
           next->state == rank->state;
}

void tg_journal_write_ranks(json_t *record, const tg_ranks *ranks, bool in_full) {
    if (!ranks->count)
        return;
    json_t *rows = json_array();
    for (const tg_rank *rank = ranks->all, *end = rank + ranks->count; rank < end; rank++) {
        int first = rank->rank;
        while (!in_full && rank + 1 < end && continues(rank, rank + 1))
            rank++;
        json_array_append_new(
            rows, json_pack("[iiIss o*]", first, rank->rank, (json_int_t)rank->step,
                            tg_phase_name(rank->phase), tg_rank_state_name((int)rank->state),
                            in_full ? tg_fields_write(json_object(), detail_fields, rank) : NULL));
    }
    json_object_set_new(record, "world_size", json_integer(ranks->world_size));
    json_object_set_new(record, "ranks", rows);
    if (ranks->straggler.share > 0)
        json_object_set_new(record, "straggler",
                            tg_fields_write(json_object(), straggler_fields, &ranks->straggler));
}

static void read_row(const json_t *row, tg_rank *rank) {
    rank->step = json_integer_value(json_array_get(row, AT_STEP));
    int phase = tg_text_find_name(tg_json_string(json_array_get(row, PHASE)), tg_phase_name);
    int state = tg_text_find_name(tg_json_string(json_array_get(row, STATE)), tg_rank_state_name);
    rank->phase = phase < 0 ? TG_PHASE_START : phase;
    rank->state = state < 0 ? TG_RANK_WORKING : (tg_rank_state)state;
    tg_fields_read(json_array_get(row, DETAILS), detail_fields, rank);
}

void tg_journal_read_ranks(const json_t *record, tg_ranks *ranks) {
    const json_t *rows = json_object_get(record, "ranks"), *straggler = json_object_get(record, "straggler");
    if (!rows)
        return;
    ranks->count = 0;
    ranks->world_size = (int32_t)json_integer_value(json_object_get(record, "world_size"));
    ranks->straggler = (tg_straggler){0};
    tg_fields_read(straggler, straggler_fields, &ranks->straggler);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        tg_rank read = {0}, *rank;
        read_row(row, &read);
        json_int_t number = json_integer_value(json_array_get(row, FIRST));
        json_int_t last = json_integer_value(json_array_get(row, LAST));
        for (; number >= 0 && number <= last && last < INT32_MAX && (rank = tg_ranks_add(ranks, (int)number));
             number++) {
            *rank = read;
            rank->rank = (int32_t)number;
        }
    }
}
