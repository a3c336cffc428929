/* Notes the first change to each file after each mark, and keeps a write in place from harming what we
 * hold. */
#include <string.h>

#include "base/text.h"
#include "disk/content.h"
#include "job/background.h"
#include "job/ledger.h"
#include "ledger/held.h"
#include "os/clock.h"
#include "os/lock.h"
#include "store/generation_name.h"
#include "store/versions.h"

/* A top that makes more files than this is unpacking a data set. */
enum { MOST_IN_A_TOP = 20000, MOST_IN_A_FOLDER = 10000, DEEPEST = 16 };

static _Thread_local char opened[TG_PATH_MAX];

const char *tg_job_ledger_opened(void) {
    return opened;
}

void tg_job_ledger_forget_opened(void) {
    opened[0] = '\0';
}

static bool is_of_this_run(const tg_file_info *info) {
    return info->modified_ns > tg_job_ledger_board()->run_started_ns;
}

/* A script that has resumed itself may have forgotten its best score or its history, so the first such file
 * that it replaces or removes is kept. Returns whether the kept file may share the old one's inode. */
static bool keep_forgotten(const char *path, const tg_file_info *info) {
    char kept[TG_PATH_MAX], name[TG_PATH_MAX];
    bool is_history = tg_text_ends_with(path, ".json") && info->size <= TG_SMALL_FILE;
    if (info->is_link || info->modified_ns >= tg_job_ledger_own_resume_ns() ||
        !(is_history || tg_name_read(path).best))
        return false;
    TG_FORMAT(name, "%04x-%s", (unsigned)tg_text_hash(TG_HASH_START, path, strlen(path)) & 0xFFFF,
              tg_path_name(path));
    if (!tg_held_name_kept(kept, tg_job_ledger_board()->own_folder, tg_job_attempt() - 1, name) ||
        !tg_content_place(path, kept, !is_history, NULL) || is_history)
        return false;
    tg_job_warn("the job is replacing %s; in case its checkpoint lacks the best score, the old one is %s",
                tg_path_name(path), tg_job_ledger_shown(kept));
    return true;
}

/* `info` is NULL for a file that is not there. Returns whether a version now shares the file's inode. */
static bool note(const char *path, const tg_file_info *info, tg_write how, int flags) {
    static atomic_int in_top;
    const tg_files_board *board = tg_job_ledger_board();
    bool is_training = board->marks && !tg_job_ledger_is_replaying(), is_link = false;
    char version[TG_PATH_MAX] = "";
    if (is_training && how != TG_WRITE_APPEND && !flags)
        tg_job_ledger_want_mark(tg_content_is_a_report(path) ? TG_SAVING_REPORT : TG_SAVING_DATA);
    int64_t date =
        is_training && how != TG_WRITE_APPEND ? tg_job_background_date(flags ? NULL : path) : TG_NO_STEP;
    if ((!is_training && !info && in_top++ >= MOST_IN_A_TOP) ||
        !tg_job_ledger_is_first_change(path, how != TG_WRITE_APPEND, date) ||
        (info && how != TG_WRITE_APPEND && !tg_job_ledger_answers()))
        return false;
    if (how != TG_WRITE_APPEND && !flags)
        tg_job_stage_note_result(path);
    is_link = info && how != TG_WRITE_APPEND && how != TG_WRITE_UPDATE && keep_forgotten(path, info);
    bool is_large = info && info->size > TG_SMALL_FILE;
    if (is_training && info && info->is_link) {
        flags |= tg_path_resolve(version, path, NULL) ? TG_FLAG_SYMLINK : 0;
    } else if (is_training && info && how != TG_WRITE_APPEND &&
               !(is_large &&
                 (how == TG_WRITE_UPDATE || (how == TG_WRITE_TRUNCATE && !is_of_this_run(info))))) {
        /* What the end of a finished call had, the code after it may read in any later attempt. */
        bool pinned = info->modified_ns <= board->pinned_ns && (!is_large || is_of_this_run(info));
        is_link |= tg_version_keep(version, board->own_folder, path, info, pinned, how != TG_WRITE_REPLACE);
    }
    tg_job_ledger_add((tg_entry){.kind = how == TG_WRITE_APPEND ? TG_ENTRY_APPEND : TG_ENTRY_REPLACE,
                                 .flags = flags | (is_training ? TG_FLAG_TRAINING : 0) |
                                          (tg_job_ledger_in_top() ? TG_FLAG_IN_TOP : 0) |
                                          (date == TG_NO_STEP ? 0 : TG_FLAG_BACKGROUND),
                                 .step = date,
                                 .size = info ? (int64_t)info->size : TG_SIZE_ABSENT,
                                 .name = version,
                                 .path = path});
    return is_link;
}

/* The first top found no such file, and this one would fail on what the first made. */
static bool is_made_again(const char *path, const tg_file_info *info) {
    const tg_restart *restart = tg_job_ledger_replayed();
    tg_path_entries about = restart ? tg_ledger_about(&restart->ledger, path) : (tg_path_entries){0};
    const tg_entry *last = tg_path_entries_last(about, TG_ENTRY_REPLACE);
    return restart && last && !(last->flags & TG_FLAG_REMOVES) &&
           info->modified_ns <= restart->secured->time_ns && tg_job_ledger_board()->hides_folders &&
           about.entries[0]->size == TG_SIZE_ABSENT && about.entries[0] < restart->secured &&
           about.entries[0]->flags & TG_FLAG_IN_TOP && tg_job_ledger_is_first_change(path, true, TG_NO_STEP);
}

static bool is_held_by_a_link(const char *path, const tg_file_info *info) {
    if (info->links < 2 || !tg_job_ledger_board()->is_restart)
        return false;
    const tg_restart *restart = tg_job_ledger_replayed();
    return is_of_this_run(info) || (restart && tg_ledger_about(&restart->held, path).count);
}

/* Several processes may be about to write into one file, and all must get the same new inode. */
static void detach(const char *path, const tg_file_info *info, bool keeps_content) {
    char name[TG_PATH_MAX];
    tg_file lock = TG_NO_FILE;
    tg_file_info now;
    tg_error error;
    while (tg_path_join(name, tg_job_ledger_board()->folder, "detaching", NULL) &&
           !tg_lock_take(&lock, name, &error) && error.kind == TG_ERROR_BUSY)
        tg_clock_sleep(0.005);
    if (tg_file_describe(path, &now, NULL) && now.inode == info->inode &&
        tg_file_writers(path) != TG_WRITERS_SOME)
        tg_content_place(keeps_content ? path : NULL, path, false, NULL);
    tg_file_close(&lock);
}

bool tg_job_ledger_write(const char *given, tg_write how) {
    char path[TG_PATH_MAX];
    tg_file_info info;
    if (!tg_job_ledger_normal(path, given, how != TG_WRITE_EXCLUSIVE))
        return false;
    bool exists = tg_file_describe(path, &info, NULL);
    if (exists && how == TG_WRITE_EXCLUSIVE) {
        if ((info.kind != TG_FILE_REGULAR && !info.is_link) || !is_made_again(path, &info))
            return false;
        exists = !tg_file_remove(path, NULL);
        tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_REPLACE, .size = (int64_t)info.size, .path = path});
    }
    bool is_in_place = how == TG_WRITE_UPDATE || how == TG_WRITE_TRUNCATE;
    if (exists && (info.kind != TG_FILE_REGULAR || (how != TG_WRITE_REPLACE && !tg_file_is_writable(path))))
        return false;
    tg_job_places_reveal(path);
    tg_job_shared_logs_opening(path, how == TG_WRITE_APPEND && !tg_job_ledger_is_replaying());
    bool is_shared = note(path, exists ? &info : NULL, how, 0) || (exists && is_held_by_a_link(path, &info));
    if (is_in_place && is_shared)
        detach(path, &info, how == TG_WRITE_UPDATE);
    TG_FORMAT(opened, "%s", path);
    return !exists;
}

bool tg_job_ledger_make_folder(const char *given) {
    char path[TG_PATH_MAX];
    if (!tg_job_ledger_normal(path, given, false) || tg_file_exists(path))
        return false;
    tg_job_ledger_add_folder(path, !tg_job_ledger_in_top());
    return true;
}

/* A top that backs up an earlier run's file would, in a restart, put this run's file over the backup. */
static bool note_origin(const char *from, const tg_file_info *info, const char *to) {
    static atomic_int count;
    if (is_of_this_run(info) || info->kind != TG_FILE_REGULAR || info->is_link || !tg_job_ledger_in_top() ||
        count++ >= MOST_IN_A_TOP)
        return false;
    tg_job_ledger_add(
        (tg_entry){.kind = TG_ENTRY_ORIGIN, .size = info->modified_ns, .name = from, .path = to});
    return true;
}

void tg_job_ledger_copy(const char *from, const char *to) {
    char source[TG_PATH_MAX], target[TG_PATH_MAX];
    tg_file_info info;
    if (tg_job_ledger_normal(source, from, true) && tg_job_ledger_normal(target, to, true) &&
        tg_file_describe(source, &info, NULL))
        note_origin(source, &info, target);
}

/* Notes a file or a folder that is removed or, with `to`, moved. `budget` counts down the entries to look
 * at. */
static void note_move(const char *from, const char *to, int depth, int *budget) {
    char inner[TG_PATH_MAX];
    tg_file_info info, there;
    if (!tg_file_describe(from, &info, NULL))
        return;
    bool is_taken = to && tg_file_describe(to, &there, NULL);
    if (info.kind == TG_FILE_FOLDER && !info.is_link) {
        if (to && !is_taken)
            tg_job_ledger_add_folder(to, true);
        TG_EACH_ENTRY (entry, from) {
            if (depth == DEEPEST || --*budget < 0)
                break;
            if (!to || tg_path_join(inner, to, entry.name, NULL))
                note_move(entry.path, to ? inner : NULL, depth + 1, budget);
        }
        return;
    }
    /* What was there before the run is no result of it, and stays removed. */
    if (is_of_this_run(&info) && (info.kind == TG_FILE_REGULAR || info.is_link))
        note(from, &info, TG_WRITE_REPLACE, TG_FLAG_REMOVES);
    if (to && (is_of_this_run(&info) || note_origin(from, &info, to)) &&
        (!is_taken || there.kind == TG_FILE_REGULAR || there.is_link))
        note(to, is_taken ? &there : NULL, TG_WRITE_REPLACE, 0);
}

bool tg_job_ledger_rename(const char *from, const char *to) {
    char source[TG_PATH_MAX], target[TG_PATH_MAX];
    bool from_counts = tg_job_ledger_normal(source, from, false),
         to_counts = tg_job_ledger_normal(target, to, false);
    if (from_counts)
        note_move(source, to_counts ? target : NULL, 0, &(int){MOST_IN_A_FOLDER});
    else if (to_counts)
        tg_job_ledger_write(target, TG_WRITE_REPLACE);
    return to_counts;
}

void tg_job_ledger_remove(const char *given, bool is_folder) {
    char path[TG_PATH_MAX];
    tg_file empty = TG_NO_FILE;
    if (!tg_job_ledger_normal(path, given, false))
        return;
    if (tg_file_exists(path)) {
        note_move(path, NULL, 0, &(int){MOST_IN_A_FOLDER});
    } else if (tg_job_ledger_removes_again(path)) {
        /* We have not brought it back, and the job would fail to remove what is not there. */
        if (is_folder)
            tg_folder_make(path, NULL);
        else
            tg_file_open(&empty, path, TG_OPEN_APPEND, NULL);
        tg_file_close(&empty);
    }
}
