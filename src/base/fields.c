#include "base/fields.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/words.h"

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

static json_t *write_field(const tg_field *field, const char *owner) {
    const void *at = owner + field->offset;
    json_t *list;
    switch (field->type) {
    case TG_FIELD_FLAG:
        return json_boolean(*(const bool *)at);
    case TG_FIELD_INT32:
        return json_integer(*(const int32_t *)at);
    case TG_FIELD_INT64:
        return json_integer(*(const int64_t *)at);
    case TG_FIELD_STEP:
    case TG_FIELD_ORDINAL:
        return tg_json_from(*(const int64_t *)at, field->type == TG_FIELD_ORDINAL);
    case TG_FIELD_HEX:
        return tg_json_hex(*(const uint64_t *)at);
    case TG_FIELD_REAL:
        return json_real(*(const double *)at);
    case TG_FIELD_TEXT:
        return *(const char *)at ? write_text(at) : NULL;
    case TG_FIELD_LINE:
        return tg_json_text(at);
    case TG_FIELD_WORDS:
        list = json_array();
        for (char **word = *(char **const *)at; word && *word; word++)
            json_array_append_new(list, write_text(*word));
        return list;
    case TG_FIELD_CHOICE:
        return json_string(field->choices(*(const int *)at));
    case TG_FIELD_OBJECT:
        return owner[field->presence] ? tg_fields_write(json_object(), field->inner, at) : json_null();
    case TG_FIELD_LIST:
        list = json_array();
        for (int i = 0; i < *(const int *)(owner + field->presence); i++) {
            const char *item = (const char *)at + (size_t)i * field->item_size;
            json_array_append_new(list, field->inner->name[0]
                                            ? tg_fields_write(json_object(), field->inner, item)
                                            : write_field(field->inner, item));
        }
        return list;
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

static bool read_field(const tg_field *field, char *owner, const json_t *value) {
    void *at = owner + field->offset;
    const char *text = tg_json_string(value);
    switch (field->type) {
    case TG_FIELD_FLAG:
        *(bool *)at = json_is_true(value);
        break;
    case TG_FIELD_INT32:
        *(int32_t *)at = (int32_t)json_integer_value(value);
        break;
    case TG_FIELD_INT64:
    case TG_FIELD_STEP:
    case TG_FIELD_ORDINAL:
        *(int64_t *)at = json_is_null(value) && field->type == TG_FIELD_STEP ? -1 : json_integer_value(value);
        break;
    case TG_FIELD_HEX:
        *(uint64_t *)at = strtoull(text, NULL, 16);
        break;
    case TG_FIELD_REAL:
        *(double *)at = json_number_value(value);
        break;
    case TG_FIELD_TEXT:
        read_text(value, at, field->size);
        break;
    case TG_FIELD_LINE:
        tg_text_copy_clean(at, field->size, text);
        tg_text_join_lines(at);
        break;
    case TG_FIELD_WORDS:
        return read_words(value, at);
    case TG_FIELD_CHOICE:
        if (tg_text_find_name(text, field->choices) >= 0)
            *(int *)at = tg_text_find_name(text, field->choices);
        break;
    case TG_FIELD_OBJECT:
        *(bool *)(owner + field->presence) = json_is_object(value);
        return tg_fields_read(value, field->inner, at);
    case TG_FIELD_LIST: {
        size_t count = 0;
        for (char *item = at; count < json_array_size(value) && count < field->size / field->item_size;
             item += field->item_size)
            if (!tg_fields_read(json_array_get(value, count++), field->inner, item))
                return false;
        *(int *)(owner + field->presence) = (int)count;
    }
    }
    return true;
}

json_t *tg_fields_write(json_t *object, const tg_field *fields, const void *owner) {
    for (const tg_field *field = fields; field->name; field++)
        json_object_set_new(object, field->name, write_field(field, owner));
    return object;
}

bool tg_fields_read(const json_t *object, const tg_field *fields, void *owner) {
    for (const tg_field *field = fields; field->name; field++) {
        const json_t *value = field->name[0] ? json_object_get(object, field->name) : object;
        if ((value || field->type == TG_FIELD_TEXT || field->type == TG_FIELD_LINE) &&
            !read_field(field, owner, value))
            return false;
    }
    return true;
}
