#include "base/json.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

json_t *tg_json_text(const char *text) {
    size_t capacity = strlen(text) + 1;
    char *buffer = malloc(capacity);
    if (!buffer)
        return NULL;
    tg_text clean = tg_text_over(buffer, capacity);
    tg_text_add_clean(&clean, text, capacity - 1);
    json_t *value = json_string(buffer);
    free(buffer);
    return value;
}
