#include "base/json.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

json_t *tg_json_text(const char *text) {
    size_t capacity = strlen(text) + 1;
    char *buffer = malloc(capacity);
    if (!buffer)
        return NULL;
    tg_text_copy_clean(buffer, capacity, text);
    json_t *value = json_string(buffer);
    free(buffer);
    return value;
}

json_t *tg_json_text_or_null(const char *text) {
    return text[0] ? tg_json_text(text) : json_null();
}

json_t *tg_json_words(char *const *words) {
    json_t *list = json_array();
    for (; words && *words; words++)
        json_array_append_new(list, tg_json_text(*words));
    return list;
}

json_t *tg_json_hex(uint64_t number) {
    return json_sprintf("0x%llx", (unsigned long long)number);
}

json_t *tg_json_from(int64_t number, int64_t least) {
    return number < least ? json_null() : json_integer(number);
}

char *tg_json_line(const json_t *value, size_t flags, size_t *size) {
    flags |= JSON_COMPACT | JSON_REAL_PRECISION(13);
    size_t length = json_dumpb(value, NULL, 0, flags);
    char *line = length ? calloc(1, length + 2) : NULL;
    if (line)
        line[json_dumpb(value, line, length, flags)] = '\n';
    *size = length + 1;
    return line;
}

const char *tg_json_string(const json_t *value) {
    return json_is_string(value) ? json_string_value(value) : "";
}

const char *tg_json_member(const json_t *object, const char *name) {
    return tg_json_string(json_object_get(object, name));
}

bool tg_json_check_version(const json_t *object, int known, const char *path, tg_error *error) {
    long long version = json_integer_value(json_object_get(object, "version"));
    return version <= known ||
           tg_fail(error, TG_ERROR_OTHER, "%s has format %lld, from a later trainguard: upgrade to read it",
                   path, version);
}
