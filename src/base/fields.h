/* A table of fields says how a struct is stored in a JSON object, and serves both for writing and for
 * reading. A table ends with an empty entry. */
#pragma once

#include <jansson.h>

#include "base/text.h"

typedef enum {
    TG_FIELD_FLAG,
    TG_FIELD_INT32,
    TG_FIELD_INT64,
    TG_FIELD_STEP,    /* an int64_t, which is null when it is negative */
    TG_FIELD_ORDINAL, /* an int64_t that counts from 1, and is null for 0 */
    TG_FIELD_HEX,     /* a uint64_t */
    TG_FIELD_REAL,
    TG_FIELD_TEXT,   /* comes back byte for byte, and is left out when it is empty */
    TG_FIELD_LINE,   /* is cleaned both ways (base/text.h), and put on one line */
    TG_FIELD_WORDS,  /* base/words.h */
    TG_FIELD_CHOICE, /* an enum, by name */
    TG_FIELD_OBJECT, /* a struct, which is null unless its flag says that it exists */
    TG_FIELD_LIST,   /* an array, with an int that counts the items in use */
} tg_field_type;

typedef struct tg_field {
    const char *name;
    tg_field_type type;
    size_t offset, size;
    tg_names *choices;
    /* The table of an OBJECT, or of a LIST's item. An item that is no struct has one field, named "". */
    const struct tg_field *inner;
    size_t presence; /* the offset of an OBJECT's flag, or of a LIST's count */
    size_t item_size;
} tg_field;

// clang-format off
#define FIELD_AT(owner, member) .offset = offsetof(owner, member), .size = sizeof(((owner *)0)->member)
#define FIELD(owner, name, type, member) {name, TG_FIELD_##type, FIELD_AT(owner, member)}
#define CHOOSE(owner, name, member, names) {name, TG_FIELD_CHOICE, FIELD_AT(owner, member), .choices = (names)}
#define NEST(owner, name, member, flag, fields) \
    {name, TG_FIELD_OBJECT, FIELD_AT(owner, member), .inner = (fields), .presence = offsetof(owner, flag)}
#define REPEAT(owner, name, member, count, fields) \
    {name, TG_FIELD_LIST, FIELD_AT(owner, member), .inner = (fields), .presence = offsetof(owner, count), \
     .item_size = sizeof(((owner *)0)->member[0])}
// clang-format on

/* Adds the fields to `object`, and returns it. */
json_t *tg_fields_write(json_t *object, const tg_field *fields, const void *owner);
/* A field that the object lacks stays as it is, and so does a choice that this release does not know. Text
 * that it lacks becomes empty. False when memory has run out. */
bool tg_fields_read(const json_t *object, const tg_field *fields, void *owner);
