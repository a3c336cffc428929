/* Reads a pickle, of any protocol, into a graph of what it would build. Nothing is imported or called.
 *
 * A node is one opcode that makes an object. Its links lead to the objects that it was made from, and then to
 * those later put into it. A node's arguments always come before it. Node and link 0 mean "none". */
#pragma once

#include <stdint.h>

#include "base/array.h"

enum { TG_PICKLE_BYTES_MAX = 1 << 30, TG_PICKLE_OBJECTS_MAX = 1 << 24 };

typedef enum { TG_PICKLE_OK, TG_PICKLE_CUT, TG_PICKLE_BROKEN, TG_PICKLE_TOO_LARGE } tg_pickle_status;

typedef enum {
    TG_NODE_OTHER = 1,
    TG_NODE_INTEGER,
    TG_NODE_TEXT,
    TG_NODE_GLOBAL,
    TG_NODE_TUPLE,
    TG_NODE_CALL,       /* the callable, then its arguments */
    TG_NODE_PERSISTENT, /* a reference to something outside the pickle */
} tg_pickle_node_kind;

typedef enum {
    TG_LINK_ARGUMENT,
    TG_LINK_ITEM,
    TG_LINK_MEMBER, /* of a set */
    TG_LINK_KEY,    /* the next link is its value */
    TG_LINK_VALUE,
    TG_LINK_STATE,
} tg_link_role;

typedef struct {
    uint32_t start, size; /* the opcode with its operand */
    uint32_t first, last; /* links */
    uint8_t kind;
    uint8_t operand; /* where the operand's content begins, from `start` */
    bool marked;     /* the opcode takes its arguments back to a mark */
    bool shared;     /* it is in the memo, so it may have many parents */
} tg_pickle_node;

typedef struct {
    uint32_t node, next;
    tg_link_role role;
} tg_link;

typedef struct {
    const uint8_t *bytes; /* borrowed */
    size_t size;          /* through the STOP opcode */
    uint32_t root;
    TG_ARRAY(tg_pickle_node) nodes;
    TG_ARRAY(tg_link) links;
} tg_pickle;

/* Points into the pickle's bytes. */
typedef struct {
    const char *bytes;
    size_t size;
} tg_pickle_span;

/* Free the pickle whatever the status. */
tg_pickle_status tg_pickle_read(tg_pickle *pickle, const uint8_t *bytes, size_t size);
void tg_pickle_free(tg_pickle *pickle);

/* These accept any node, 0 included, and answer 0, -1 or no text when it is not what they ask for. */
uint32_t tg_pickle_child(const tg_pickle *pickle, uint32_t node, size_t index);
/* The value under `key` in a dict, or in an object's state. */
uint32_t tg_pickle_get(const tg_pickle *pickle, uint32_t node, const char *key);
int64_t tg_pickle_natural(const tg_pickle *pickle, uint32_t node);
/* A string, or a global's name without its module. */
tg_pickle_span tg_pickle_text(const tg_pickle *pickle, uint32_t node);
bool tg_pickle_is(const tg_pickle *pickle, uint32_t node, const char *text);
bool tg_pickle_mentions(const tg_pickle *pickle, const char *text);
