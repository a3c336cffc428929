#include "job/standby.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "channel/standby.h"
#include "job/identity.h"

static tg_standby_block *block;
static tg_standby_place *place;
static tg_start start;
static bool is_described, is_direct;
static int leading_count; /* of the arguments, up to the script's name */
static char script[sizeof place->script];

/* We and torchrun give these a new value at each start. A standby that has not read them can take that. */
static const char *const renewed[] = {"TRAINGUARD_CHANNEL=", "TRAINGUARD_ATTEMPT=", "MASTER_PORT=",
                                      "TORCHELASTIC_RUN_ID=", "TORCHELASTIC_ERROR_FILE="};

#define EACH_PLACE(each)                                                                                     \
    for (tg_standby_place * (each) = block->places; (each) < block->places + TG_STANDBY_PLACES; (each)++)

static const char *argument_of(const tg_start *of, int index) {
    return tg_standby_word(of->arguments, of->arguments_size, index);
}

int tg_job_standby_open(const char *name, int own_count) {
    static tg_shared_memory memory;
    if (!tg_shared_memory_open(&memory, name, sizeof *block, NULL))
        return 0;
    block = memory.data;
    is_described = tg_start_describe(&start);
    while (is_described && argument_of(&start, leading_count + own_count))
        leading_count++;
    return 1;
}

int tg_job_standby_has_stepped(void) {
    const tg_progress *progress = tg_job_progress();
    return progress && progress->steps > 0;
}

/* Returns the length of a variable's name and its '=' if it is renewed, or else 0. */
static size_t renewed_length(const char *variable) {
    for (size_t at = 0; at < TG_COUNT(renewed); at++)
        if (tg_text_starts_with(variable, renewed[at]))
            return strlen(renewed[at]);
    return 0;
}

/* The variables may come in any order. --resume-with changes the script's arguments, so with that option they
 * are compared only later, as part of the process's name. */
static uint64_t digest(const tg_start *of) {
    const char *own = getenv("TRAINGUARD_ADDED_WORDS") ? argument_of(of, leading_count) : NULL;
    uint64_t sum = tg_text_hash(of->inheritance, of->arguments,
                                own ? (size_t)(own - of->arguments) : of->arguments_size);
    for (const char *each = of->variables; each < of->variables + of->variables_size;
         each += strlen(each) + 1)
        sum += tg_text_hash(TG_HASH_START, each, renewed_length(each) ? renewed_length(each) : strlen(each));
    return sum;
}

static bool started_as(const tg_standby_place *other) {
    return is_described && digest(&start) == digest(&other->start);
}

static bool advance(tg_standby_place *of, int32_t from, int32_t to) {
    return atomic_compare_exchange_strong(&of->handover, &from, to);
}

/* Without an order, the standbys are those of the attempt after this one. */
void tg_job_standby_hand_over(void) {
    EACH_PLACE(each) {
        if (block->order_size && each->handover == TG_HANDOVER_WAITING && started_as(each) &&
            advance(each, TG_HANDOVER_WAITING, TG_HANDOVER_OFFERED)) {
            each->start = start;
            each->proxy = tg_process_id();
            tg_handover_offer(&each->address);
            each->proxy = 0;
            return;
        }
    }
}

static void claim(tg_standby_place *wanted, int64_t owner) {
    if (!atomic_compare_exchange_strong(&wanted->owner, &owner, tg_process_id()))
        return;
    place = wanted;
    place->recipe_size = 0;
    place->proxy = 0;
    if (place != block->places)
        place->first_unsafe = 0; /* it may have been another program's */
    TG_FORMAT(place->script, "%s", script);
    TG_FORMAT(place->name, "%s", tg_job_process_name());
    if ((place->is_described = is_described))
        place->start = start;
}

void tg_job_standby_begin_recipe(const char *name) {
    TG_FORMAT(script, "%s", name);
    claim(block->places, 0);
}

int tg_job_standby_record(const char *line) {
    for (tg_standby_place *each = block->places + 1;
         is_described && !place && each < block->places + TG_STANDBY_PLACES; each++) {
        int64_t owner = each->owner;
        if (!each->handover && !(owner && tg_process_identify(owner, &(tg_process){0})))
            claim(each, owner);
    }
    size_t used = place ? place->recipe_size : 0, length = strlen(line);
    if (!place || used + length >= sizeof place->recipe)
        return 0;
    memcpy(place->recipe + used, line, length + 1);
    place->recipe_size = (uint32_t)(used + length);
    return 1;
}

int64_t tg_job_standby_behind(int64_t pid) {
    for (int at = 0; block && at < TG_STANDBY_PLACES; at++)
        if (block->places[at].proxy == pid)
            return block->places[at].address.pid;
    return pid;
}

int tg_job_standby_take_place(void) {
    EACH_PLACE(each)
    if (each->relay.pid == tg_process_id())
        place = each;
    if ((is_direct = !place)) {
        place = block->places;
        return 0;
    }
    if (!is_described || !tg_handover_prepare())
        _Exit(1);
    tg_job_inherit_name(place->name);
    return 1;
}

void tg_job_standby_split(int64_t child) {
    if (child)
        tg_handover_relay(child);
    if (!tg_handover_listen(&place->address))
        _Exit(1);
}

const char *tg_job_standby_recipe(void) {
    char *line = place->recipe, *end = line + place->recipe_size;
    for (int number = 1; line < end && number != place->first_unsafe; number++)
        line += strcspn(line, "\n") + 1;
    static char *safe_part;
    free(safe_part);
    size_t size = (size_t)(line - place->recipe);
    return (safe_part = calloc(1, size + 1)) ? memcpy(safe_part, place->recipe, size) : "";
}

void tg_job_standby_refuse(int line, int went_cold) {
    if (line) {
        place->first_unsafe = line;
    } else {
        place->recipe_size = 0;
        place->owner = 0;
    }
    block->went_cold |= went_cold;
}

int tg_job_standby_await(int preloaded) {
    if (!is_direct && !preloaded)
        place->first_unsafe = 1;
    if (!is_direct && !(preloaded && advance(place, TG_HANDOVER_IMPORTING, TG_HANDOVER_WAITING)))
        _Exit(1);
    place->preloaded = preloaded;
    if (!is_direct && !tg_handover_await())
        _Exit(1);
    return !is_direct || tg_standby_await_order(block);
}

const char *tg_job_standby_argument(int index) {
    return is_direct ? tg_standby_word(block->order, block->order_size, 1 + index)
                     : argument_of(&place->start, leading_count + index);
}

const char *tg_job_standby_variable(int index) {
    static char channel[128];
    if (is_direct)
        return !index && TG_FORMAT(channel, TG_CHANNEL_VARIABLE "=%s", block->order) ? channel : NULL;
    const char *variable;
    for (int at = 0; (variable = tg_standby_word(place->start.variables, place->start.variables_size, at));
         at++)
        if (renewed_length(variable) && !index--)
            break;
    return variable;
}

void tg_job_standby_accept(void) {
    place->owner = tg_process_id();
    if (!is_direct &&
        !(advance(place, TG_HANDOVER_OFFERED, TG_HANDOVER_NONE) && tg_handover_accept(place->start.name))) {
        block->went_cold = 1;
        _Exit(1);
    }
}
