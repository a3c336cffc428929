#include "journal/claim.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/json.h"
#include "base/text.h"
#include "os/file.h"
#include "os/owner.h"

#define NOTE "note.json"

enum { LARGEST_FILE = 1 << 20 };

json_t *tg_claim_read_file(const char *path, tg_error *error) {
    size_t size = 0;
    char *text = malloc(LARGEST_FILE + 1);
    /* Opened anew each time, and never asked for its size: only an open makes NFS drop what it has cached. */
    bool ok =
        text ? tg_file_read_part(path, 0, text, LARGEST_FILE + 1, &size, error) : tg_fail_no_memory(error);
    json_t *object = ok && size <= LARGEST_FILE ? json_loadb(text, size, 0, NULL) : NULL;
    free(text);
    if (json_integer_value(json_object_get(object, "version")) == TG_NODES_VERSION)
        return object;
    if (ok && tg_json_check_version(object, TG_NODES_VERSION, path, error))
        tg_fail(error, TG_ERROR_OTHER, "%s is damaged", path);
    json_decref(object);
    return NULL;
}

bool tg_claim_write_file(const char *path, json_t *object, bool durably, tg_error *error) {
    json_object_set_new(object, "version", json_integer(TG_NODES_VERSION));
    char *text = json_dumps(object, JSON_COMPACT);
    if (!text)
        return tg_fail_no_memory(error);
    size_t size = strlen(text);
    text[size] = '\n';
    tg_file file = TG_NO_FILE;
    bool ok = tg_file_open(&file, path, TG_OPEN_CREATE, error) &&
              ((tg_file_write(file, text, size + 1, error) && (!durably || tg_file_sync(file, error))) ||
               tg_error_context(error, "%s", path));
    tg_file_close(&file);
    free(text);
    return ok;
}

json_t *tg_claim_read(const char *folder, const char *name, tg_error *error) {
    char path[TG_PATH_MAX];
    if (TG_FORMAT(path, "%s/" TG_NODES_FOLDER "/%s/" NOTE, folder, name))
        return tg_claim_read_file(path, error);
    tg_fail(error, TG_ERROR_OTHER, "the run folder's path is too long");
    return NULL;
}

/* A folder with a file in it is renamed into place. That cannot replace another such folder, and shows the
 * name and its note in one step. */
bool tg_claim_make(const char *folder, const char *name, json_t *note, tg_error *error) {
    char nodes[TG_PATH_MAX], staged[TG_PATH_MAX], target[TG_PATH_MAX], path[TG_PATH_MAX];
    uint64_t random;
    tg_figure token;
    if (uv_random(NULL, NULL, &random, sizeof random, 0, NULL) != 0)
        return tg_fail(error, TG_ERROR_OTHER, "the system gives no random numbers");
    TG_FORMAT(token.text, ".%016llx", (unsigned long long)random);
    json_object_set_new(note, "token", json_string(token.text + 1));
    if (!tg_path_join(nodes, folder, TG_NODES_FOLDER, error) || !tg_path_join(target, nodes, name, error) ||
        !tg_path_join(staged, nodes, token.text, error) || !tg_path_join(path, staged, NOTE, error) ||
        !tg_owner_ensure_folder(nodes, error) || !tg_owner_ensure_folder(staged, error))
        return false;
    bool moved = tg_claim_write_file(path, note, true, error) && tg_file_sync_path(staged, error) &&
                 tg_file_rename(staged, target, error);
    if (moved) {
        tg_file_sync_path(nodes, NULL);
        return true;
    }
    tg_file_remove(staged, NULL);
    /* NFS reports a rename that worked as failed when its answer was lost and it was sent again. */
    json_t *standing = tg_claim_read(folder, name, NULL);
    bool ours = json_equal(json_object_get(standing, "token"), json_object_get(note, "token"));
    if (standing && !ours)
        tg_fail(error, TG_ERROR_EXISTS, "%s is another node's", target);
    json_decref(standing);
    return ours;
}
