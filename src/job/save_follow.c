/* Follows what the job does with its files besides saving them: it writes a buffer out, renames a temporary
 * file into place, copies a checkpoint, or opens one to overwrite it. We hear of each just before it
 * happens. */
#include <string.h>

#include "base/text.h"
#include "disk/durable.h"
#include "job/probe.h"
#include "job/save.h"
#include "os/clock.h"
#include "store/generation_name.h"

static bool depends_on(const tg_save *save, const tg_saved_file *file, const char *path,
                       const tg_file_info *info, bool in_place) {
    bool same_inode = file->kind == TG_SAVED_LINKED && file->mark == info->inode;
    if (!same_inode && strcmp(file->path, path) != 0)
        return false;
    char content[TG_PATH_MAX];
    tg_file_info held;
    tg_content where = tg_saved_file_content(content, save, file);
    return where == TG_CONTENT_IN_PLACE ||
           (where == TG_CONTENT_HELD && in_place && same_inode && tg_file_describe(content, &held, NULL) &&
            held.inode == info->inode);
}

void tg_job_save_protect(const char *path, bool in_place) {
    tg_file_info info;
    tg_saves saves;
    if (!tg_file_describe(path, &info, NULL) || info.kind != TG_FILE_REGULAR ||
        !((in_place && info.links > 1) || tg_job_save_recalls(path)) ||
        !tg_saves_load(&saves, tg_job_store(), NULL))
        return;
    tg_error error;
    for (const tg_save *save = saves.saves; save != saves.saves + saves.count; save++)
        for (const tg_saved_file *file = save->files; file != save->files + save->count; file++)
            if (depends_on(save, file, path, &info, in_place) &&
                !tg_saved_file_copy(save, file, NULL, &error) && in_place && error.kind == TG_ERROR_NO_SPACE)
                tg_job_save_complain(&error);
    tg_saves_free(&saves);
}

void tg_job_save_move_out(const char *path) {
    tg_file_info info;
    tg_saves saves;
    char name[sizeof saves.saves->files->name], copy[TG_PATH_MAX];
    if (!tg_file_describe(path, &info, NULL) || info.links < 2 ||
        !tg_saves_load(&saves, tg_job_store(), NULL))
        return;
    for (tg_save *save = saves.saves; save != saves.saves + saves.count; save++)
        for (tg_saved_file *file = save->files; file != save->files + save->count; file++)
            if (depends_on(save, file, path, &info, true) && TG_FORMAT(name, "c%s", file->name) &&
                tg_save_path(copy, save, name) && tg_durable_copy(path, copy, NULL)) {
                TG_FORMAT(file->name, "%s", name);
                tg_save_carry_checksum(path, copy);
                tg_save_commit(save, true, NULL);
            }
    tg_saves_free(&saves);
}

/* The latest save to a buffer, and the latest file opened. Whoever finds them busy goes without, so that no
 * thread waits and a forked child inherits no lock. */
static struct {
    _Atomic int64_t owner;
    tg_save save;
    tg_saved_file file;
    int flags, files_left;
    double until;
    char opened[TG_PATH_MAX];
} buffer;

/* A save to a buffer is looked for in this many of the next files that the job opens, for this long. The
 * file is recognised by its size and its last bytes. */
enum { BUFFER_FILES = 8, BUFFER_SECONDS = 300 };

static bool take_buffer(void) {
    return atomic_exchange(&buffer.owner, tg_process_id()) != tg_process_id();
}

/* `save` has no files. */
static void record_promise(tg_save save, const char *path, uint64_t size, uint64_t tail) {
    tg_file_info info = {.size = size, .inode = tail};
    if (tg_save_claim(&save, NULL) && tg_save_add(&save, path, TG_SAVED_PROMISED, &info) &&
        tg_save_commit(&save, false, NULL)) {
        tg_job_save_remember(path);
        tg_job_count_save();
    } else {
        tg_save_drop(&save);
    }
    tg_save_free(&save);
}

static void promise(const char *path) {
    if (buffer.files_left <= 0 || buffer.save.pid != tg_process_id() || tg_clock_now() > buffer.until)
        return;
    buffer.files_left--;
    if (tg_job_save_admit(path, buffer.flags))
        record_promise(buffer.save, path, buffer.file.size, buffer.file.mark);
}

void tg_job_save_buffer(uint64_t size, const char *tail, int flags) {
    if (!tg_job_progress() || !take_buffer())
        return;
    buffer.save = tg_job_save_describe(flags);
    buffer.file.size = size;
    buffer.file.mark = tg_text_hash(TG_HASH_START, tail, size < TG_SAVE_TAIL ? (size_t)size : TG_SAVE_TAIL);
    buffer.flags = flags;
    buffer.files_left = BUFFER_FILES;
    buffer.until = tg_clock_now() + BUFFER_SECONDS;
    /* The job may have opened the file first. */
    tg_file_info info;
    if (tg_file_describe(buffer.opened, &info, NULL) && info.kind == TG_FILE_REGULAR && info.size == 0)
        promise(buffer.opened);
    buffer.opened[0] = '\0';
    buffer.owner = 0;
}

void tg_job_save_opening(const char *path, bool anew) {
    char normal[TG_PATH_MAX];
    tg_file_info info;
    /* Our own staged files and sidecars, and the bytecode that Python caches. */
    if (strstr(path, ".trainguard-") || strstr(path, "__pycache__") ||
        !tg_save_normal_path(normal, path, NULL) || tg_save_path_within(normal, tg_job_store()))
        return;
    bool exists = tg_file_describe(normal, &info, NULL);
    if (exists && info.kind != TG_FILE_REGULAR)
        return;
    tg_job_trial_writing(normal, TG_TRIAL_WRITE_OPEN);
    if (exists)
        tg_job_save_protect(normal, true);
    if (anew && take_buffer()) {
        promise(normal);
        TG_FORMAT(buffer.opened, "%s", normal);
        buffer.owner = 0;
    }
}

static bool follow_rename(tg_save *save, const char *from, const char *to) {
    char moved[TG_PATH_MAX];
    bool changed = false;
    for (tg_saved_file *file = save->files; file != save->files + save->count; file++)
        if (tg_save_path_within(file->path, from) && tg_saved_file_in_place(file) &&
            TG_FORMAT(moved, "%s%s", to, file->path + strlen(from)) && tg_saved_file_set_path(file, moved)) {
            tg_job_save_remember(moved);
            changed = true;
        }
    if (changed && save->checkpoint && tg_save_path_within(save->checkpoint, from) &&
        TG_FORMAT(moved, "%s%s", to, save->checkpoint + strlen(from)))
        tg_save_set_checkpoint(save, moved);
    return changed;
}

void tg_job_save_renaming(const char *from, const char *to) {
    char source[TG_PATH_MAX], target[TG_PATH_MAX];
    tg_file_info info;
    tg_saves saves;
    if (!tg_save_normal_path(source, from, NULL) || !tg_save_normal_path(target, to, NULL))
        return;
    tg_job_trial_writing(source, TG_TRIAL_WRITE_REPLACE);
    tg_job_trial_writing(target, tg_job_save_recalls(source) ? TG_TRIAL_WRITE_SAVE : TG_TRIAL_WRITE_REPLACE);
    tg_job_save_protect(target, false);
    if (tg_name_is_backup(source, target)) {
        tg_job_save_protect(source, false);
        return;
    }
    if (!tg_file_describe(source, &info, NULL) ||
        (info.kind != TG_FILE_FOLDER && !tg_job_save_recalls(source)) ||
        !tg_saves_load(&saves, tg_job_store(), NULL))
        return;
    for (tg_save *save = saves.saves; save != saves.saves + saves.count; save++)
        if (follow_rename(save, source, target))
            tg_save_commit(save, true, NULL);
    tg_saves_free(&saves);
}

/* A job that copies step_200.pt to last.pt will load last.pt. A copy to some other place is an archive. */
void tg_job_save_copying(const char *from, const char *to) {
    char source[TG_PATH_MAX], target[TG_PATH_MAX], folder[TG_PATH_MAX];
    tg_saves saves;
    if (!tg_name_read(to).last || tg_name_is_backup(from, to) || !tg_save_normal_path(source, from, NULL) ||
        !tg_save_normal_path(target, to, NULL) || !tg_job_save_recalls(source))
        return;
    tg_path_parent(folder, target);
    if (!tg_save_path_within(source, folder) || !tg_saves_load(&saves, tg_job_store(), NULL))
        return;
    for (size_t at = saves.count; at-- > 0;) {
        tg_save copy = saves.saves[at];
        const tg_saved_file *file = copy.files;
        uint64_t tail;
        if (copy.label[0] || strcmp(file->path, source) != 0 || !tg_saved_file_in_place(file))
            continue;
        copy.files = NULL;
        copy.checkpoint = NULL;
        copy.count = 0;
        copy.serial = 0;
        if (tg_save_hash_tail(source, file->size, &tail))
            record_promise(copy, target, file->size, tail);
        break;
    }
    tg_saves_free(&saves);
}
