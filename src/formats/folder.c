#include "formats/folder.h"

#include <string.h>

#include "base/text.h"
#include "formats/sniff.h"
#include "os/file.h"

static int by_name(const void *one, const void *other) {
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

const char *tg_folder_find(const tg_folder *folder, const char *prefix, const char *suffix) {
    for (size_t at = 0; at < folder->names.count; at++)
        if (tg_text_starts_with(folder->names.items[at], prefix) &&
            tg_sniff_ends_with(folder->names.items[at], suffix))
            return folder->names.items[at];
    return NULL;
}

bool tg_folder_has(const tg_folder *folder, const char *name) {
    return folder->names.count &&
           bsearch(&name, folder->names.items, folder->names.count, sizeof name, by_name);
}

bool tg_folder_read(tg_folder *folder, const char *path, tg_error *error) {
    *folder = (tg_folder){.path = path};
    tg_listing entry = tg_listing_open(path, error);
    bool ok = entry.handle != NULL;
    while (ok && tg_listing_next(&entry)) {
        char *copy = strdup(entry.name);
        if (!copy || !TG_ARRAY_ADD(folder->names, copy)) {
            free(copy);
            ok = tg_fail_no_memory(error);
        }
    }
    tg_listing_close(&entry);
    if (folder->names.count)
        qsort(folder->names.items, folder->names.count, sizeof(char *), by_name);
    return ok;
}

void tg_folder_free(tg_folder *folder) {
    for (size_t at = 0; at < folder->names.count; at++)
        free(folder->names.items[at]);
    free(folder->names.items);
}
