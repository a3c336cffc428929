#include "model/verdict_json.h"

#include <string.h>

#include "base/fields.h"

static const tg_field evidence_fields[] = {
    FIELD(tg_verdict_evidence, "line", ORDINAL, line),
    FIELD(tg_verdict_evidence, "text", LINE, text),
    FIELD(tg_verdict_evidence, "meaning", LINE, meaning),
    {0},
};

static const tg_field alternative_fields[] = {
    CHOOSE(tg_verdict_alternative, "cause", cause, tg_cause_name),
    FIELD(tg_verdict_alternative, "experiment", LINE, experiment),
    {0},
};

static const tg_field step_field[] = {{"", TG_FIELD_LINE, .size = sizeof((tg_verdict *)0)->next_steps[0]},
                                      {0}};

static const tg_field fields[] = {
    CHOOSE(tg_verdict, "cause", cause, tg_cause_name),
    CHOOSE(tg_verdict, "confidence", confidence, tg_confidence_name),
    FIELD(tg_verdict, "rank", INT32, rank),
    REPEAT(tg_verdict, "evidence", evidence, evidence_count, evidence_fields),
    REPEAT(tg_verdict, "alternatives", alternatives, alternative_count, alternative_fields),
    REPEAT(tg_verdict, "next_steps", next_steps, next_step_count, step_field),
    FIELD(tg_verdict, "urgent_step", TEXT, urgent_step),
    {0},
};

json_t *tg_verdict_to_json(const tg_verdict *verdict) {
    json_t *json = tg_fields_write(json_object(), fields, verdict);
    if (!verdict->has_rank)
        json_object_del(json, "rank");
    return json;
}

bool tg_verdict_from_json(const json_t *json, tg_verdict *verdict) {
    memset(verdict, 0, sizeof *verdict);
    verdict->has_rank = json_is_integer(json_object_get(json, "rank"));
    return json_is_string(json_object_get(json, "cause")) &&
           json_is_string(json_object_get(json, "confidence")) && tg_fields_read(json, fields, verdict);
}
