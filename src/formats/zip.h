/* Reads a zip file's records into pieces, sorted by offset and named as in the archive. It is as strict as
 * PyTorch's reader, which refuses or misreads some archives that Python's zipfile accepts. */
#pragma once

#include "formats/contents.h"

#define TG_ZIP_LOCAL "PK\3\4"
#define TG_ZIP_DESCRIPTOR "PK\7\10"
#define TG_ZIP_ENTRY "PK\1\2"
#define TG_ZIP_END "PK\5\6"
#define TG_ZIP_END64 "PK\6\6"
#define TG_ZIP_LOCATOR "PK\6\7"

/* The sizes of those structures' fixed parts. */
enum {
    TG_ZIP_LOCAL_SIZE = 30,
    TG_ZIP_ENTRY_SIZE = 46,
    TG_ZIP_END_SIZE = 22,
    TG_ZIP_END64_SIZE = 56,
    TG_ZIP_LOCATOR_SIZE = 20
};
enum { TG_ZIP_HAS_DESCRIPTOR = 8, TG_ZIP_DEFLATED = 8, TG_ZIP_ALIGNMENT = 64 };

/* Lists a zip's pieces from the directory at its end. Returns false, having added none, when there is no
 * directory to use. */
bool tg_zip_read(tg_contents *contents);
/* Lists a zip's pieces from the front, header by header, for a file whose directory is lost. */
void tg_zip_walk(tg_contents *contents);

/* Replaces each of the numbers that is saturated with its value from the zip64 field among `extra`. */
void tg_zip_widen(const uint8_t *extra, size_t size, uint64_t *numbers, size_t count);
/* Sets the piece's sizes, or its fault if they cannot be right. */
void tg_zip_size_piece(const tg_contents *contents, tg_piece *piece, uint64_t method, uint64_t size,
                       uint64_t packed);
