/* Makes a set of held files.
 *
 * A link outlasts a removal and a rename, and costs nothing. It does not outlast a write into the file. The
 * job's Python tells us of such a write in time (job/ledger.h), but a shell and native code do not. So what
 * they wrote is copied, and so are logs, which a shell may start afresh and which a resume cuts. */
#include <string.h>

#include "base/text.h"
#include "disk/content.h"
#include "disk/durable.h"
#include "ledger/held.h"
#include "ledger/piped_logs.h"
#include "os/owner.h"
#include "store/generation_name.h"

/* A log past the first size is data, such as an inference's answers. More unseen files than the second are a
 * cache, or a data set that was unpacked. */
enum { LARGEST_COPIED_LOG = 64 << 20, MOST_UNSEEN_COPIES = 2000 };

typedef struct {
    const tg_held_request *request;
    const tg_ledger *ledger;
    const char *set;
    tg_held_answer *answer;
    tg_file list;
    int count, unseen_copies;
    int64_t newest_ns, last_mark_ns;
    char files[TG_PATH_MAX]; /* the ledger's folder */
} securing;

/* A file on another disk than the run folder is held in a hidden folder, as high on that disk as we may
 * write. */
static bool find_folder_on_its_disk(char *out, const securing *self, const char *path, uint64_t device) {
    char here[TG_PATH_MAX], parent[TG_PATH_MAX], highest[TG_PATH_MAX] = "", name[64];
    tg_file_info info;
    tg_path_parent(here, path);
    for (; tg_path_parent(parent, here), strlen(parent) < strlen(here); TG_FORMAT(here, "%s", parent))
        if (tg_file_describe(parent, &info, NULL) && info.device == device && tg_file_is_writable(parent))
            TG_FORMAT(highest, "%s", parent);
    TG_FORMAT(name, ".trainguard-held-%016llx",
              (unsigned long long)tg_text_hash(TG_HASH_START, self->set, strlen(self->set)));
    return highest[0] && !tg_ledger_covers(self->ledger, TG_ENTRY_FOLDER, highest) &&
           tg_path_join(out, highest, name, NULL) && tg_owner_ensure_folder(out, NULL);
}

static bool link_file(char *held, const securing *self, const char *path, const tg_file_info *info) {
    char elsewhere[TG_PATH_MAX];
    if (tg_file_link(path, held, NULL))
        return true;
    bool ok = info->size > TG_SMALL_FILE && find_folder_on_its_disk(elsewhere, self, path, info->device) &&
              tg_path_join(elsewhere, elsewhere, tg_path_name(held), NULL) &&
              tg_file_remove(elsewhere, NULL) && tg_file_link(path, elsewhere, NULL);
    return ok && tg_text_format(held, TG_PATH_MAX, "%s", elsewhere);
}

/* The job must have room to write the file once more. */
static bool copy_file(const char *held, securing *self, const char *path, const tg_file_info *info) {
    uint64_t room;
    if (tg_folder_free_space(self->set, &room, NULL) && room < 2 * info->size)
        return tg_fail(&self->answer->error, TG_ERROR_NO_SPACE, "%s takes %s, and only %s is free for a copy",
                       path, tg_text_size(info->size).text, tg_text_size(room).text);
    return tg_content_place(path, held, false, &self->answer->error);
}

typedef enum { LINK_OR_COPY, COPY_OR_LINK, COPY, LINK_IF_POSSIBLE, COPY_IF_POSSIBLE } way;

static bool hold(securing *self, const char *path, const tg_file_info *info, int flags, way how) {
    char held[TG_PATH_MAX] = "", name[160];
    const char *ending = tg_path_name(path);
    while (strlen(ending) > 100 || ((unsigned char)*ending & 0xC0) == 0x80)
        ending++;
    TG_FORMAT(name, "%d-%s", self->count++, ending);
    bool ok = true;
    if (info->is_link) {
        flags |= TG_FLAG_SYMLINK;
        if (!tg_path_resolve(held, path, NULL))
            return true;
    } else if (info->kind == TG_FILE_FOLDER) {
        flags |= TG_FLAG_FOLDER;
    } else if (!tg_path_join(held, self->set, name, &self->answer->error)) {
        return false;
    } else if (how == LINK_OR_COPY || how == LINK_IF_POSSIBLE) {
        ok = link_file(held, self, path, info) || (how == LINK_OR_COPY && copy_file(held, self, path, info));
    } else {
        ok = copy_file(held, self, path, info) || (how != COPY && link_file(held, self, path, info));
    }
    if (!ok)
        return how == LINK_IF_POSSIBLE || how == COPY_IF_POSSIBLE;
    tg_entry entry = {.kind = TG_ENTRY_HELD,
                      .flags = flags,
                      .time_ns = info->modified_ns,
                      .size = (int64_t)info->size,
                      .name = held,
                      .path = path};
    return tg_entry_write(self->list, entry, &self->answer->error);
}

static bool is_foreign(const securing *self, const char *path, const tg_file_info *info) {
    return (double)info->modified_ns / 1e9 > self->request->attempt_ended + 1 ||
           tg_file_writers(path) == TG_WRITERS_SOME;
}

static void consider_as_checkpoint(securing *self, const char *path, const tg_file_info *info) {
    if (info->kind != TG_FILE_REGULAR || info->is_link || info->modified_ns < self->newest_ns)
        return;
    tg_name name = tg_name_read(path);
    if ((name.plausible || name.best) && !tg_content_is_text(path)) {
        self->newest_ns = info->modified_ns;
        TG_FORMAT(self->answer->newest, "%s", path);
    }
}

/* What only a top wrote, the next top writes again. But it adds to a log a second time. */
static bool is_from_a_top(const securing *self, tg_path_entries about, const tg_file_info *info) {
    for (size_t at = 0; at < about.count; at++)
        if ((about.entries[at]->kind != TG_ENTRY_REPLACE && about.entries[at]->kind != TG_ENTRY_ORIGIN) ||
            about.entries[at]->flags & TG_FLAG_TRAINING)
            return false;
    return self->last_mark_ns && !tg_ledger_was_training(self->ledger, info->modified_ns);
}

static bool is_a_backup(tg_path_entries about) {
    const tg_entry *origin = tg_path_entries_last(about, TG_ENTRY_ORIGIN);
    tg_file_info info;
    return origin && !(tg_file_describe(origin->name, &info, NULL) && info.modified_ns == origin->size);
}

static bool hold_seen(securing *self, tg_path_entries about) {
    const char *path = about.entries[0]->path;
    tg_file_info info;
    if (about.entries[about.count - 1]->kind == TG_ENTRY_LEAVE && about.count == 1)
        return true;
    int flags = is_a_backup(about) ? TG_FLAG_BACKUP : 0;
    if (!tg_file_describe(path, &info, NULL) || info.kind == TG_FILE_OTHER ||
        (!flags && !tg_held_was_only_removed(about, INT64_MAX) && is_from_a_top(self, about, &info)))
        return true;
    bool is_log = tg_held_is_log(about) && info.kind == TG_FILE_REGULAR;
    if (!is_log && !flags && !tg_path_entries_last(about, TG_ENTRY_ASIDE))
        consider_as_checkpoint(self, path, &info);
    flags |= is_log && is_foreign(self, path, &info) ? TG_FLAG_FOREIGN : 0;
    /* What was there before Python first wrote it, the shell may have put there, and will again. */
    bool shell_may_write = self->request->has_shell && (is_log || about.entries[0]->size >= 0 ||
                                                        strstr(self->request->command, tg_path_name(path)));
    return hold(self, path, &info, flags,
                shell_may_write || (is_log && info.size <= LARGEST_COPIED_LOG) ? COPY_OR_LINK : LINK_OR_COPY);
}

static bool hold_unseen(void *context, const char *path, const tg_file_info *info, bool is_jobs) {
    securing *self = context;
    const tg_held_request *request = self->request;
    if (tg_piped_logs_is_secured(self->files, path))
        return true;
    if (info->kind != TG_FILE_REGULAR || info->is_link)
        return hold(self, path, info, TG_FLAG_UNSEEN, LINK_IF_POSSIBLE);
    bool is_old = info->modified_ns <= (int64_t)(request->run_started * 1e9);
    if (!is_old && is_foreign(self, path, info))
        return !is_jobs || hold(self, path, info, TG_FLAG_UNSEEN | TG_FLAG_FOREIGN, LINK_IF_POSSIBLE);
    tg_name name = tg_name_read(path);
    bool from_a_top = self->last_mark_ns && !tg_ledger_was_training(self->ledger, info->modified_ns);
    /* A job that resumes does not come back to the earlier numbers of a series. */
    bool is_passed = !request->starts_over && (name.numbered || name.in_folder) &&
                     info->modified_ns < self->last_mark_ns && info->size > TG_SMALL_FILE;
    if (is_old || (from_a_top && info->size > TG_SMALL_FILE) || is_passed ||
        self->unseen_copies++ >= MOST_UNSEEN_COPIES)
        return hold(self, path, info, TG_FLAG_UNSEEN, LINK_IF_POSSIBLE);
    if (is_jobs)
        consider_as_checkpoint(self, path, info);
    bool is_shells = is_jobs || strstr(request->command, tg_path_name(path)) ||
                     strstr(request->python, tg_path_name(path));
    return hold(self, path, info, TG_FLAG_UNSEEN | (is_shells ? TG_FLAG_SHELLS : 0),
                is_jobs || name.plausible || name.best ? COPY : COPY_IF_POSSIBLE);
}

bool tg_held_secure(const tg_held_request *request, const tg_ledger *ledger, const char *set,
                    tg_held_answer *answer) {
    const tg_entry *last_mark = tg_ledger_last(ledger, TG_ENTRY_MARK);
    securing self = {request, ledger,     set,
                     answer,  TG_NO_FILE, .last_mark_ns = last_mark ? last_mark->time_ns : 0};
    tg_entry head = {.kind = TG_ENTRY_BEGIN,
                     .attempt = request->attempt,
                     .pid = (int64_t)request->seconds,
                     .step = request->step,
                     .size = TG_LEDGER_VERSION};
    char list[TG_PATH_MAX];
    tg_durable write;
    tg_error *error = &answer->error;
    tg_path_parent(self.files, set);
    if (!tg_folder_ensure(set, error) || !tg_path_join(list, set, TG_HELD_LIST, error) ||
        !tg_durable_begin(&write, list, error))
        return false;
    bool ok = tg_file_open(&self.list, write.staged, TG_OPEN_CREATE, error) &&
              tg_entry_write(self.list, head, error);
    tg_path_entries about;
    for (size_t at = 0; ok && tg_ledger_next_path(ledger, &at, &about);)
        ok = hold_seen(&self, about);
    ok = ok && (!request->looks_around || tg_held_scan(request, ledger, hold_unseen, &self));
    tg_file_close(&self.list);
    ok = ok && tg_durable_commit(&write, error);
    tg_durable_abandon(&write);
    return ok;
}
