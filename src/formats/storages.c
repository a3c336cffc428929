#include "formats/storages.h"

#include <string.h>

/* Past these, tensors are still checked, but named after their storage. */
enum { DEPTH_MAX = 200, STEPS_PER_LINK = 32 };

static const struct {
    const char *name;
    size_t item_size;
    tg_element element;
} types[] = {
    {"FloatStorage", 4, TG_ELEMENT_F32},        {"HalfStorage", 2, TG_ELEMENT_F16},
    {"BFloat16Storage", 2, TG_ELEMENT_BF16},    {"DoubleStorage", 8, TG_ELEMENT_F64},
    {"ComplexFloatStorage", 8, TG_ELEMENT_F32}, {"ComplexDoubleStorage", 16, TG_ELEMENT_F64},
    {"LongStorage", 8, TG_ELEMENT_OTHER},       {"IntStorage", 4, TG_ELEMENT_OTHER},
    {"ShortStorage", 2, TG_ELEMENT_OTHER},      {"CharStorage", 1, TG_ELEMENT_OTHER},
    {"ByteStorage", 1, TG_ELEMENT_OTHER},       {"BoolStorage", 1, TG_ELEMENT_OTHER},
    {"UntypedStorage", 1, TG_ELEMENT_OTHER},    {"QInt8Storage", 1, TG_ELEMENT_OTHER},
    {"QUInt8Storage", 1, TG_ELEMENT_OTHER},     {"QInt32Storage", 4, TG_ELEMENT_OTHER},
    {"QUInt4x2Storage", 1, TG_ELEMENT_OTHER},   {"QUInt2x4Storage", 1, TG_ELEMENT_OTHER},
};

/* The reference is ("storage", type, key, device, count). */
bool tg_storage_describe(const tg_pickle *pickle, uint32_t node, tg_storage *storage) {
    uint32_t id = tg_pickle_child(pickle, node, 0);
    if (pickle->nodes.items[node].kind != TG_NODE_PERSISTENT ||
        pickle->nodes.items[id].kind != TG_NODE_TUPLE ||
        !tg_pickle_is(pickle, tg_pickle_child(pickle, id, 0), "storage"))
        return false;
    tg_pickle_span key = tg_pickle_text(pickle, tg_pickle_child(pickle, id, 2));
    int64_t count = tg_pickle_natural(pickle, tg_pickle_child(pickle, id, 4));
    if (!key.size || key.size >= sizeof storage->key || count < 0)
        return false;
    *storage = (tg_storage){.count = (uint64_t)count};
    memcpy(storage->key, key.bytes, key.size);
    uint32_t type = tg_pickle_child(pickle, id, 1);
    for (size_t at = 0; at < TG_COUNT(types) && !storage->item_size; at++)
        if (tg_pickle_is(pickle, type, types[at].name)) {
            storage->item_size = types[at].item_size;
            storage->element = types[at].element;
        }
    return true;
}

bool tg_storages_accept(tg_contents *contents, tg_pickle_status status, const char *name) {
    if (status == TG_PICKLE_TOO_LARGE)
        return tg_contents_note(contents, TG_VERIFY_UNCHECKED,
                                "%s is past the limit of 1 GiB or %s objects, or memory ran out", name,
                                tg_text_count(TG_PICKLE_OBJECTS_MAX).text);
    return status == TG_PICKLE_OK || tg_contents_note(contents, TG_VERIFY_DAMAGED, "%s is %s", name,
                                                      status == TG_PICKLE_CUT ? "cut short" : "malformed");
}

typedef struct {
    uint32_t piece; /* of a storage, counted from 1 */
    bool holds;     /* it is a storage, or a tuple or a call made from one */
    bool seen;
} mark;

typedef struct {
    tg_contents *contents;
    const tg_pickle *pickle;
    mark *marks;
    char buffer[TG_TENSOR_NAME_MAX];
    tg_text path;
    uint64_t steps_left;
    uint32_t tensor; /* the outermost call around the storages being visited */
    bool continues, in_optimizer, failed;
} naming;

static void add_step(naming *self, uint32_t key, int64_t position) {
    static const char *const plumbing[] = {"_modules", "_parameters", "_buffers"};
    for (size_t at = 0; at < TG_COUNT(plumbing); at++)
        if (tg_pickle_is(self->pickle, key, plumbing[at]))
            return;
    tg_pickle_span text = tg_pickle_text(self->pickle, key);
    int64_t number = tg_pickle_natural(self->pickle, key);
    tg_text_add_bytes(&self->path, ".", self->path.length > 0);
    if (text.size)
        tg_text_add_bytes(&self->path, text.bytes, text.size);
    else
        tg_text_add(&self->path, "%lld", (long long)(number < 0 ? position : number));
}

static void add_tensor(naming *self, uint32_t storage) {
    tg_tensor tensor = {.piece = self->marks[storage].piece - 1,
                        .node = self->tensor ? self->tensor : storage,
                        .continues = self->continues,
                        .of_optimizer = self->in_optimizer};
    self->failed |=
        !tg_contents_add_tensor(self->contents, tensor, self->path.length ? self->buffer : "(unnamed)");
    self->continues = self->tensor != 0;
}

static void visit(naming *self, uint32_t node, bool is_argument, int depth) {
    mark *own = &self->marks[node];
    const tg_pickle_node *shape = &self->pickle->nodes.items[node];
    /* A tensor is listed under each of its names, but a container is entered only once. */
    if (!shape->first || (own->seen && !own->holds) || depth > DEPTH_MAX)
        return;
    own->seen = true;
    if (own->piece) {
        add_tensor(self, node);
        return;
    }
    bool starts_tensor = !self->tensor && own->holds && shape->kind == TG_NODE_CALL;
    bool was_in_optimizer = self->in_optimizer;
    self->tensor = starts_tensor ? node : self->tensor;
    self->in_optimizer |= !own->holds && tg_pickle_get(self->pickle, node, "param_groups");
    tg_text path = self->path;
    uint32_t key = 0;
    int64_t position = 0;
    for (uint32_t at = shape->first; at && self->steps_left && !self->failed;
         at = self->pickle->links.items[at].next) {
        const tg_link *link = &self->pickle->links.items[at];
        bool argument = link->role == TG_LINK_ARGUMENT && (shape->kind != TG_NODE_TUPLE || is_argument);
        self->steps_left--;
        if (link->role == TG_LINK_KEY) {
            key = link->node;
            continue;
        }
        if (!argument && link->role != TG_LINK_STATE && self->pickle->nodes.items[link->node].first)
            add_step(self, link->role == TG_LINK_VALUE ? key : 0, position);
        position += !argument;
        visit(self, link->node, argument, depth + 1);
        self->path = path;
        self->buffer[path.length] = '\0';
    }
    self->in_optimizer = was_in_optimizer;
    if (starts_tensor) {
        self->tensor = 0;
        self->continues = false;
    }
}

typedef struct {
    const char *name;
    size_t piece;
} listing;

static int by_name(const void *one, const void *other) {
    return strcmp(((const listing *)one)->name, ((const listing *)other)->name);
}

/* The storage's piece, counted from 1; 0 on failure. */
static size_t find_piece(tg_contents *contents, const listing *index, size_t count, const char *folder,
                         const tg_storage *storage) {
    char name[128];
    TG_FORMAT(name, "%s/%s", folder, storage->key);
    const listing *found = bsearch(&(listing){name, 0}, index, count, sizeof *index, by_name);
    if (!found)
        return tg_contents_add_piece(contents, (tg_piece){.fault = TG_PIECE_MISSING}, name, strlen(name))
                   ? contents->pieces.count
                   : 0;
    tg_piece *piece = &contents->pieces.items[found->piece];
    if (!piece->fault && storage->item_size && piece->size / storage->item_size != storage->count)
        piece->fault = TG_PIECE_WRONG_SIZE;
    piece->element = contents->big_endian ? TG_ELEMENT_OTHER : storage->element;
    return found->piece + 1;
}

static bool mark_storages(naming *self, const char *folder) {
    const tg_pickle *pickle = self->pickle;
    size_t count = self->contents->pieces.count;
    listing *index = calloc(count + 1, sizeof *index);
    if (!index)
        return false;
    for (size_t at = 0; at < count; at++)
        index[at] = (listing){self->contents->pieces.items[at].name, at};
    qsort(index, count, sizeof *index, by_name);
    for (uint32_t node = 1; node < pickle->nodes.count && !self->failed; node++) {
        const tg_pickle_node *shape = &pickle->nodes.items[node];
        mark *own = &self->marks[node];
        tg_storage storage;
        if (tg_storage_describe(pickle, node, &storage)) {
            own->piece = (uint32_t)find_piece(self->contents, index, count, folder, &storage);
            own->holds = true;
            tg_reference reference = {node, own->piece - 1};
            self->failed = !own->piece || (pickle == &self->contents->pickle &&
                                           !TG_ARRAY_ADD(self->contents->references, reference));
        } else if (shape->kind == TG_NODE_TUPLE || shape->kind == TG_NODE_CALL) {
            for (uint32_t at = shape->first; at; at = pickle->links.items[at].next)
                own->holds |= pickle->links.items[at].role == TG_LINK_ARGUMENT &&
                              self->marks[pickle->links.items[at].node].holds;
        }
    }
    free(index);
    return !self->failed;
}

bool tg_storages_bind(tg_contents *contents, const tg_pickle *pickle, const char *folder) {
    naming self = {
        .contents = contents, .pickle = pickle, .steps_left = STEPS_PER_LINK * pickle->links.count};
    self.path = TG_TEXT(self.buffer);
    self.marks = calloc(pickle->nodes.count, sizeof(mark));
    bool ok = self.marks && mark_storages(&self, folder);
    if (ok)
        visit(&self, pickle->root, false, 0);
    for (uint32_t node = 1; ok && node < pickle->nodes.count; node++)
        if (self.marks[node].piece && !contents->pieces.items[self.marks[node].piece - 1].in_tensor) {
            self.path = TG_TEXT(self.buffer);
            tg_text_add(&self.path, "(%s)", contents->pieces.items[self.marks[node].piece - 1].name);
            add_tensor(&self, node);
        }
    free(self.marks);
    contents->has_optimizer |= tg_pickle_mentions(pickle, "param_groups");
    return (ok && !self.failed) ||
           tg_contents_note(contents, TG_VERIFY_UNCHECKED, "there is not enough memory to read it");
}
