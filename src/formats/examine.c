#include "formats/examine.h"

#include <string.h>

#include "formats/bytes.h"
#include "formats/formats.h"
#include "formats/scan.h"
#include "formats/sniff.h"
#include "formats/zip.h"

bool tg_examine_ends_as_zip(tg_contents *contents) {
    uint8_t end[4];
    return contents->size >= TG_ZIP_END_SIZE &&
           tg_contents_read(contents, contents->size - TG_ZIP_END_SIZE, end, 4) &&
           memcmp(end, TG_ZIP_END, 4) == 0;
}

/* The archive's offsets count from where it began, so its end tells where that was. */
uint64_t tg_examine_preamble(tg_contents *contents) {
    uint8_t locator[TG_ZIP_LOCATOR_SIZE], start[4];
    if (contents->size < TG_ZIP_END64_SIZE + sizeof locator + TG_ZIP_END_SIZE)
        return 0;
    uint64_t end64 = contents->size - TG_ZIP_END64_SIZE - sizeof locator - TG_ZIP_END_SIZE;
    if (!tg_contents_read(contents, end64 + TG_ZIP_END64_SIZE, locator, sizeof locator) ||
        memcmp(locator, TG_ZIP_LOCATOR, 4) != 0 || tg_bytes_get(locator + 8, 8) > end64)
        return 0;
    uint64_t size = end64 - tg_bytes_get(locator + 8, 8);
    return tg_contents_read(contents, size, start, 4) && memcmp(start, TG_ZIP_LOCAL, 4) == 0 ? size : 0;
}

static void read_unknown(tg_contents *contents, const uint8_t *head, size_t size, bool from_front) {
    static const uint8_t zeros[TG_SNIFF_BYTES];
    if (!tg_sniff_is_checkpoint_name(tg_path_name(contents->path)))
        return;
    /* A job may write a header of its own to an open file, and then torch.save to it. */
    uint64_t preamble = tg_examine_ends_as_zip(contents) ? tg_examine_preamble(contents) : 0;
    if (preamble) {
        tg_pytorch_read(contents, true);
        tg_contents_note(contents, TG_VERIFY_UNCHECKED,
                         "%s bytes come before its archive: unless the loader skips them, it is damaged",
                         tg_text_count((int64_t)preamble).text);
        return;
    }
    if (memcmp(head, zeros, size) == 0)
        tg_contents_note(contents, TG_VERIFY_DAMAGED,
                         "it starts with zeros, as a file does that never reached the disk");
    if (size == 1 && head[0] == 0x80)
        tg_contents_note(contents, TG_VERIFY_DAMAGED, "its pickle is cut short");
    if (tg_examine_ends_as_zip(contents))
        tg_pytorch_read(contents, from_front);
}

static void read_structure(tg_contents *contents, bool from_front) {
    uint8_t head[TG_SNIFF_BYTES];
    size_t size = (size_t)tg_bytes_least(sizeof head, contents->size);
    uint64_t offset = 0;
    if (!tg_contents_read(contents, 0, head, size))
        return;
    switch (contents->format = tg_sniff(tg_path_name(contents->path), head, size)) {
    case TG_FORMAT_PYTORCH:
    case TG_FORMAT_ZIP:
        tg_pytorch_read(contents, from_front);
        break;
    case TG_FORMAT_LEGACY:
        tg_legacy_read(contents);
        break;
    case TG_FORMAT_SAFETENSORS:
        tg_safetensors_read(contents);
        break;
    case TG_FORMAT_PICKLE: {
        /* joblib puts raw arrays between opcodes, so one that we cannot follow proves nothing. */
        tg_pickle_status status = tg_legacy_read_pickle(contents, &offset);
        bool foreign = status != TG_PICKLE_OK && contents->pickle.nodes.count &&
                       tg_pickle_mentions(&contents->pickle, "NumpyArrayWrapper");
        if (status == TG_PICKLE_CUT && !foreign)
            tg_contents_note(contents, TG_VERIFY_DAMAGED, "its pickle is cut short");
        else if (status != TG_PICKLE_OK || offset != contents->size)
            contents->format = TG_FORMAT_UNKNOWN;
        else if (tg_pickle_mentions(&contents->pickle, "storage_data")) /* a distributed checkpoint's */
            contents->has_optimizer = tg_pickle_mentions(&contents->pickle, "param_groups");
        break;
    }
    case TG_FORMAT_EMPTY:
        tg_contents_note(contents, TG_VERIFY_DAMAGED,
                         "it is empty: a save or a download stopped before it wrote anything");
        break;
    case TG_FORMAT_LFS_POINTER:
        tg_contents_note(contents, TG_VERIFY_DAMAGED,
                         "it is a Git LFS pointer, not the file itself: run `git lfs pull`");
        break;
    case TG_FORMAT_HTML:
        tg_contents_note(
            contents, TG_VERIFY_DAMAGED,
            "it is an HTML or XML page, not a checkpoint: a download saved the server's error or login page");
        break;
    default:
        read_unknown(contents, head, size, from_front);
    }
}

/* The first intact piece with bytes from `start` to `end`. Gives all of them `fault`. */
static const tg_piece *blame(tg_contents *contents, uint64_t start, uint64_t end, tg_piece_fault fault) {
    const tg_piece *first = NULL;
    for (size_t at = 0; at < contents->pieces.count; at++) {
        tg_piece *piece = &contents->pieces.items[at];
        if (!piece->fault && piece->size && piece->offset < end && piece->offset + piece->size > start) {
            piece->fault = fault;
            first = first ? first : piece;
        }
    }
    return first;
}

static void note_rewrite(tg_contents *contents, const tg_piece *first) {
    const char *name = NULL;
    for (size_t at = 0; at < contents->tensors.count && !name; at++)
        if (&contents->pieces.items[contents->tensors.items[at].piece] == first)
            name = contents->tensors.items[at].name;
    tg_contents_note(contents, TG_VERIFY_UNCHECKED,
                     "it was written to after its checksum was recorded, and now differs%s%s: unless that "
                     "was meant, it is damaged",
                     name ? " in or near tensor " : "", name ? name : "");
}

/* A file whose time has not moved was not rewritten, so any difference is damage. Once it has moved, a new
 * save cannot be told from damage, unless just one byte differs, which no new save would leave. */
static void compare(tg_contents *contents, const tg_checksum *saved, const tg_checksum *now,
                    bool written_since) {
    uint64_t offset, block = tg_checksum_block_size(now->size);
    uint8_t bits;
    if (tg_checksum_equal(saved, now)) {
        contents->covered = true;
    } else if (tg_checksum_locate(saved, now, &offset, &bits)) {
        const tg_piece *piece = blame(contents, offset, offset + 1, TG_PIECE_CHANGED);
        contents->indexed &= piece && piece->in_tensor;
        contents->covered = true;
        tg_contents_note(contents, TG_VERIFY_DAMAGED, "%s at byte %s",
                         bits & (bits - 1) ? "bits flipped" : "a bit flipped",
                         tg_text_count((int64_t)offset).text);
    } else {
        const tg_piece *first = NULL;
        for (size_t at = TG_CHECKSUM_BLOCKS; at--;)
            if (saved->blocks[at] != now->blocks[at])
                first = blame(contents, at * block, (at + 1) * block,
                              written_since ? TG_PIECE_INTACT : TG_PIECE_SUSPECT);
        contents->covered = !written_since;
        if (written_since)
            note_rewrite(contents, first);
        else
            tg_contents_note(contents, TG_VERIFY_DAMAGED, "it fails the checksum recorded when it was saved");
    }
}

void tg_examine(tg_contents *contents, const tg_verify_options *options, bool recorded, bool from_front) {
    read_structure(contents, from_front);
    if (options->only_structure) {
        contents->covered = false;
        return;
    }
    tg_checksum saved, now;
    bool written_since = false;
    recorded = recorded && !contents->covered && tg_checksum_look_up(contents->path, &saved, &written_since);
    if (recorded && saved.size != contents->size) {
        recorded = false;
        if (!written_since)
            tg_contents_note(contents, TG_VERIFY_DAMAGED, "it had %s bytes when it was saved",
                             tg_text_count((int64_t)saved.size).text);
    }
    if (tg_scan_data(contents, options, recorded ? &now : NULL) && recorded)
        compare(contents, &saved, &now, written_since);
}

bool tg_examine_open(tg_contents *contents, const char *path) {
    *contents = (tg_contents){.path = path, .file = TG_NO_FILE};
    tg_file_info info;
    tg_error error;
    if (!tg_file_describe(path, &info, &error))
        return tg_contents_note(contents, TG_VERIFY_UNCHECKED, "%s", error.text);
    if (info.kind != TG_FILE_REGULAR)
        return tg_contents_note(contents, TG_VERIFY_UNCHECKED, "it is not a regular file");
    contents->size = info.size;
    return tg_file_open(&contents->file, path, TG_OPEN_READ, &error) ||
           tg_contents_note(contents, TG_VERIFY_UNCHECKED, "%s", error.text);
}

void tg_examine_path(tg_contents *contents, const char *path, const tg_verify_options *options,
                     bool from_front) {
    tg_file_info before = {0}, after;
    tg_file_describe(path, &before, NULL);
    if (!tg_examine_open(contents, path))
        return;
    tg_examine(contents, options, true, from_front);
    if (tg_file_describe(path, &after, NULL) && after.size == before.size && after.inode == before.inode &&
        after.modified_ns == before.modified_ns)
        return;
    /* What we saw may be a save in progress, which is no damage. */
    for (size_t at = 0; at < contents->pieces.count; at++)
        contents->pieces.items[at].fault = TG_PIECE_UNREAD;
    contents->state = TG_VERIFY_WHOLE;
    contents->indexed = false;
    tg_contents_note(contents, TG_VERIFY_UNCHECKED,
                     "it changed while it was read: try again when nothing writes to it");
}
