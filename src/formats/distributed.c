/* torch.distributed.checkpoint: each rank writes .distcp files, which are torch.save archives back to back.
 * Last comes .metadata, a pickle whose `storage_data` gives each item's file, offset and length. */
#include "formats/folder.h"

#include <string.h>

#include "formats/examine.h"
#include "formats/formats.h"
#include "formats/result.h"
#include "formats/sniff.h"
#include "formats/storages.h"

bool tg_distributed_recognise(const tg_folder *folder) {
    if (tg_folder_find(folder, "", ".distcp"))
        return true;
    char path[TG_PATH_MAX] = "";
    uint8_t head[2];
    tg_contents contents = {.file = TG_NO_FILE};
    bool is_pickle = tg_folder_has(folder, ".metadata") &&
                     tg_path_join(path, folder->path, ".metadata", NULL) &&
                     tg_examine_open(&contents, path) && tg_contents_read(&contents, 0, head, 2) &&
                     tg_sniff("", head, 2) == TG_FORMAT_PICKLE;
    tg_file_close(&contents.file);
    return is_pickle;
}

static void check_item(const tg_folder *folder, const tg_pickle *pickle, uint32_t index, uint32_t place,
                       const tg_verify_options *options, tg_verify_result *result) {
    char name[TG_TENSOR_NAME_MAX], file[256], path[TG_PATH_MAX] = "";
    tg_pickle_span text = tg_pickle_text(pickle, tg_pickle_get(pickle, index, "fqn"));
    TG_FORMAT(name, "%.*s", (int)text.size, text.bytes);
    text = tg_pickle_text(pickle, tg_pickle_get(pickle, place, "relative_path"));
    TG_FORMAT(file, "%.*s", (int)text.size, text.bytes);
    int64_t offset = tg_pickle_natural(pickle, tg_pickle_get(pickle, place, "offset"));
    int64_t length = tg_pickle_natural(pickle, tg_pickle_get(pickle, place, "length"));
    if (!text.size || offset < 0 || length < 0) {
        tg_result_note(result, TG_VERIFY_DAMAGED, "its metadata does not say where %s is", name);
        return;
    }
    /* Only a name from the listing is opened, so the metadata cannot lead out of the folder. */
    if (!tg_folder_has(folder, file)) {
        tg_result_note(result, TG_VERIFY_DAMAGED, "%s is missing, which holds %s", file, name);
        return;
    }
    tg_contents contents;
    tg_path_join(path, folder->path, file, NULL);
    bool transformed = tg_pickle_child(pickle, tg_pickle_get(pickle, place, "transform_descriptors"), 0);
    if (tg_examine_open(&contents, path) && (uint64_t)offset + (uint64_t)length > contents.size)
        tg_contents_note(&contents, TG_VERIFY_DAMAGED, "it is cut short, before the end of %s", name);
    contents.base = (uint64_t)offset;
    contents.size = (uint64_t)length;
    if (!contents.state && transformed)
        tg_contents_note(&contents, TG_VERIFY_UNCHECKED, "%s is compressed or encrypted by an extension",
                         name);
    if (!contents.state)
        tg_examine(&contents, options, false, false);
    tg_verify_result item;
    tg_result_conclude(&item, &contents, name);
    item.files = 0;
    char label[sizeof file + sizeof name + 8];
    TG_FORMAT(label, strstr(item.reason, name) ? "%s" : "%s, item %s", file, name);
    tg_result_add(result, &item, label);
    tg_file_close(&contents.file);
    tg_contents_free(&contents);
}

static void check_metadata(const tg_folder *folder, const char *name, const tg_verify_options *options,
                           tg_verify_result *result) {
    char path[TG_PATH_MAX] = "";
    tg_contents contents;
    uint64_t offset = 0;
    tg_path_join(path, folder->path, name, NULL);
    if (tg_examine_open(&contents, path) &&
        tg_storages_accept(&contents, tg_legacy_read_pickle(&contents, &offset), "its pickle")) {
        const tg_pickle *pickle = &contents.pickle;
        const tg_link *links = pickle->links.items;
        uint32_t items = tg_pickle_get(pickle, pickle->root, "storage_data");
        if (!items)
            tg_contents_note(&contents, TG_VERIFY_DAMAGED, "it lists no storage");
        for (uint32_t at = pickle->nodes.items[items].first; at; at = links[at].next)
            if (links[at].role == TG_LINK_KEY)
                check_item(folder, pickle, links[at].node, links[links[at].next].node, options, result);
        result->has_optimizer |= tg_pickle_mentions(pickle, "param_groups");
    }
    if (contents.state)
        tg_result_note(result, contents.state, "%s: %s", name, contents.reason);
    tg_file_close(&contents.file);
    tg_contents_free(&contents);
}

void tg_distributed_check(const tg_folder *folder, const tg_verify_options *options,
                          tg_verify_result *result) {
    if (!tg_folder_find(folder, "", ".metadata"))
        tg_result_note(result, TG_VERIFY_DAMAGED,
                       ".metadata is missing: the save did not finish, or a copy left hidden files out");
    /* Ranks that save without collectives each write their own, as __RANK.metadata. */
    for (size_t at = 0; at < folder->names.count; at++) {
        const char *name = folder->names.items[at];
        bool is_metadata = tg_sniff_ends_with(name, ".metadata") && strncmp(name, "._", 2) != 0;
        if (is_metadata)
            check_metadata(folder, name, options, result);
        result->files += is_metadata || tg_sniff_ends_with(name, ".distcp");
    }
}

/* Without the metadata, each archive is found from the end of the one after it. */
void tg_distributed_check_data(const char *path, const tg_verify_options *options, tg_verify_result *result) {
    tg_contents whole;
    *result = TG_RESULT_START(TG_FORMAT_DISTRIBUTED);
    if (!tg_examine_open(&whole, path))
        tg_result_note(result, whole.state, "%s", whole.reason);
    for (size_t count = 1; whole.size && !whole.state && result->state != TG_VERIFY_DAMAGED; count++) {
        if (!tg_examine_ends_as_zip(&whole)) {
            tg_result_note(result, TG_VERIFY_UNCHECKED,
                           "only its folder's metadata can say what it should hold");
            break;
        }
        uint64_t start = tg_examine_preamble(&whole);
        tg_contents contents = {.path = path, .file = whole.file, .base = start, .size = whole.size - start};
        tg_verify_result item;
        char name[64];
        TG_FORMAT(name, "number %zu from its end", count);
        tg_examine(&contents, options, false, false);
        tg_result_conclude(&item, &contents, name);
        tg_result_add(result, &item, "");
        tg_contents_free(&contents);
        whole.size = start;
    }
    result->files = 1;
    tg_file_close(&whole.file);
}
