/* What one checkpoint file holds, in the same terms for every format: pieces, which are stretches of its
 * bytes, and the tensors that live in them. A format's reader fills this in, the scan reads the pieces, and
 * verify and salvage draw their conclusions. The contents own every pointer in them, but not the file. */
#pragma once

#include <jansson.h>

#include "base/array.h"
#include "base/text.h"
#include "formats/pickle.h"
#include "formats/values.h"
#include "formats/verify.h"
#include "os/file.h"

enum { TG_PIECES_MAX = 1 << 22, TG_INFLATED_MAX = 1 << 30 };

typedef enum {
    TG_PIECE_INTACT,
    TG_PIECE_MISSING,
    TG_PIECE_CUT,
    TG_PIECE_MISPLACED,
    TG_PIECE_WRONG_SIZE,
    TG_PIECE_WRONG_CRC,
    TG_PIECE_CHANGED, /* since its checksum was recorded */
    TG_PIECE_SUSPECT, /* it shares a block of that checksum with a change */
    TG_PIECE_ZEROED,
    TG_PIECE_UNREAD,
} tg_piece_fault;

typedef struct {
    char *name;
    uint64_t offset, size;
    uint64_t deflated_size; /* 0 when it is stored as it is */
    uint32_t expected_crc, crc;
    bool has_crc, in_tensor;
    bool has_zero_page;
    tg_element element;
    unsigned values; /* TG_VALUES_ flags */
    tg_piece_fault fault;
} tg_piece;

/* A tensor in several pieces (a sparse one) has one of these for each, all in a row. */
typedef struct {
    char *name; /* clean, on one line */
    size_t piece;
    uint32_t node;  /* that builds it, in the pickle */
    bool continues; /* the one before */
    bool of_optimizer;
} tg_tensor;

/* A node of the pickle that stands for a piece. */
typedef struct {
    uint32_t node, piece;
} tg_reference;

typedef struct {
    const char *path;
    tg_file file;
    uint64_t base, size; /* the part of the file that is the checkpoint; all offsets start from `base` */

    tg_format format;
    TG_ARRAY(tg_piece) pieces;
    TG_ARRAY(tg_tensor) tensors;
    bool indexed; /* `tensors` is complete, and their names and shapes can be believed */
    bool covered; /* a checksum vouches for the data */
    bool has_optimizer, big_endian;
    tg_verify_state state; /* the worst finding about the file as a whole, and the first of its kind */
    char reason[400];

    /* What salvage writes anew. */
    uint8_t *pickle_bytes;
    tg_pickle pickle;
    TG_ARRAY(tg_reference) references;
    json_t *header;
} tg_contents;

/* All three return false when they note something. */
bool tg_contents_note(tg_contents *contents, tg_verify_state state, const char *format, ...) TG_PRINTF(3, 4);
bool tg_contents_add_piece(tg_contents *contents, tg_piece piece, const char *name, size_t name_size);
bool tg_contents_add_tensor(tg_contents *contents, tg_tensor tensor, const char *name);

/* Fails, with a note, unless all `size` bytes are there. */
bool tg_contents_read(tg_contents *contents, uint64_t offset, void *buffer, size_t size);
/* Reads bytes of the file into memory that the caller frees. A NUL follows the bytes. */
uint8_t *tg_contents_load(tg_contents *contents, uint64_t offset, size_t size);
/* Inflates the piece if need be, and checks its CRC. NULL leaves a fault on it. */
uint8_t *tg_contents_load_piece(tg_contents *contents, tg_piece *piece);
/* Returns the first fault among the pieces of the tensor that starts at `index`. */
tg_piece_fault tg_contents_tensor_fault(const tg_contents *contents, size_t index);
void tg_contents_free(tg_contents *contents);

/* To follow a name: "fails its CRC". */
const char *tg_piece_fault_description(tg_piece_fault fault);
/* Copies untrusted text so that it is clean and on one line. */
void tg_contents_clean(char *out, size_t capacity, const char *text);
