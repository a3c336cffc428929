#include "journal/run_parents.h"

#include <string.h>
#include <uv.h>

#include "base/text.h"
#include "disk/durable.h"
#include "disk/ours.h"
#include "host/history.h"
#include "os/owner.h"

/* Anybody could have made that name in the temporary folder, and put a run there for us to resume. */
static bool find_temporary(char *out) {
    char name[64];
    size_t size = TG_PATH_MAX;
    TG_FORMAT(name, "trainguard-%lu", tg_owner_user_number());
    return uv_os_tmpdir(out, &size) == 0 && tg_path_join(out, out, name, NULL) &&
           (!tg_file_exists(out) || tg_owner_is_trusted(out, NULL));
}

static bool find_base(char *out, tg_run_parent which) {
    if (which == TG_RUN_PARENT_TEMPORARY)
        return find_temporary(out);
    char path[TG_PATH_MAX];
    if (!tg_host_history_path(path, TG_OURS_RUNS, NULL))
        return false;
    tg_path_parent(out, path);
    return true;
}

bool tg_run_parents_find(char *out, tg_run_parent which) {
    char here[TG_PATH_MAX], name[64];
    if (which == TG_RUN_PARENT_HERE)
        return tg_path_join(out, "", TG_OURS_RUNS, NULL);
    return find_base(out, which) && tg_path_resolve(here, ".", NULL) &&
           TG_FORMAT(name, TG_OURS_RUNS "/%016llx",
                     (unsigned long long)tg_text_hash(TG_HASH_START, here, strlen(here))) &&
           tg_path_join(out, out, name, NULL);
}

/* Only a write shows that a folder takes one: root may write anywhere, but not on a read-only mount. */
static bool can_write_in(const char *folder, tg_error *error) {
    char path[TG_PATH_MAX];
    tg_durable trial;
    if (!tg_path_join(path, folder, "trial", error) || !tg_durable_begin(&trial, path, error))
        return false;
    tg_durable_abandon(&trial);
    return true;
}

static bool make(char *out, tg_run_parent which, tg_error *error) {
    char path[TG_PATH_MAX];
    if ((which != TG_RUN_PARENT_HERE && !(find_base(path, which) && tg_owner_ensure_folder(path, error))) ||
        !tg_run_parents_find(out, which) || !tg_owner_ensure_folder(out, error) || !can_write_in(out, error))
        return false;
    if (which == TG_RUN_PARENT_HERE && !tg_file_exists(TG_OURS_RUNS "/.gitignore"))
        tg_durable_write(TG_OURS_RUNS "/.gitignore", "*\n", 2, NULL);
    tg_path_parent(path, out);
    tg_file_sync_path(path, NULL);
    return true;
}

bool tg_run_parents_choose(char *out, bool for_nodes, tg_error *error) {
    return make(out, TG_RUN_PARENT_HERE, error) || make(out, TG_RUN_PARENT_STATE, NULL) ||
           (!for_nodes && make(out, TG_RUN_PARENT_TEMPORARY, NULL)) ||
           tg_error_context(error, "there is no place for a run folder, so name one with --dir");
}
