#include "journal/fields.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"
#include "model/history.h"

const char *tg_fields_routes(int value) {
    return value <= TG_ROUTE_TRIAL ? tg_route_name((tg_route)value) : NULL;
}

const char *tg_fields_resumes(int value) {
    return value <= TG_RESUME_FAILED ? tg_resume_name((tg_resume)value) : NULL;
}

const char *tg_fields_phases(int value) {
    return value < TG_PHASE_COUNT ? tg_phase_name((tg_phase)value) : NULL;
}

const char *tg_fields_states(int value) {
    return value <= TG_RUN_INTERRUPTED ? tg_run_state_name((tg_run_state)value) : NULL;
}

/* A path or an argument need not be UTF-8, and must come back exactly: such a one is a list of bytes. */
static json_t *write_text(const char *text) {
    json_t *value = json_string(text);
    if (!value)
        for (value = json_array(); *text; text++)
            json_array_append_new(value, json_integer((unsigned char)*text));
    return value;
}

static void read_text(const json_t *value, char *out, size_t size) {
    tg_text text = tg_text_over(out, size);
    if (json_is_string(value))
        tg_text_add(&text, "%s", json_string_value(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        tg_text_add(&text, "%c", (char)json_integer_value(json_array_get(value, i)));
}

static json_t *write_field(const record_field *field, const void *at) {
    tg_figure hex;
    json_t *list;
    switch (field->type) {
    case FLAG:
        return json_boolean(*(const bool *)at);
    case INT32:
        return json_integer(*(const int32_t *)at);
    case INT64:
    case STEP:
        return field->type == STEP && *(const int64_t *)at < 0 ? json_null()
                                                               : json_integer(*(const int64_t *)at);
    case HEX:
        TG_FORMAT(hex.text, "0x%llx", (unsigned long long)*(const uint64_t *)at);
        return json_string(hex.text);
    case REAL:
        return json_real(*(const double *)at);
    case TEXT:
        return write_text(at);
    case WORDS:
        list = json_array();
        for (char **word = *(char **const *)at; word && *word; word++)
            json_array_append_new(list, write_text(*word));
        return list;
    case CHOICE:
        return json_string(field->choice(*(const int *)at));
    }
    return NULL;
}

static bool read_words(const json_t *list, char ***words) {
    tg_words_free(words);
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        size_t size = json_string_length(item) + json_array_size(item) + 1;
        char *word = malloc(size);
        if (word)
            read_text(item, word, size);
        ok = word && tg_words_add(words, "%s", word);
        free(word);
    }
    return ok;
}

static bool read_field(const record_field *field, void *at, const json_t *value) {
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    switch (field->type) {
    case FLAG:
        *(bool *)at = json_is_true(value);
        break;
    case INT32:
        *(int32_t *)at = (int32_t)json_integer_value(value);
        break;
    case INT64:
    case STEP:
        *(int64_t *)at = json_is_null(value) ? TG_NO_STEP : json_integer_value(value);
        break;
    case HEX:
        *(uint64_t *)at = strtoull(text, NULL, 16);
        break;
    case REAL:
        *(double *)at = json_number_value(value);
        break;
    case TEXT:
        read_text(value, at, field->size);
        break;
    case WORDS:
        return read_words(value, at);
    case CHOICE:
        for (int choice = 0; field->choice(choice); choice++)
            if (strcmp(text, field->choice(choice)) == 0)
                *(int *)at = choice;
        break;
    }
    return true;
}

void tg_fields_write(json_t *object, const record_field *fields, const void *owner) {
    for (const record_field *field = fields; field->name; field++)
        if (field->type != TEXT || ((const char *)owner)[field->offset])
            json_object_set_new(object, field->name, write_field(field, (const char *)owner + field->offset));
}

bool tg_fields_read(const json_t *object, const record_field *fields, void *owner) {
    for (const record_field *field = fields; field->name; field++) {
        const json_t *value = json_object_get(object, field->name);
        if ((value || field->type == TEXT) && !read_field(field, (char *)owner + field->offset, value))
            return false;
    }
    return true;
}
