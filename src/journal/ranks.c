/* Neighbours that are alike share a row, [first, last, step, phase, state], since a week has ten thousand
 * progress records. In full, each rank has a row of its own, which ends with an object. */
#include "journal/ranks.h"

#include <stdlib.h>
#include <string.h>

#include "model/outcome.h"

enum { FIRST, LAST, STEP, PHASE, STATE, DETAILS };

static json_t *write_details(const tg_rank *rank) {
    tg_figure stack;
    TG_FORMAT(stack.text, "0x%llx", (unsigned long long)rank->stack);
    const tg_collective *collective = &rank->collective;
    return json_pack("{sf ss ss sb sI ss ss ss}", "failed", rank->failed, "stack", stack.text, "words",
                     rank->words, "recorded", rank->recorded, "collective", (json_int_t)collective->number,
                     "operation", collective->operation, "group", collective->group, "sizes",
                     collective->sizes);
}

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
        json_array_append_new(rows, json_pack("[iiIss o*]", first, rank->rank, (json_int_t)rank->step,
                                              tg_phase_name((tg_phase)rank->phase),
                                              tg_rank_state_name((int)rank->state),
                                              in_full ? write_details(rank) : NULL));
    }
    json_object_set_new(record, "world_size", json_integer(ranks->world_size));
    json_object_set_new(record, "ranks", rows);
    const tg_straggler *straggler = &ranks->straggler;
    if (straggler->share > 0)
        json_object_set_new(record, "straggler",
                            json_pack("{si sf sf}", "rank", straggler->rank, "seconds", straggler->seconds,
                                      "share", straggler->share));
}

static const char *text_of(const json_t *value) {
    return json_is_string(value) ? json_string_value(value) : "";
}

static void read_text(const json_t *object, const char *name, tg_text text) {
    const char *raw = text_of(json_object_get(object, name));
    tg_text_add_clean(&text, raw, strcspn(raw, "\n"));
}

static void read_row(const json_t *row, tg_rank *rank) {
    rank->step = json_integer_value(json_array_get(row, STEP));
    for (int phase = 0; phase < TG_PHASE_COUNT; phase++)
        if (strcmp(text_of(json_array_get(row, PHASE)), tg_phase_name((tg_phase)phase)) == 0)
            rank->phase = phase;
    for (int state = 0; tg_rank_state_name(state); state++)
        if (strcmp(text_of(json_array_get(row, STATE)), tg_rank_state_name(state)) == 0)
            rank->state = (tg_rank_state)state;
    const json_t *details = json_array_get(row, DETAILS);
    if (!details)
        return;
    rank->failed = json_number_value(json_object_get(details, "failed"));
    rank->stack = strtoull(text_of(json_object_get(details, "stack")), NULL, 16);
    rank->recorded = json_is_true(json_object_get(details, "recorded"));
    rank->collective.number = json_integer_value(json_object_get(details, "collective"));
    read_text(details, "words", TG_TEXT(rank->words));
    read_text(details, "operation", TG_TEXT(rank->collective.operation));
    read_text(details, "group", TG_TEXT(rank->collective.group));
    read_text(details, "sizes", TG_TEXT(rank->collective.sizes));
}

void tg_journal_read_ranks(const json_t *record, tg_ranks *ranks) {
    const json_t *rows = json_object_get(record, "ranks"), *straggler = json_object_get(record, "straggler");
    if (!rows)
        return;
    ranks->count = 0;
    ranks->world_size = (int32_t)json_integer_value(json_object_get(record, "world_size"));
    ranks->straggler = (tg_straggler){(int32_t)json_integer_value(json_object_get(straggler, "rank")),
                                      json_number_value(json_object_get(straggler, "seconds")),
                                      json_number_value(json_object_get(straggler, "share"))};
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
