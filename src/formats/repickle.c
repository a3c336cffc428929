#include "formats/repickle.h"

#include <string.h>

#include "formats/bytes.h"

enum { DEPTH_MAX = 2000, GROWTH_MAX = 64 };

typedef struct {
    uint32_t memo; /* counted from 1, once it is written */
    bool tainted;  /* it is lost, or it is a tuple with something tainted in it */
    bool lost;
} mark;

typedef struct {
    const tg_pickle *pickle;
    mark *marks;
    uint32_t memo_count;
    tg_repickled *out;
    uint64_t limit;
    bool failed;
} writer;

static void put(writer *self, const void *bytes, size_t size) {
    self->failed |= self->out->count + size > self->limit;
    for (size_t at = 0; at < size && !self->failed; at++)
        self->failed = !TG_ARRAY_ADD(*self->out, ((const uint8_t *)bytes)[at]);
}

static void put_number(writer *self, char opcode, size_t number) {
    uint8_t bytes[5] = {(uint8_t)opcode};
    tg_bytes_put(bytes + 1, 4, number);
    put(self, bytes, sizeof bytes);
}

static void put_node(writer *self, uint32_t node, int depth);

static void put_contents(writer *self, uint32_t first, int depth) {
    const tg_link *links = self->pickle->links.items;
    for (uint32_t at = first; at && !self->failed; at = links[at].next) {
        uint32_t child = links[at].node, value = links[links[at].next].node;
        if (links[at].role == TG_LINK_ITEM) {
            put_node(self, child, depth);
            put(self, "a", 1); /* APPEND */
        } else if (self->marks[child].lost) {
            continue;
        } else if (links[at].role == TG_LINK_KEY && !self->marks[value].lost) {
            put_node(self, child, depth);
            put_node(self, value, depth);
            put(self, "s", 1); /* SETITEM */
        } else if (links[at].role == TG_LINK_MEMBER) {
            put(self, "(", 1); /* MARK */
            put_node(self, child, depth);
            put(self, "\x90", 1); /* ADDITEMS */
        } else if (links[at].role == TG_LINK_STATE) {
            put_node(self, child, depth);
            put(self, "b", 1); /* BUILD */
        }
    }
}

static void put_node(writer *self, uint32_t node, int depth) {
    const tg_pickle_node *shape = &self->pickle->nodes.items[node];
    const tg_link *links = self->pickle->links.items;
    mark *own = &self->marks[node];
    self->failed |= depth > DEPTH_MAX;
    if (self->failed)
        return;
    if (own->lost) {
        put(self, "N", 1); /* NONE */
        return;
    }
    if (own->memo) {
        put_number(self, 'j', own->memo - 1); /* LONG_BINGET */
        return;
    }
    /* The legacy format refers to each module's class by ("module", class, file, source), and to a storage
     * with a sixth item. A zip's reader takes neither. */
    uint32_t id = shape->kind == TG_NODE_PERSISTENT ? tg_pickle_child(self->pickle, node, 0) : 0;
    if (id && tg_pickle_is(self->pickle, tg_pickle_child(self->pickle, id, 0), "module") &&
        tg_pickle_child(self->pickle, id, 1)) {
        put_node(self, tg_pickle_child(self->pickle, id, 1), depth + 1);
        return;
    }
    if (id && tg_pickle_child(self->pickle, id, 5) && self->pickle->nodes.items[id].kind == TG_NODE_TUPLE) {
        put(self, "(", 1);
        for (size_t at = 0; at < 5; at++)
            put_node(self, tg_pickle_child(self->pickle, id, at), depth + 1);
        put(self, "tQ", 2); /* TUPLE, BINPERSID */
        return;
    }
    put(self, "(", shape->marked);
    uint32_t at = shape->first;
    for (; at && links[at].role == TG_LINK_ARGUMENT; at = links[at].next)
        put_node(self, links[at].node, depth + 1);
    put(self, self->pickle->bytes + shape->start, shape->size);
    if (shape->shared) {
        own->memo = ++self->memo_count;
        put_number(self, 'r', own->memo - 1); /* LONG_BINPUT */
    }
    put_contents(self, at, depth + 1);
}

static void mark_losses(writer *self, const tg_contents *contents) {
    const tg_link *links = self->pickle->links.items;
    for (size_t at = 0; at < contents->references.count; at++)
        self->marks[contents->references.items[at].node].tainted =
            contents->pieces.items[contents->references.items[at].piece].fault;
    for (uint32_t node = 1; node < self->pickle->nodes.count; node++) {
        const tg_pickle_node *shape = &self->pickle->nodes.items[node];
        mark *own = &self->marks[node];
        for (uint32_t at = shape->first; at && links[at].role == TG_LINK_ARGUMENT; at = links[at].next)
            own->tainted |= self->marks[links[at].node].tainted;
        own->lost = own->tainted && shape->kind != TG_NODE_TUPLE;
    }
}

static void put_flat(writer *self, const tg_contents *contents) {
    put(self, "}", 1); /* EMPTY_DICT */
    for (size_t at = 0; at < contents->tensors.count; at++) {
        const tg_tensor *tensor = &contents->tensors.items[at];
        if (!tensor->node || tensor->continues || self->marks[tensor->node].lost)
            continue;
        put_number(self, 'X', strlen(tensor->name)); /* BINUNICODE */
        put(self, tensor->name, strlen(tensor->name));
        put_node(self, tensor->node, 0);
        put(self, "s", 1);
    }
}

bool tg_repickle(const tg_contents *contents, bool flat, tg_repickled *out, tg_error *error) {
    const tg_pickle *pickle = &contents->pickle;
    writer self = {.pickle = pickle,
                   .marks = calloc(pickle->nodes.count, sizeof(mark)),
                   .out = out,
                   .limit = GROWTH_MAX * (uint64_t)pickle->size};
    if (!self.marks)
        return tg_fail(error, TG_ERROR_NO_MEMORY, "there is not enough memory to rewrite its pickle");
    mark_losses(&self, contents);
    put(&self, pickle->bytes, pickle->bytes[0] == 0x80 ? 2 : 0); /* PROTO */
    if (flat)
        put_flat(&self, contents);
    else
        put_node(&self, pickle->root, 0);
    put(&self, ".", 1); /* STOP */
    free(self.marks);
    return !self.failed ||
           tg_fail(error, TG_ERROR_OTHER,
                   "its pickle is nested past the limit of %d, or too large to rewrite", DEPTH_MAX);
}
