/* safetensors: the header's length, the header in JSON, then the tensors back to back, with no checksum. */
#include "formats/formats.h"

#include <string.h>

#include "formats/bytes.h"

enum { HEADER_MAX = 100000000 }; /* the format's own limit */

static const struct {
    const char *name;
    unsigned bits;
    tg_element element;
} types[] = {
    {"F32", 32, TG_ELEMENT_F32},          {"F16", 16, TG_ELEMENT_F16},
    {"BF16", 16, TG_ELEMENT_BF16},        {"F64", 64, TG_ELEMENT_F64},
    {"C64", 64, TG_ELEMENT_F32},          {"BOOL", 8, TG_ELEMENT_OTHER},
    {"U8", 8, TG_ELEMENT_OTHER},          {"I8", 8, TG_ELEMENT_OTHER},
    {"U16", 16, TG_ELEMENT_OTHER},        {"I16", 16, TG_ELEMENT_OTHER},
    {"U32", 32, TG_ELEMENT_OTHER},        {"I32", 32, TG_ELEMENT_OTHER},
    {"U64", 64, TG_ELEMENT_OTHER},        {"I64", 64, TG_ELEMENT_OTHER},
    {"F8_E4M3", 8, TG_ELEMENT_OTHER},     {"F8_E5M2", 8, TG_ELEMENT_OTHER},
    {"F8_E8M0", 8, TG_ELEMENT_OTHER},     {"F8_E4M3FNUZ", 8, TG_ELEMENT_OTHER},
    {"F8_E5M2FNUZ", 8, TG_ELEMENT_OTHER}, {"F6_E2M3", 6, TG_ELEMENT_OTHER},
    {"F6_E3M2", 6, TG_ELEMENT_OTHER},     {"F4", 4, TG_ELEMENT_OTHER},
};

static bool shape_fits(const json_t *shape, uint64_t bits, uint64_t size) {
    for (size_t at = 0; at < json_array_size(shape); at++) {
        const json_t *side = json_array_get(shape, at);
        uint64_t length = (uint64_t)json_integer_value(side);
        if (!json_is_integer(side) || length > INT64_MAX || (length && bits > UINT64_MAX / length))
            return false;
        bits *= length;
    }
    return bits % 8 == 0 && bits / 8 == size;
}

static bool add_entry(tg_contents *contents, const char *name, json_t *entry, uint64_t data) {
    const char *type;
    json_t *shape;
    json_int_t start, end;
    tg_piece piece = {.fault = TG_PIECE_MISPLACED};
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets", &start,
                    &end) == 0 &&
        json_is_array(shape) && start >= 0 && end >= start) {
        piece = (tg_piece){.offset = data + (uint64_t)start, .size = (uint64_t)(end - start)};
        size_t at = 0;
        while (at < TG_COUNT(types) && strcmp(type, types[at].name) != 0)
            at++;
        if (at == TG_COUNT(types))
            tg_contents_note(contents, TG_VERIFY_UNCHECKED,
                             "tensor %s has the type %s, which trainguard does not know", name, type);
        else if (shape_fits(shape, types[at].bits, piece.size))
            piece.element = types[at].element;
        else
            piece.fault = TG_PIECE_WRONG_SIZE;
    }
    return tg_contents_add_piece(contents, piece, name, strlen(name));
}

static int by_place(const void *one, const void *other) {
    const tg_piece *first = one, *second = other;
    if (first->offset != second->offset)
        return first->offset < second->offset ? -1 : 1;
    return (first->size > second->size) - (first->size < second->size);
}

/* The tensors must fill the rest of the file exactly. */
static void check_places(tg_contents *contents, uint64_t data) {
    uint64_t next = data;
    bool next_is_known = true;
    for (size_t at = 0; at < contents->pieces.count; at++) {
        tg_piece *piece = &contents->pieces.items[at];
        if (!piece->fault && piece->offset < next)
            piece->fault = TG_PIECE_MISPLACED;
        if (!piece->fault && piece->offset > next && next_is_known)
            tg_contents_note(contents, TG_VERIFY_DAMAGED, "its header leaves a gap before tensor %s",
                             piece->name);
        next_is_known = !piece->fault;
        if (piece->fault)
            continue;
        next = piece->offset + piece->size;
        if (next > contents->size)
            piece->fault = TG_PIECE_CUT;
    }
    if (next > contents->size)
        tg_contents_note(contents, TG_VERIFY_DAMAGED, "it is cut short by %s",
                         tg_text_size(next - contents->size).text);
    else if (next < contents->size && next_is_known)
        tg_contents_note(contents, TG_VERIFY_DAMAGED,
                         "%s follow its last tensor, so safetensors will refuse it",
                         tg_text_size(contents->size - next).text);
}

static bool read_header(tg_contents *contents, uint64_t *data) {
    uint8_t length[8];
    if (!tg_contents_read(contents, 0, length, 8))
        return false;
    uint64_t size = tg_bytes_get(length, 8);
    if (size > HEADER_MAX)
        return tg_contents_note(contents, TG_VERIFY_DAMAGED, "it does not start with a safetensors header");
    if (size > contents->size - 8)
        return tg_contents_note(contents, TG_VERIFY_DAMAGED, "it is cut short inside its header");
    uint8_t *text = tg_contents_load(contents, 8, (size_t)size);
    if (!text)
        return false;
    json_error_t error;
    contents->header = json_loadb((const char *)text, (size_t)size, JSON_ALLOW_NUL, &error);
    free(text);
    *data = 8 + size;
    if (!contents->header && (!error.text[0] || json_error_code(&error) == json_error_out_of_memory))
        return tg_contents_note(contents, TG_VERIFY_UNCHECKED, "there is not enough memory to read it");
    return json_is_object(contents->header) ||
           tg_contents_note(contents, TG_VERIFY_DAMAGED, "its header, which names the tensors, is malformed");
}

void tg_safetensors_read(tg_contents *contents) {
    contents->format = TG_FORMAT_SAFETENSORS;
    uint64_t data = 0;
    bool ok = read_header(contents, &data);
    const char *name;
    json_t *entry;
    json_object_foreach(contents->header, name, entry) {
        if (ok && strcmp(name, "__metadata__") != 0)
            ok = add_entry(contents, name, entry, data);
    }
    if (contents->pieces.count)
        qsort(contents->pieces.items, contents->pieces.count, sizeof(tg_piece), by_place);
    if (ok)
        check_places(contents, data);
    for (size_t at = 0; at < contents->pieces.count; at++) {
        name = contents->pieces.items[at].name;
        tg_tensor tensor = {.piece = at,
                            .of_optimizer = strstr(name, "exp_avg") || strstr(name, "momentum_buffer")};
        contents->has_optimizer |= tensor.of_optimizer;
        if (!(ok = ok && tg_contents_add_tensor(contents, tensor, name)))
            contents->pieces.items[at].fault = TG_PIECE_UNREAD;
    }
    contents->indexed = ok;
}
