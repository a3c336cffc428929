#include "formats/pickle.h"

#include <string.h>

#include "formats/bytes.h"

typedef enum { INVALID, MAKE, FILL, PUT, GET, MARK, POP, POP_MARK, DUPLICATE, SKIP, STOP } action;
typedef enum { FIXED, COUNTED, LINES } operand_form;
enum { TO_MARK = 255 };

typedef struct {
    uint8_t action;
    uint8_t form, width; /* the operand: so many bytes, a length of so many bytes, or so many lines */
    uint8_t takes;       /* objects from the stack */
    uint8_t kind, role;
} opcode;

/* Python's Lib/pickletools.py describes each. */
static const opcode opcodes[256] = {
    ['N'] = {MAKE, FIXED, 0, 0, TG_NODE_OTHER, 0},                  /* NONE */
    [0x88] = {MAKE, FIXED, 0, 0, TG_NODE_OTHER, 0},                 /* NEWTRUE */
    [0x89] = {MAKE, FIXED, 0, 0, TG_NODE_OTHER, 0},                 /* NEWFALSE */
    ['F'] = {MAKE, LINES, 1, 0, TG_NODE_OTHER, 0},                  /* FLOAT */
    ['G'] = {MAKE, FIXED, 8, 0, TG_NODE_OTHER, 0},                  /* BINFLOAT */
    ['I'] = {MAKE, LINES, 1, 0, TG_NODE_INTEGER, 0},                /* INT */
    ['L'] = {MAKE, LINES, 1, 0, TG_NODE_INTEGER, 0},                /* LONG */
    ['J'] = {MAKE, FIXED, 4, 0, TG_NODE_INTEGER, 0},                /* BININT */
    ['K'] = {MAKE, FIXED, 1, 0, TG_NODE_INTEGER, 0},                /* BININT1 */
    ['M'] = {MAKE, FIXED, 2, 0, TG_NODE_INTEGER, 0},                /* BININT2 */
    [0x8A] = {MAKE, COUNTED, 1, 0, TG_NODE_INTEGER, 0},             /* LONG1 */
    [0x8B] = {MAKE, COUNTED, 4, 0, TG_NODE_INTEGER, 0},             /* LONG4 */
    ['S'] = {MAKE, LINES, 1, 0, TG_NODE_OTHER, 0},                  /* STRING */
    ['V'] = {MAKE, LINES, 1, 0, TG_NODE_OTHER, 0},                  /* UNICODE */
    ['T'] = {MAKE, COUNTED, 4, 0, TG_NODE_TEXT, 0},                 /* BINSTRING */
    ['U'] = {MAKE, COUNTED, 1, 0, TG_NODE_TEXT, 0},                 /* SHORT_BINSTRING */
    ['X'] = {MAKE, COUNTED, 4, 0, TG_NODE_TEXT, 0},                 /* BINUNICODE */
    [0x8C] = {MAKE, COUNTED, 1, 0, TG_NODE_TEXT, 0},                /* SHORT_BINUNICODE */
    [0x8D] = {MAKE, COUNTED, 8, 0, TG_NODE_TEXT, 0},                /* BINUNICODE8 */
    ['B'] = {MAKE, COUNTED, 4, 0, TG_NODE_OTHER, 0},                /* BINBYTES */
    ['C'] = {MAKE, COUNTED, 1, 0, TG_NODE_OTHER, 0},                /* SHORT_BINBYTES */
    [0x8E] = {MAKE, COUNTED, 8, 0, TG_NODE_OTHER, 0},               /* BINBYTES8 */
    [0x96] = {MAKE, COUNTED, 8, 0, TG_NODE_OTHER, 0},               /* BYTEARRAY8 */
    [0x97] = {MAKE, FIXED, 0, 0, TG_NODE_OTHER, 0},                 /* NEXT_BUFFER */
    [0x98] = {MAKE, FIXED, 0, 1, TG_NODE_OTHER, 0},                 /* READONLY_BUFFER */
    [']'] = {MAKE, FIXED, 0, 0, TG_NODE_OTHER, 0},                  /* EMPTY_LIST */
    ['}'] = {MAKE, FIXED, 0, 0, TG_NODE_OTHER, 0},                  /* EMPTY_DICT */
    [0x8F] = {MAKE, FIXED, 0, 0, TG_NODE_OTHER, 0},                 /* EMPTY_SET */
    ['l'] = {MAKE, FIXED, 0, TO_MARK, TG_NODE_OTHER, TG_LINK_ITEM}, /* LIST */
    ['d'] = {MAKE, FIXED, 0, TO_MARK, TG_NODE_OTHER, TG_LINK_KEY},  /* DICT */
    [0x91] = {MAKE, FIXED, 0, TO_MARK, TG_NODE_OTHER, 0},           /* FROZENSET */
    [')'] = {MAKE, FIXED, 0, 0, TG_NODE_TUPLE, 0},                  /* EMPTY_TUPLE */
    [0x85] = {MAKE, FIXED, 0, 1, TG_NODE_TUPLE, 0},                 /* TUPLE1 */
    [0x86] = {MAKE, FIXED, 0, 2, TG_NODE_TUPLE, 0},                 /* TUPLE2 */
    [0x87] = {MAKE, FIXED, 0, 3, TG_NODE_TUPLE, 0},                 /* TUPLE3 */
    ['t'] = {MAKE, FIXED, 0, TO_MARK, TG_NODE_TUPLE, 0},            /* TUPLE */
    ['c'] = {MAKE, LINES, 2, 0, TG_NODE_GLOBAL, 0},                 /* GLOBAL */
    [0x93] = {MAKE, FIXED, 0, 2, TG_NODE_GLOBAL, 0},                /* STACK_GLOBAL */
    [0x82] = {MAKE, FIXED, 1, 0, TG_NODE_OTHER, 0},                 /* EXT1 */
    [0x83] = {MAKE, FIXED, 2, 0, TG_NODE_OTHER, 0},                 /* EXT2 */
    [0x84] = {MAKE, FIXED, 4, 0, TG_NODE_OTHER, 0},                 /* EXT4 */
    ['R'] = {MAKE, FIXED, 0, 2, TG_NODE_CALL, 0},                   /* REDUCE */
    [0x81] = {MAKE, FIXED, 0, 2, TG_NODE_CALL, 0},                  /* NEWOBJ */
    [0x92] = {MAKE, FIXED, 0, 3, TG_NODE_CALL, 0},                  /* NEWOBJ_EX */
    ['i'] = {MAKE, LINES, 2, TO_MARK, TG_NODE_CALL, 0},             /* INST */
    ['o'] = {MAKE, FIXED, 0, TO_MARK, TG_NODE_CALL, 0},             /* OBJ */
    ['P'] = {MAKE, LINES, 1, 0, TG_NODE_PERSISTENT, 0},             /* PERSID */
    ['Q'] = {MAKE, FIXED, 0, 1, TG_NODE_PERSISTENT, 0},             /* BINPERSID */
    ['a'] = {FILL, FIXED, 0, 1, 0, TG_LINK_ITEM},                   /* APPEND */
    ['e'] = {FILL, FIXED, 0, TO_MARK, 0, TG_LINK_ITEM},             /* APPENDS */
    ['s'] = {FILL, FIXED, 0, 2, 0, TG_LINK_KEY},                    /* SETITEM */
    ['u'] = {FILL, FIXED, 0, TO_MARK, 0, TG_LINK_KEY},              /* SETITEMS */
    [0x90] = {FILL, FIXED, 0, TO_MARK, 0, TG_LINK_MEMBER},          /* ADDITEMS */
    ['b'] = {FILL, FIXED, 0, 1, 0, TG_LINK_STATE},                  /* BUILD */
    ['p'] = {PUT, LINES, 1, 0, 0, 0},                               /* PUT */
    ['q'] = {PUT, FIXED, 1, 0, 0, 0},                               /* BINPUT */
    ['r'] = {PUT, FIXED, 4, 0, 0, 0},                               /* LONG_BINPUT */
    [0x94] = {PUT, FIXED, 0, 0, 0, 0},                              /* MEMOIZE */
    ['g'] = {GET, LINES, 1, 0, 0, 0},                               /* GET */
    ['h'] = {GET, FIXED, 1, 0, 0, 0},                               /* BINGET */
    ['j'] = {GET, FIXED, 4, 0, 0, 0},                               /* LONG_BINGET */
    ['('] = {MARK, FIXED, 0, 0, 0, 0},
    ['0'] = {POP, FIXED, 0, 0, 0, 0},
    ['1'] = {POP_MARK, FIXED, 0, TO_MARK, 0, 0},
    ['2'] = {DUPLICATE, FIXED, 0, 0, 0, 0},
    [0x80] = {SKIP, FIXED, 1, 0, 0, 0}, /* PROTO */
    [0x95] = {SKIP, FIXED, 8, 0, 0, 0}, /* FRAME */
    ['.'] = {STOP, FIXED, 0, 0, 0, 0},
};

typedef struct {
    tg_pickle *pickle;
    size_t size;
    TG_ARRAY(uint32_t) stack, memo; /* on the stack, 0 is a mark */
} machine;

#define PUSH(array, item) ((array).count < TG_PICKLE_OBJECTS_MAX && TG_ARRAY_ADD(array, item))

static tg_pickle_status pushed(bool ok) {
    return ok ? TG_PICKLE_OK : TG_PICKLE_TOO_LARGE;
}

/* Finds where the opcode at `node->start` ends. */
static bool measure(const machine *self, const opcode *op, tg_pickle_node *node) {
    const uint8_t *start = self->pickle->bytes + node->start, *next = start + 1;
    const uint8_t *end = self->pickle->bytes + self->size;
    node->operand = 1;
    if (op->form == LINES) {
        for (int line = 0; line < op->width; line++, next++)
            if (!(next = memchr(next, '\n', (size_t)(end - next))))
                return false;
    } else {
        if (end - next < op->width)
            return false;
        uint64_t length = op->form == COUNTED ? tg_bytes_get(next, op->width) : 0;
        next += op->width;
        if ((uint64_t)(end - next) < length)
            return false;
        next += length;
        node->operand += op->form == COUNTED ? op->width : 0;
    }
    node->size = (uint32_t)(next - start);
    return true;
}

/* The operand as a number from 0 up, or -1. */
static int64_t operand_number(const tg_pickle *pickle, const tg_pickle_node *node) {
    const uint8_t *start = pickle->bytes + node->start, *digits = start + node->operand;
    size_t size = node->size - node->operand;
    if (opcodes[*start].form == LINES) {
        int64_t value = 0;
        size_t at = 0;
        for (; at < 18 && digits[at] >= '0' && digits[at] <= '9'; at++)
            value = value * 10 + (digits[at] - '0');
        return at && (digits[at] == '\n' || digits[at] == 'L') ? value : -1;
    }
    bool is_signed = *start == 'J' || opcodes[*start].form == COUNTED;
    return size > 8 || (is_signed && size && digits[size - 1] & 0x80) ? -1
                                                                      : (int64_t)tg_bytes_get(digits, size);
}

static tg_pickle_status link_taken(machine *self, uint32_t parent, const opcode *op, size_t from, size_t to) {
    tg_pickle *pickle = self->pickle;
    if (op->role == TG_LINK_KEY && (to - from) % 2)
        return TG_PICKLE_BROKEN;
    for (size_t at = from; at < to; at++) {
        tg_link link = {self->stack.items[at], 0, op->role};
        if (op->role == TG_LINK_KEY && (at - from) % 2)
            link.role = TG_LINK_VALUE;
        if (!PUSH(pickle->links, link))
            return TG_PICKLE_TOO_LARGE;
        tg_pickle_node *node = &pickle->nodes.items[parent];
        uint32_t added = (uint32_t)pickle->links.count - 1;
        *(node->last ? &pickle->links.items[node->last].next : &node->first) = added;
        node->last = added;
    }
    return TG_PICKLE_OK;
}

static tg_pickle_status remember(machine *self, int64_t index, uint32_t node) {
    /* Picklers number their memo in order, so a larger index is no reason to allocate. */
    if (!node || index < 0 || (uint64_t)index > self->memo.count + 255)
        return TG_PICKLE_BROKEN;
    while (self->memo.count <= (size_t)index)
        if (!PUSH(self->memo, 0))
            return TG_PICKLE_TOO_LARGE;
    self->memo.items[index] = node;
    self->pickle->nodes.items[node].shared = true;
    return TG_PICKLE_OK;
}

static tg_pickle_status execute(machine *self, const opcode *op, tg_pickle_node node) {
    tg_pickle *pickle = self->pickle;
    size_t to = self->stack.count, from = to;
    while (from && self->stack.items[from - 1] && (node.marked || to - from < op->takes))
        from--;
    if (node.marked ? !from : to - from < op->takes)
        return TG_PICKLE_BROKEN;
    self->stack.count = from - node.marked;
    uint32_t top = self->stack.count ? self->stack.items[self->stack.count - 1] : 0;

    switch ((action)op->action) {
    case MAKE: {
        uint32_t made = (uint32_t)pickle->nodes.count;
        if (!PUSH(pickle->nodes, node))
            return TG_PICKLE_TOO_LARGE;
        tg_pickle_status status = link_taken(self, made, op, from, to);
        return status == TG_PICKLE_OK ? pushed(PUSH(self->stack, made)) : status;
    }
    case FILL:
        return top ? link_taken(self, top, op, from, to) : TG_PICKLE_BROKEN;
    case PUT:
        return remember(self, op->width ? operand_number(pickle, &node) : (int64_t)self->memo.count, top);
    case GET: {
        uint64_t index = (uint64_t)operand_number(pickle, &node);
        uint32_t known = index < self->memo.count ? self->memo.items[index] : 0;
        return known ? pushed(PUSH(self->stack, known)) : TG_PICKLE_BROKEN;
    }
    case MARK:
        return pushed(PUSH(self->stack, 0));
    case POP:
        self->stack.count -= to > 0;
        return to ? TG_PICKLE_OK : TG_PICKLE_BROKEN;
    case DUPLICATE:
        pickle->nodes.items[top].shared = true;
        return top ? pushed(PUSH(self->stack, top)) : TG_PICKLE_BROKEN;
    case STOP:
        pickle->root = top;
        return top ? TG_PICKLE_OK : TG_PICKLE_BROKEN;
    case POP_MARK:
    case SKIP:
        return TG_PICKLE_OK;
    default:
        return TG_PICKLE_BROKEN;
    }
}

tg_pickle_status tg_pickle_read(tg_pickle *pickle, const uint8_t *bytes, size_t size) {
    *pickle = (tg_pickle){.bytes = bytes};
    machine self = {.pickle = pickle, .size = (size_t)tg_bytes_least(size, TG_PICKLE_BYTES_MAX)};
    tg_pickle_status status =
        pushed(PUSH(pickle->nodes, (tg_pickle_node){0}) && PUSH(pickle->links, (tg_link){0}));
    while (status == TG_PICKLE_OK && !pickle->root) {
        const opcode *op = pickle->size < self.size ? &opcodes[bytes[pickle->size]] : NULL;
        tg_pickle_node node = {.start = (uint32_t)pickle->size};
        if (!op || !measure(&self, op, &node)) {
            status = self.size < size ? TG_PICKLE_TOO_LARGE : TG_PICKLE_CUT;
            break;
        }
        node.kind = op->kind;
        node.marked = op->takes == TO_MARK;
        pickle->size += node.size;
        status = execute(&self, op, node);
    }
    free(self.stack.items);
    free(self.memo.items);
    return status;
}

void tg_pickle_free(tg_pickle *pickle) {
    free(pickle->nodes.items);
    free(pickle->links.items);
    *pickle = (tg_pickle){0};
}

uint32_t tg_pickle_child(const tg_pickle *pickle, uint32_t node, size_t index) {
    uint32_t link = pickle->nodes.items[node].first;
    for (; link && index; index--)
        link = pickle->links.items[link].next;
    return pickle->links.items[link].node;
}

uint32_t tg_pickle_get(const tg_pickle *pickle, uint32_t node, const char *key) {
    const tg_link *links = pickle->links.items, *last = &links[pickle->nodes.items[node].last];
    if (last->role == TG_LINK_STATE)
        node = last->node;
    for (uint32_t at = pickle->nodes.items[node].first; at; at = links[at].next)
        if (links[at].role == TG_LINK_KEY && tg_pickle_is(pickle, links[at].node, key))
            return links[links[at].next].node;
    return 0;
}

int64_t tg_pickle_natural(const tg_pickle *pickle, uint32_t node) {
    const tg_pickle_node *self = &pickle->nodes.items[node];
    return self->kind == TG_NODE_INTEGER ? operand_number(pickle, self) : -1;
}

tg_pickle_span tg_pickle_text(const tg_pickle *pickle, uint32_t node) {
    const tg_pickle_node *self = &pickle->nodes.items[node];
    if (self->kind == TG_NODE_GLOBAL && self->size == 1)
        self = &pickle->nodes.items[tg_pickle_child(pickle, node, 1)];
    const char *start = (const char *)pickle->bytes + self->start, *end = start + self->size;
    if (self->kind == TG_NODE_TEXT)
        return (tg_pickle_span){start + self->operand, self->size - self->operand};
    if (self->kind != TG_NODE_GLOBAL || self->size == 1)
        return (tg_pickle_span){"", 0};
    start = (const char *)memchr(start, '\n', self->size) + 1;
    return (tg_pickle_span){start, (size_t)(end - 1 - start)};
}

bool tg_pickle_is(const tg_pickle *pickle, uint32_t node, const char *text) {
    tg_pickle_span span = tg_pickle_text(pickle, node);
    return span.size == strlen(text) && memcmp(span.bytes, text, span.size) == 0;
}

bool tg_pickle_mentions(const tg_pickle *pickle, const char *text) {
    for (uint32_t node = 1; node < pickle->nodes.count; node++)
        if (tg_pickle_is(pickle, node, text))
            return true;
    return false;
}
