/* Text from outside as JSON, which holds only whole UTF-8. */
#pragma once

#include <jansson.h>

/* Cleaned as by tg_text_add_clean. The caller owns the result, which is NULL when memory ran out. */
json_t *tg_json_text(const char *text);
