#include "job/folder_view.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "disk/ours.h"
#include "hunt/originals.h"
#include "job/job.h"
#include "job/ledger.h"
#include "os/owner.h"
#include "store/save.h"

#define SEPARATORS "/\\"

static tg_ours_place place_of_top(void) {
    return getenv(TG_HUNT_TRIAL_VARIABLE) ? TG_IN_HUNT : TG_IN_RUN;
}

/* The folder that --dir names or, without that option, .trainguard. */
static bool find_top(char *out) {
    char parent[TG_PATH_MAX];
    tg_text_format(out, TG_PATH_MAX, "%s", tg_job_run_folder());
    for (bool is_trial = out[0] && place_of_top() == TG_IN_HUNT; is_trial || tg_ours_is_exclusive(out);
         is_trial = false) {
        tg_path_parent(parent, out);
        memcpy(out, parent, strlen(parent) + 1);
    }
    return out[0] != '\0';
}

static bool is_exclusive(void) {
    return tg_ours_is_exclusive(tg_job_run_folder());
}

/* Copies the part of `path` that follows its first `length` bytes. False at the path's end. */
static bool next_part(char *out, const char *path, size_t length) {
    path += length + strspn(path + length, SEPARATORS);
    return *path && tg_text_format(out, TG_PATH_MAX, "%.*s", (int)strcspn(path, SEPARATORS), path);
}

/* A way down from the top, through the folders that may hold files of both. */
typedef struct {
    char path[TG_PATH_MAX];
    tg_ours_folder at;
} descent;

static void start_descent(descent *self) {
    find_top(self->path);
    self->at = (tg_ours_folder){.path = self->path, .place = place_of_top(), .attempts = tg_job_attempt()};
}

/* One step towards `target`. False once it is there, or if the next folder is not of that kind. */
static bool descend(descent *self, const char *target) {
    char name[TG_PATH_MAX];
    tg_ours_place place =
        next_part(name, target, strlen(self->path)) ? tg_ours_place_of(&self->at, name) : TG_IN_NONE;
    if (!place || !tg_path_join(self->path, self->path, name, NULL))
        return false;
    self->at.place = place;
    return true;
}

static bool has_arrived(const descent *self, const char *target) {
    return strlen(self->path) == strlen(target);
}

static bool reach(descent *self, const char *target) {
    start_descent(self);
    if (is_exclusive() || !tg_save_path_within(target, self->path))
        return false;
    while (descend(self, target))
        continue;
    return has_arrived(self, target);
}

static bool find_unshared_mark(char *out) {
    return find_top(out) && tg_path_join(out, out, TG_OURS_UNSHARED, NULL) && tg_file_exists(out);
}

/* Returns whether `folder`, which is `top` or above it, is there only for our sake. */
static bool is_only_ours(const char *folder, const char *top) {
    char path[TG_PATH_MAX], name[TG_PATH_MAX];
    for (TG_FORMAT(path, "%s", folder); next_part(name, top, strlen(path));) {
        int count = 0;
        TG_EACH_ENTRY (entry, path)
            if (++count > 1)
                break;
        if (count != 1 || !tg_path_join(path, path, name, NULL))
            return false;
    }
    descent run;
    start_descent(&run);
    return is_exclusive() || (find_unshared_mark(path) && tg_ours_is_all(&run.at, false));
}

/* `folder` is NULL if all entries are ours. */
static void hide_entries(const char *path, const tg_ours_folder *folder, tg_text *names) {
    TG_EACH_ENTRY (entry, path)
        if (!folder || strcmp(entry.name, TG_OURS_SHARED) == 0 || tg_ours_is_entry(folder, entry.name))
            tg_text_add(names, "%s/", entry.name);
}

static void list_hidden(const char *folder, bool clearing, tg_text *names) {
    char path[TG_PATH_MAX], top[TG_PATH_MAX], name[TG_PATH_MAX];
    descent way;
    if (!find_top(top) || !tg_path_resolve(path, folder, NULL))
        return;
    if (tg_save_path_within(top, path) && next_part(name, top, strlen(path))) {
        if (tg_path_join(path, path, name, NULL) && is_only_ours(path, top))
            tg_text_add(names, "%s/", name);
    } else if (is_exclusive()) {
        if (clearing && tg_save_path_within(path, top))
            hide_entries(path, NULL, names);
    } else if (reach(&way, path) &&
               (clearing || way.at.place == place_of_top() || !tg_ours_is_all(&way.at, false))) {
        hide_entries(path, &way.at, names);
    }
}

int tg_job_folder_hidden(const char *folder, int clearing, char *out, int capacity) {
    tg_text names = tg_text_over(out, (size_t)capacity);
    list_hidden(folder, clearing, &names);
    return names.cut ? -1 : (int)names.length;
}

/* The job has asked for this folder, so it gets the permissions that the job would have given it. Returns
 * whether the folder was not there before, to the job. */
static bool share(const tg_ours_folder *folder) {
    char mark[TG_PATH_MAX];
    bool is_top = folder->place == place_of_top();
    if (is_top && !find_unshared_mark(mark))
        return false;
    bool was_ours = tg_ours_is_all(folder, false);
    if (is_top)
        tg_file_remove(mark, NULL);
    else if (was_ours && tg_path_join(mark, folder->path, TG_OURS_SHARED, NULL))
        tg_owner_ensure_file(mark);
    if (is_top || was_ours)
        tg_owner_open_up(folder->path);
    return was_ours;
}

static bool share_all_the_way(const char *folder) {
    char path[TG_PATH_MAX], top[TG_PATH_MAX], name[TG_PATH_MAX];
    descent way;
    if (!find_top(top) || !tg_path_resolve(path, folder, NULL))
        return false;
    if (is_exclusive() || !tg_save_path_within(path, top))
        return tg_save_path_within(top, path) && is_only_ours(path, top);
    /* We have libraries, such as TensorBoard, write for us. */
    if (!reach(&way, path) && next_part(name, path, strlen(way.path)) && tg_ours_is_entry(&way.at, name))
        return false;
    start_descent(&way);
    bool was_ours = share(&way.at);
    while (descend(&way, path))
        was_ours = share(&way.at);
    return was_ours && has_arrived(&way, path);
}

int tg_job_folder_share(const char *folder) {
    bool is_new = share_all_the_way(folder);
    char normal[TG_PATH_MAX];
    if (is_new && tg_job_ledger_normal(normal, folder, false))
        tg_job_ledger_add_folder(normal, !tg_job_ledger_in_top());
    return is_new;
}

int tg_job_folder_leave(const char *folder) {
    char path[TG_PATH_MAX], top[TG_PATH_MAX];
    descent way;
    if (!find_top(top) || !tg_path_resolve(path, folder, NULL))
        return false;
    if (!reach(&way, path))
        return tg_save_path_within(top, path) ? is_only_ours(path, top)
                                              : is_exclusive() && tg_save_path_within(path, top);
    if (!tg_ours_is_all(&way.at, true) ||
        !tg_path_join(path, way.path, way.at.place == place_of_top() ? TG_OURS_UNSHARED : TG_OURS_SHARED,
                      NULL))
        return false;
    if (way.at.place == place_of_top())
        tg_owner_ensure_file(path);
    else if (tg_file_remove(path, NULL))
        tg_folder_remove_empty(way.path);
    return true;
}
