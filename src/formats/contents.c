#include "formats/contents.h"

#include <libdeflate.h>
#include <string.h>

void tg_contents_clean(char *out, size_t capacity, const char *text) {
    tg_text clean = tg_text_over(out, capacity);
    tg_text_add_clean(&clean, text, strlen(text));
    while ((out = strpbrk(out, "\n\t")))
        *out = '?';
}

bool tg_contents_note(tg_contents *contents, tg_verify_state state, const char *format, ...) {
    if (state <= contents->state)
        return false;
    tg_text text = TG_TEXT_OF(sizeof contents->reason);
    TG_TEXT_ADD_ARGUMENTS(&text, format);
    tg_contents_clean(contents->reason, sizeof contents->reason, text.data);
    contents->state = state;
    return false;
}

static bool out_of_memory(tg_contents *contents) {
    return tg_contents_note(contents, TG_VERIFY_UNCHECKED, "there is not enough memory to read it");
}

static char *copy_name(tg_contents *contents, size_t count, const char *name, size_t size) {
    if (count >= TG_PIECES_MAX) {
        tg_contents_note(contents, TG_VERIFY_UNCHECKED, "it is past the limit of %s tensors or records",
                         tg_text_count(TG_PIECES_MAX).text);
        return NULL;
    }
    char *copy = calloc(size + 1, 1);
    return copy ? memcpy(copy, name, size) : NULL;
}

bool tg_contents_add_piece(tg_contents *contents, tg_piece piece, const char *name, size_t name_size) {
    piece.name = copy_name(contents, contents->pieces.count, name, name_size);
    if (piece.name && TG_ARRAY_ADD(contents->pieces, piece))
        return true;
    free(piece.name);
    return out_of_memory(contents);
}

bool tg_contents_add_tensor(tg_contents *contents, tg_tensor tensor, const char *name) {
    char clean[TG_TENSOR_NAME_MAX];
    tg_contents_clean(clean, sizeof clean, name);
    contents->pieces.items[tensor.piece].in_tensor = true;
    tensor.name = copy_name(contents, contents->tensors.count, clean, strlen(clean));
    if (tensor.name && TG_ARRAY_ADD(contents->tensors, tensor))
        return true;
    free(tensor.name);
    return out_of_memory(contents);
}

bool tg_contents_read(tg_contents *contents, uint64_t offset, void *buffer, size_t size) {
    tg_error error;
    size_t got;
    if (offset > contents->size || size > contents->size - offset) {
        tg_contents_note(contents, TG_VERIFY_DAMAGED, "it is cut short");
    } else if (!tg_file_read_at(contents->file, contents->base + offset, buffer, size, &got, &error)) {
        tg_contents_note(contents, TG_VERIFY_UNCHECKED, "%s", error.text);
    } else if (got < size) {
        tg_contents_note(contents, TG_VERIFY_UNCHECKED, "it shrank while it was read");
    } else {
        return true;
    }
    return false;
}

uint8_t *tg_contents_load(tg_contents *contents, uint64_t offset, size_t size) {
    uint8_t *bytes = calloc(size + 1, 1);
    if (!bytes)
        out_of_memory(contents);
    else if (tg_contents_read(contents, offset, bytes, size))
        return bytes;
    free(bytes);
    return NULL;
}

/* libdeflate does not stream, hence the limit on what we inflate. */
static uint8_t *inflate_piece(tg_contents *contents, tg_piece *piece) {
    uint8_t *packed = tg_contents_load(contents, piece->offset, (size_t)piece->deflated_size);
    uint8_t *bytes = calloc((size_t)piece->size + 1, 1);
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool ok = packed && bytes && inflater;
    if (!ok) {
        out_of_memory(contents);
    } else if (libdeflate_deflate_decompress(inflater, packed, (size_t)piece->deflated_size, bytes,
                                             (size_t)piece->size, NULL) != LIBDEFLATE_SUCCESS) {
        piece->fault = TG_PIECE_WRONG_CRC;
        ok = false;
    }
    libdeflate_free_decompressor(inflater);
    free(packed);
    if (ok)
        return bytes;
    free(bytes);
    return NULL;
}

uint8_t *tg_contents_load_piece(tg_contents *contents, tg_piece *piece) {
    uint8_t *bytes = NULL;
    if (piece->fault)
        return NULL;
    if (piece->size > TG_INFLATED_MAX || piece->deflated_size > TG_INFLATED_MAX)
        tg_contents_note(contents, TG_VERIFY_UNCHECKED,
                         "%s is past the limit of 1 GiB for a pickle or a compressed record", piece->name);
    else if (piece->deflated_size)
        bytes = inflate_piece(contents, piece);
    else
        bytes = tg_contents_load(contents, piece->offset, (size_t)piece->size);
    if (bytes && piece->has_crc && libdeflate_crc32(0, bytes, (size_t)piece->size) != piece->expected_crc) {
        piece->fault = TG_PIECE_WRONG_CRC;
        free(bytes);
        return NULL;
    }
    if (!bytes && !piece->fault)
        piece->fault = TG_PIECE_UNREAD;
    return bytes;
}

tg_piece_fault tg_contents_tensor_fault(const tg_contents *contents, size_t index) {
    tg_piece_fault fault;
    do
        fault = contents->pieces.items[contents->tensors.items[index++].piece].fault;
    while (!fault && index < contents->tensors.count && contents->tensors.items[index].continues);
    return fault;
}

void tg_contents_free(tg_contents *contents) {
    for (size_t at = 0; at < contents->pieces.count; at++)
        free(contents->pieces.items[at].name);
    for (size_t at = 0; at < contents->tensors.count; at++)
        free(contents->tensors.items[at].name);
    free(contents->pieces.items);
    free(contents->tensors.items);
    free(contents->references.items);
    free(contents->pickle_bytes);
    tg_pickle_free(&contents->pickle);
    json_decref(contents->header);
}

const char *tg_piece_fault_description(tg_piece_fault fault) {
    static const char *const words[] = {
        [TG_PIECE_INTACT] = "is intact",
        [TG_PIECE_MISSING] = "is not in the file",
        [TG_PIECE_CUT] = "is cut off",
        [TG_PIECE_MISPLACED] = "is not where the file's index puts it",
        [TG_PIECE_WRONG_SIZE] = "has the wrong size",
        [TG_PIECE_WRONG_CRC] = "fails its CRC",
        [TG_PIECE_CHANGED] = "differs from what was saved",
        [TG_PIECE_SUSPECT] = "lies in a stretch that differs from what was saved",
        [TG_PIECE_ZEROED] = "lies in the zeros that fill the end of the file",
        [TG_PIECE_UNREAD] = "could not be read",
    };
    return words[fault];
}
