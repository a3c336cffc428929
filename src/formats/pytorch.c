/* PyTorch's zip files. Every record is in one top folder, whose name means nothing. */
#include "formats/formats.h"

#include <string.h>

#include "formats/storages.h"
#include "formats/zip.h"

static tg_piece *find(tg_contents *contents, const char *name) {
    for (size_t at = 0; at < contents->pieces.count; at++)
        if (strcmp(contents->pieces.items[at].name, name) == 0)
            return &contents->pieces.items[at];
    return NULL;
}

static void drop_top_folder(tg_contents *contents) {
    for (size_t at = 0; at < contents->pieces.count; at++) {
        char *name = contents->pieces.items[at].name, *slash = strchr(name, '/');
        if (slash)
            memmove(name, slash + 1, strlen(slash + 1) + 1);
    }
}

static bool is_storage(const char *name) {
    return strncmp(name, "data/", 5) == 0 && !name[5 + strspn(name + 5, "0123456789")];
}

/* Whether the archive holds nothing but what torch.save writes around its pickle. */
static bool is_shell(const tg_contents *contents) {
    static const char *const names[] = {"version",   ".data/version",   ".data/serialization_id",
                                        "byteorder", ".format_version", ".storage_alignment"};
    for (size_t at = 0; at < contents->pieces.count; at++) {
        bool known = is_storage(contents->pieces.items[at].name);
        for (size_t name = 0; name < TG_COUNT(names); name++)
            known |= strcmp(contents->pieces.items[at].name, names[name]) == 0;
        if (!known)
            return false;
    }
    return true;
}

/* set_crc32_options(False) leaves every CRC at zero, and skip_data() those of the storages. */
static void find_absent_crcs(tg_contents *contents) {
    bool present[2] = {false, false};
    for (size_t at = 0; at < contents->pieces.count; at++)
        present[is_storage(contents->pieces.items[at].name)] |= contents->pieces.items[at].expected_crc != 0;
    contents->covered = true;
    for (size_t at = 0; at < contents->pieces.count; at++) {
        tg_piece *piece = &contents->pieces.items[at];
        piece->has_crc = !piece->size || present[is_storage(piece->name)];
        contents->covered &= piece->has_crc;
    }
}

static void read_byte_order(tg_contents *contents) {
    tg_piece *piece = find(contents, "byteorder");
    uint8_t *order = piece && piece->size == 3 ? tg_contents_load_piece(contents, piece) : NULL;
    contents->big_endian = order && memcmp(order, "big", 3) == 0;
    free(order);
}

/* Reads FOLDER.pkl, whose storages are in FOLDER/. The caller frees `*bytes` and `pickle`. */
static bool read_pickle(tg_contents *contents, const char *folder, uint8_t **bytes, tg_pickle *pickle) {
    char name[32];
    TG_FORMAT(name, "%s.pkl", folder);
    tg_piece *piece = find(contents, name);
    if (!piece)
        return false;
    if (!(*bytes = tg_contents_load_piece(contents, piece)))
        return tg_contents_note(
            contents, piece->fault == TG_PIECE_UNREAD ? TG_VERIFY_UNCHECKED : TG_VERIFY_DAMAGED,
            "%s, which names the tensors, %s", name, tg_piece_fault_description(piece->fault));
    return tg_storages_accept(contents, tg_pickle_read(pickle, *bytes, (size_t)piece->size), name) &&
           tg_storages_bind(contents, pickle, folder);
}

void tg_pytorch_read(tg_contents *contents, bool from_front) {
    contents->format = TG_FORMAT_PYTORCH;
    if (from_front || !tg_zip_read(contents)) {
        if (!from_front && contents->state != TG_VERIFY_DAMAGED)
            return;
        tg_zip_walk(contents);
    } else if (contents->pieces.count >= TG_PIECES_MAX) {
        return;
    }
    drop_top_folder(contents);
    find_absent_crcs(contents);
    bool has_version = find(contents, "version") || find(contents, ".data/version");
    if (!find(contents, "data.pkl")) {
        if (is_shell(contents))
            tg_contents_note(contents, TG_VERIFY_DAMAGED,
                             "it has no data.pkl: the save failed before it wrote anything");
        else if (!find(contents, ".data/version") && !find(contents, ".data/serialization_id"))
            contents->format = TG_FORMAT_ZIP;
        return; /* torch.export and torch.package have other layouts, for which the CRCs must do. */
    }
    if (!has_version)
        tg_contents_note(contents, TG_VERIFY_DAMAGED, "it has no version record, so PyTorch will refuse it");
    read_byte_order(contents);
    contents->indexed = read_pickle(contents, "data", &contents->pickle_bytes, &contents->pickle);
    for (size_t at = 0; at < contents->pieces.count; at++)
        if (strncmp(contents->pieces.items[at].name, "code/", 5) == 0)
            contents->format = TG_FORMAT_TORCHSCRIPT;
    if (contents->format == TG_FORMAT_TORCHSCRIPT && !find(contents, "constants.pkl"))
        tg_contents_note(contents, TG_VERIFY_DAMAGED, "it has no constants.pkl: the save did not finish");

    uint8_t *bytes = NULL;
    tg_pickle constants = {0};
    size_t first = contents->tensors.count;
    read_pickle(contents, "constants", &bytes, &constants);
    for (size_t at = first; at < contents->tensors.count; at++)
        contents->tensors.items[at].node = 0;
    tg_pickle_free(&constants);
    free(bytes);
}
