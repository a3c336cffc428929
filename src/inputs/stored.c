#include "inputs/stored.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "base/json.h"
#include "base/secrets.h"
#include "disk/durable.h"
#include "inputs/paths.h"
#include "journal/run_folder.h"
#include "os/owner.h"
#include "store/room.h"

#define INDEX "index.json"

enum { VERSION = 1, SHORTEST_TOKEN = 24 };
enum { UNSEEN, SECRET, PLAIN }; /* fates */

typedef struct {
    char path[TG_PATH_MAX];
    tg_inputs_file file;
} entry;

static const char *kind_name(int kind) {
    static const char *const names[] = {"code", "text", "package", "binary", "script", "mentioned"};
    return kind >= 0 && kind < TG_INPUTS_KINDS ? names[kind] : NULL;
}

static const tg_field entry_fields[] = {
    FIELD(entry, "path", TEXT, path),
    CHOOSE(entry, "kind", file.kind, kind_name),
    FIELD(entry, "site", HEX, file.site),
    FIELD(entry, "digest", HEX, file.digest),
    FIELD(entry, "modified_ns", INT64, file.modified_ns),
    FIELD(entry, "attempt", INT32, file.attempt),
    FIELD(entry, "time", REAL, file.time),
    FIELD(entry, "revised", FLAG, file.revised),
    FIELD(entry, "reread", FLAG, file.reread),
    FIELD(entry, "written", REAL, file.written),
    FIELD(entry, "write_stands", FLAG, file.write_stands),
    {0},
};

static const tg_field record_fields[] = {
    FIELD(tg_inputs_record, "variables", WORDS, variables.values),
    FIELD(tg_inputs_record, "secrets", WORDS, variables.secrets),
    FIELD(tg_inputs_record, "edited_attempt", INT32, edited_attempt),
    FIELD(tg_inputs_record, "edits", TEXT, edits),
    {0},
};

static bool copy_path(char *out, const char *folder, uint64_t digest) {
    return tg_text_format(out, TG_PATH_MAX, "%s/copy-%016llx", folder, (unsigned long long)digest);
}

static void load_entry(tg_inputs_table *table, const json_t *json, const char *folder) {
    entry loaded = {0};
    char path[TG_PATH_MAX];
    tg_inputs_content copy = {0};
    if (!tg_fields_read(json, entry_fields, &loaded) || !loaded.path[0])
        return;
    /* Copies are not flushed, so a power cut may have damaged one. */
    if (copy_path(path, folder, loaded.file.digest) && tg_inputs_read(&copy, path, TG_INPUTS_CODE) &&
        copy.digest != loaded.file.digest) {
        free(copy.bytes);
        copy.bytes = NULL;
    }
    copy.digest = loaded.file.digest;
    copy.info.modified_ns = loaded.file.modified_ns;
    loaded.file.real = tg_inputs_real_hash(loaded.path);
    tg_inputs_add(table, &loaded.file, loaded.path, &copy);
    free(copy.bytes);
}

bool tg_inputs_load(tg_inputs_record *record, const char *node_folder, tg_error *error) {
    char folder[TG_PATH_MAX], path[TG_PATH_MAX];
    tg_inputs_content index;
    if (!tg_path_join(folder, node_folder, TG_RUN_FOLDER_INPUTS, error) ||
        !tg_path_join(path, folder, INDEX, error))
        return false;
    if (!tg_inputs_read(&index, path, TG_INPUTS_CODE))
        return true;
    json_t *json = index.bytes ? json_loadb(index.bytes, (size_t)index.info.size, 0, NULL) : NULL;
    const json_t *files = json_object_get(json, "files");
    bool ok = tg_json_check_version(json, VERSION, path, error) &&
              ((json_object_get(json, "version") && tg_fields_read(json, record_fields, record)) ||
               tg_fail(error, TG_ERROR_OTHER, "%s is damaged", path));
    for (size_t at = 0; ok && at < json_array_size(files); at++)
        load_entry(record->table, json_array_get(files, at), folder);
    record->exists = ok;
    json_decref(json);
    free(index.bytes);
    return ok;
}

/* A copy is worth little beside a leak, so even a commit's hash is enough to keep a file off the disk. */
static bool has_token(const char *text) {
    for (size_t letters = 0, digits = 0;; text++) {
        if (isalnum((unsigned char)*text)) {
            *(isdigit((unsigned char)*text) ? &digits : &letters) += 1;
            continue;
        }
        if (digits >= 3 && letters >= 3 && digits + letters >= SHORTEST_TOKEN)
            return true;
        if (!*text)
            return false;
        letters = digits = 0;
    }
}

static void write_copy(const char *node_folder, const char *folder, const tg_inputs_file *file,
                       const char *kept) {
    char path[TG_PATH_MAX];
    tg_file_info info;
    tg_file copy;
    if (!copy_path(path, folder, file->digest) ||
        (tg_file_describe(path, &info, NULL) && info.size == file->size) ||
        !tg_room_allows(node_folder, file->size) || !tg_file_open(&copy, path, TG_OPEN_CREATE, NULL))
        return;
    bool ok = tg_file_write(copy, kept, (size_t)file->size, NULL);
    tg_file_close(&copy);
    if (!ok)
        tg_file_remove(path, NULL);
}

static uint8_t store_content(const tg_inputs_table *table, const tg_inputs_file *file,
                             const char *node_folder, const char *folder) {
    const char *kept = tg_inputs_kept(table, file);
    if (tg_inputs_keeps(file) && tg_inputs_is_named_as_secret(tg_inputs_path(table, file)))
        return SECRET;
    if (kept && (tg_secrets_in_text(kept, (size_t)file->size) || has_token(kept)))
        return SECRET;
    if (kept)
        write_copy(node_folder, folder, file, kept);
    return PLAIN;
}

bool tg_inputs_store(tg_inputs_record *record, const char *node_folder, tg_error *error) {
    char folder[TG_PATH_MAX], path[TG_PATH_MAX];
    if (!tg_path_join(folder, node_folder, TG_RUN_FOLDER_INPUTS, error) ||
        !tg_path_join(path, folder, INDEX, error) || !tg_owner_ensure_folder(folder, error))
        return false;
    json_t *files = json_array(), *json = json_pack("{s:i, s:o}", "version", VERSION, "files", files);
    if (!json)
        return tg_fail_no_memory(error);
    TG_INPUTS_EACH (file, record->table) {
        uint8_t *fate = &record->fates[file - record->table->files];
        const char *kept = tg_inputs_kept(record->table, file);
        if (*fate == UNSEEN && kept)
            tg_inputs_variables_note(&record->variables, kept, record->is_kept);
        *fate = *fate == UNSEEN ? store_content(record->table, file, node_folder, folder) : *fate;
        entry stored;
        memcpy(&stored.file, file, sizeof *file);
        stored.file.digest = *fate == SECRET ? 0 : file->digest;
        TG_FORMAT(stored.path, "%s", tg_inputs_path(record->table, file));
        if (kind_name(stored.file.kind))
            json_array_append_new(files, tg_fields_write(json_object(), entry_fields, &stored));
    }
    tg_fields_write(json, record_fields, record);
    char *text = json_dumps(json, JSON_COMPACT);
    bool ok = text ? tg_durable_write(path, text, strlen(text), error) : tg_fail_no_memory(error);
    free(text);
    json_decref(json);
    return ok;
}
