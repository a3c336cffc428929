#include "model/verdict_json.h"

#include <string.h>

#include "base/text.h"

json_t *tg_verdict_to_json(const tg_verdict *verdict) {
    json_t *evidence = json_array(), *alternatives = json_array(), *steps = json_array();
    for (int i = 0; i < verdict->evidence_count; i++) {
        int64_t line = verdict->evidence[i].line;
        json_array_append_new(evidence,
                              json_pack("{so ss ss}", "line", line ? json_integer(line) : json_null(), "text",
                                        verdict->evidence[i].text, "meaning", verdict->evidence[i].meaning));
    }
    for (int i = 0; i < verdict->alternative_count; i++)
        json_array_append_new(alternatives,
                              json_pack("{ss ss}", "cause", tg_cause_name(verdict->alternatives[i].cause),
                                        "experiment", verdict->alternatives[i].experiment));
    for (int i = 0; i < verdict->next_step_count; i++)
        json_array_append_new(steps, json_string(verdict->next_steps[i]));
    return json_pack("{ss ss so* so so so}", "cause", tg_cause_name(verdict->cause), "confidence",
                     tg_confidence_name(verdict->confidence), "rank",
                     verdict->has_rank ? json_integer(verdict->rank) : NULL, "evidence", evidence,
                     "alternatives", alternatives, "next_steps", steps);
}

static void read_text(const json_t *json, tg_text text) {
    tg_text_add_clean(&text, json_string_value(json), json_string_length(json));
    tg_text_join_lines(text.data);
}

static bool read_cause(const json_t *object, tg_cause *cause) {
    const char *name = json_string_value(json_object_get(object, "cause"));
    if (name && !tg_cause_parse(name, cause))
        *cause = TG_CAUSE_UNKNOWN;
    return name != NULL;
}

static int count_up_to(const json_t *array, int limit) {
    return json_array_size(array) < (size_t)limit ? (int)json_array_size(array) : limit;
}

bool tg_verdict_from_json(const json_t *json, tg_verdict *verdict) {
    memset(verdict, 0, sizeof *verdict);
    const char *confidence = json_string_value(json_object_get(json, "confidence"));
    if (!confidence || !read_cause(json, &verdict->cause))
        return false;
    for (int level = TG_POSSIBLE; level <= TG_CERTAIN; level++)
        if (strcmp(confidence, tg_confidence_name((tg_confidence)level)) == 0)
            verdict->confidence = (tg_confidence)level;
    verdict->has_rank = json_is_integer(json_object_get(json, "rank"));
    verdict->rank = (int32_t)json_integer_value(json_object_get(json, "rank"));

    const json_t *list = json_object_get(json, "evidence");
    verdict->evidence_count = count_up_to(list, TG_VERDICT_EVIDENCE);
    for (int i = 0; i < verdict->evidence_count; i++) {
        const json_t *item = json_array_get(list, (size_t)i);
        verdict->evidence[i].line = json_integer_value(json_object_get(item, "line"));
        read_text(json_object_get(item, "text"), TG_TEXT(verdict->evidence[i].text));
        read_text(json_object_get(item, "meaning"), TG_TEXT(verdict->evidence[i].meaning));
    }
    list = json_object_get(json, "alternatives");
    verdict->alternative_count = count_up_to(list, TG_VERDICT_ALTERNATIVES);
    for (int i = 0; i < verdict->alternative_count; i++) {
        const json_t *item = json_array_get(list, (size_t)i);
        read_cause(item, &verdict->alternatives[i].cause);
        read_text(json_object_get(item, "experiment"), TG_TEXT(verdict->alternatives[i].experiment));
    }
    list = json_object_get(json, "next_steps");
    verdict->next_step_count = count_up_to(list, TG_VERDICT_NEXT_STEPS);
    for (int i = 0; i < verdict->next_step_count; i++)
        read_text(json_array_get(list, (size_t)i), TG_TEXT(verdict->next_steps[i]));
    return true;
}
