/* A table of fields says how a struct is stored in a JSON object, and serves both for writing and for
 * reading. A table ends with an empty entry. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum { FLAG, INT32, INT64, STEP, HEX, REAL, TEXT, WORDS, CHOICE } field_type;

typedef struct {
    const char *name;
    field_type type;
    size_t offset, size;
    const char *(*choice)(int value); /* a CHOICE's names; NULL past the last */
} record_field;

#define FIELD(owner, name, type, member)                                                                     \
    { name, type, offsetof(owner, member), sizeof(((owner *)0)->member), NULL }
#define CHOOSE(owner, name, member, names)                                                                   \
    { name, CHOICE, offsetof(owner, member), sizeof(int), names }

/* Empty text is left out. */
void tg_fields_write(json_t *object, const record_field *fields, const void *owner);
/* A field that the object lacks stays as it is, but for text, which becomes empty. False when memory has run
 * out. */
bool tg_fields_read(const json_t *object, const record_field *fields, void *owner);

/* The names of choices that several tables have. */
const char *tg_fields_routes(int value);
const char *tg_fields_resumes(int value);
const char *tg_fields_phases(int value);
const char *tg_fields_states(int value);
