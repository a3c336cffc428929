/* What torch.save wrote before 1.6, and still writes on request: five pickles (a magic number, a version,
 * facts about the machine, the object, the storages' keys), then each storage as a count and its bytes. */
#include "formats/formats.h"

#include <string.h>

#include "formats/bytes.h"
#include "formats/storages.h"

/* Only reading a pickle tells where it ends, so we read more and more of the file until it does. */
tg_pickle_status tg_legacy_read_pickle(tg_contents *contents, uint64_t *offset) {
    uint64_t left = contents->size - *offset;
    for (uint64_t window = 1 << 15;; window *= 8) {
        size_t size = (size_t)tg_bytes_least(window, left);
        tg_pickle_free(&contents->pickle);
        free(contents->pickle_bytes);
        contents->pickle_bytes =
            window > TG_PICKLE_BYTES_MAX ? NULL : tg_contents_load(contents, *offset, size);
        if (!contents->pickle_bytes)
            return TG_PICKLE_TOO_LARGE;
        tg_pickle_status status = tg_pickle_read(&contents->pickle, contents->pickle_bytes, size);
        if (status != TG_PICKLE_CUT || size == left) {
            *offset += contents->pickle.size;
            return status;
        }
    }
}

static int by_key(const void *one, const void *other) {
    return strcmp(((const tg_storage *)one)->key, ((const tg_storage *)other)->key);
}

static bool add_storage(tg_contents *contents, const tg_storage *storage, uint64_t *offset) {
    char name[128];
    uint8_t count[8];
    tg_piece piece = {.offset = *offset + 8};
    TG_FORMAT(name, "data/%s", storage->key);
    if (!storage->item_size)
        return tg_contents_note(contents, TG_VERIFY_UNCHECKED,
                                "it holds a type of storage that trainguard does not know");
    if (piece.offset > contents->size ||
        storage->count > (contents->size - piece.offset) / storage->item_size) {
        piece.fault = TG_PIECE_CUT;
        *offset = contents->size;
        tg_contents_note(contents, TG_VERIFY_DAMAGED, "it is cut short");
    } else {
        piece.size = storage->count * storage->item_size;
        if (!tg_contents_read(contents, *offset, count, 8))
            piece.fault = TG_PIECE_UNREAD;
        else if (tg_bytes_get(count, 8) != storage->count)
            piece.fault = TG_PIECE_WRONG_SIZE;
        *offset = piece.offset + piece.size;
    }
    return tg_contents_add_piece(contents, piece, name, strlen(name));
}

static bool add_storages(tg_contents *contents, const tg_pickle *keys, uint64_t offset) {
    TG_ARRAY(tg_storage) storages = {0};
    tg_storage storage = {0};
    bool ok = TG_ARRAY_ADD(storages, storage);
    for (uint32_t node = 1; ok && node < contents->pickle.nodes.count; node++)
        ok = !tg_storage_describe(&contents->pickle, node, &storage) || TG_ARRAY_ADD(storages, storage);
    if (ok)
        qsort(storages.items, storages.count, sizeof storage, by_key);
    else
        tg_contents_note(contents, TG_VERIFY_UNCHECKED, "there is not enough memory to read it");
    for (uint32_t at = keys->nodes.items[keys->root].first; ok && at; at = keys->links.items[at].next) {
        tg_pickle_span key = tg_pickle_text(keys, keys->links.items[at].node);
        TG_FORMAT(storage.key, "%.*s", (int)key.size, key.bytes);
        const tg_storage *found = bsearch(&storage, storages.items, storages.count, sizeof storage, by_key);
        ok = found && key.size ? add_storage(contents, found, &offset)
                               : tg_contents_note(contents, TG_VERIFY_DAMAGED,
                                                  "its list of storages does not match its pickle");
    }
    free(storages.items);
    return ok;
}

void tg_legacy_read(tg_contents *contents) {
    contents->format = TG_FORMAT_LEGACY;
    uint64_t offset = 0;
    for (int index = 0; index < 4; index++) {
        if (!tg_storages_accept(contents, tg_legacy_read_pickle(contents, &offset), "its pickle"))
            return;
        if (index == 1 && tg_pickle_natural(&contents->pickle, contents->pickle.root) != 1001)
            tg_contents_note(contents, TG_VERIFY_DAMAGED, "its version number is wrong");
    }
    tg_contents keys = {.file = contents->file, .base = contents->base, .size = contents->size};
    contents->indexed =
        tg_storages_accept(contents, tg_legacy_read_pickle(&keys, &offset), "its list of storages") &&
        add_storages(contents, &keys.pickle, offset) && tg_storages_bind(contents, &contents->pickle, "data");
    tg_contents_free(&keys);
}
