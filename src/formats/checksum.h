/* A checksum of any file, for formats that carry none, and its record, where `trainguard verify` finds it.
 * Needs only libdeflate, so the in-job library may use it. Nothing here allocates.
 *
 * The record is an extended attribute (on Windows, an alternate stream): it follows the file through renames
 * and hard links, and no listing shows it. Where the file system has neither, it is the hidden file
 * .NAME.trainguard beside the file. tg_file_copy does not carry it: look it up and record it on the copy. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { TG_CHECKSUM_BLOCKS = 256 };

/* Plain data. All zeros is the checksum of no bytes. */
typedef struct {
    uint64_t size;
    uint64_t parity;                     /* the XOR of all 64-bit words */
    uint32_t blocks[TG_CHECKSUM_BLOCKS]; /* the CRC-32 of each block of tg_checksum_block_size(size) */
} tg_checksum;

/* Goes on with the next bytes, in pieces of any size. */
void tg_checksum_add(tg_checksum *checksum, const void *bytes, size_t size);
bool tg_checksum_file(const char *path, tg_checksum *checksum, tg_error *error);
bool tg_checksum_equal(const tg_checksum *one, const tg_checksum *other);

/* Records what the closed file at `path` holds now. With a NULL `checksum`, reads the file to find out. Call
 * it on the final path: the hidden file would not follow a staged file out of its folder. */
bool tg_checksum_record(const char *path, const tg_checksum *checksum, tg_error *error);
/* False when there is no record. `*written_since` tells whether the file's time has changed since. */
bool tg_checksum_look_up(const char *path, tg_checksum *checksum, bool *written_since);

uint64_t tg_checksum_block_size(uint64_t file_size);
/* What `bytes`, at `offset` in their file, add to the parity. */
uint64_t tg_checksum_parity(const void *bytes, size_t size, uint64_t offset);
/* True when the two differ in exactly one byte, and then says where it is and which of its bits differ. */
bool tg_checksum_locate(const tg_checksum *one, const tg_checksum *other, uint64_t *offset, uint8_t *bits);
