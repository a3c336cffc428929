/* The names of the files in a run folder. */
#include <string.h>

#include "base/text.h"
#include "journal/run_folder.h"
#include "os/owner.h"

bool tg_run_folder_node_file(char *out, const char *path, tg_node_file file, int node, tg_error *error) {
    static const char *const stems[] = {"journal", "supervisor", "job"};
    tg_figure name;
    TG_FORMAT(name.text, "%s.%d.%s", stems[file], node, file == TG_NODE_JOURNAL ? "jsonl" : "lock");
    return tg_path_join(out, path, name.text, error);
}

bool tg_run_folder_node_path(char *out, const char *path, int node, tg_error *error) {
    tg_figure name;
    TG_FORMAT(name.text, "node-%d", node);
    return node ? tg_path_join(out, path, name.text, error) : tg_path_join(out, "", path, error);
}

bool tg_run_folder_attempt_path(char *out, const char *path, int attempt, const char *name, tg_error *error) {
    char inner[128];
    TG_FORMAT(inner, TG_OURS_PREFIX "attempt-%d", attempt);
    size_t unused = tg_file_exists_in(path, inner) ? 0 : strlen(TG_OURS_PREFIX);
    TG_FORMAT(inner, TG_OURS_PREFIX "attempt-%d%s%s", attempt, name[0] ? "/" : "", name);
    return tg_path_join(out, path, inner + unused, error);
}

bool tg_run_folder_make_attempt(char *out, const char *path, int attempt, tg_error *error) {
    char name[64];
    TG_FORMAT(name, TG_OURS_PREFIX "attempt-%d", attempt);
    const char *usual = name + strlen(TG_OURS_PREFIX);
    bool is_taken = !tg_ours_is_exclusive(path) && tg_file_exists_in(path, usual);
    return tg_owner_ensure_folder(path, error) && tg_path_join(out, path, is_taken ? name : usual, error) &&
           tg_owner_ensure_folder(out, error);
}

bool tg_run_folder_free_name(char *out, const char *path, const char *name, tg_error *error) {
    char other[128];
    TG_FORMAT(other, TG_OURS_PREFIX "%s", name);
    bool is_taken = tg_file_exists_in(path, name) &&
                    !tg_ours_is_entry(&(tg_ours_folder){.path = path, .place = TG_IN_RUN}, name);
    return tg_path_join(out, path, is_taken ? other : name, error);
}
