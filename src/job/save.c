/* A saved file is staged, flushed and recorded in the store, and only then put in the old one's place. */
#include "job/save.h"

#include <string.h>

#include "base/text.h"
#include "disk/drive.h"
#include "disk/durable.h"
#include "formats/checksum.h"
#include "job/background.h"
#include "job/ledger.h"
#include "job/probe.h"
#include "job/save_copy.h"
#include "os/clock.h"
#include "os/owner.h"
#include "store/generation_name.h"

struct tg_job_save {
    bool begun, bulk, announced, staged, direct, disk_full, dated;
    int64_t step;                         /* if dated */
    uint64_t expected_size, room_at_most; /* 0 if unknown */
    uint64_t taken;                       /* by the disk, of a staged file that it refused */
    tg_fit fit;
    int flags;
    char path[TG_PATH_MAX];
    tg_durable write;
    tg_growing_copy copy; /* of a file that the job has opened */
    tg_save record;
    tg_save intent; /* says that the save has begun, until it has ended well */
    tg_error error;
    char failure[400];
};

size_t tg_job_save_size(void) {
    return sizeof(tg_job_save);
}

void tg_job_save_date(tg_job_save *save, int64_t step) {
    save->dated = true;
    save->step = step;
}

void tg_job_save_expect(tg_job_save *save, uint64_t size, uint64_t refused_at) {
    save->expected_size = size;
    save->room_at_most = refused_at;
}

uint64_t tg_job_save_refused_at(const tg_job_save *save) {
    return save->fit == TG_FIT_BESIDE ? save->taken : 0;
}

int tg_job_save_is_bulk(const tg_job_save *save) {
    return save->bulk;
}

int tg_job_save_disk_was_full(const tg_job_save *save) {
    return save->disk_full;
}

static void announce(const tg_job_save *save, tg_event_kind kind, const char *title) {
    tg_event *event = save->announced ? tg_job_begin_event(kind) : NULL;
    if (!event)
        return;
    /* The supervisor sweeps this file's folder, so it is the one past any link. */
    TG_FORMAT(event->text, "%s", save->staged ? save->write.target : save->path);
    TG_FORMAT(event->title, "%s", title);
    event->disk_full = save->disk_full;
    tg_channel_send(tg_job_channel(), event, false);
}

/* Of a flood, the supervisor hears only enough to know which folders to sweep. */
static bool is_new_folder(const char *folder) {
    static _Atomic uint64_t folders[32];
    uint64_t hash = tg_text_hash(TG_HASH_START, folder, strlen(folder));
    for (size_t at = 0; at < TG_COUNT(folders); at++) {
        uint64_t seen = 0;
        if (atomic_compare_exchange_strong(&folders[at], &seen, hash) || seen == hash)
            return !seen;
    }
    return false;
}

/* A handle that is open on the target, as with NamedTemporaryFile, would go on showing the old file. */
static bool is_held_open(const char *path, const tg_file_info *info) {
    tg_writers writers = tg_file_writers(path);
    return writers == TG_WRITERS_SOME || (writers == TG_WRITERS_UNKNOWN && info->size == 0);
}

static _Atomic uint64_t largest_save;

/* While a thread or a process saves in the background, the step moves on. The files that it writes one
 * straight after another are all of the step at which it began. */
static _Thread_local struct {
    double ended;
    int64_t pid, step; /* no pid after a save by the training thread */
    uint64_t first_family;
} burst;

static void date_by_burst(tg_job_save *save) {
    static const double pause = 0.5;
    const tg_progress *progress = tg_job_progress();
    uint64_t family = tg_name_read(save->path).family;
    bool background = !progress->steps || progress->thread != tg_process_thread_id();
    if (background && tg_clock_now() - burst.ended < pause && family != burst.first_family &&
        burst.pid == save->record.pid && burst.step > 0 && !save->record.early) {
        save->record.step = burst.step;
    } else {
        burst.step = save->record.step;
        burst.pid = background ? save->record.pid : 0;
        burst.first_family = family;
    }
}

/* A cache is written file after file into one folder, so each thread keeps the staging folder of its last. */
static bool stage(tg_job_save *save, bool exists) {
    static _Thread_local tg_durable before;
    static _Thread_local int64_t pid;
    if (!save->bulk || exists)
        return tg_durable_begin(&save->write, save->path, &save->error);
    if (pid != save->record.pid)
        before.reused = false; /* it is our parent's */
    pid = save->record.pid;
    if (tg_durable_begin_again(&save->write, &before, save->path))
        return true;
    if (before.reused)
        tg_file_remove(before.folder, NULL);
    bool ok = tg_durable_begin(&save->write, save->path, &save->error);
    if (ok && tg_owner_ensure_folder(tg_job_store(), NULL))
        tg_durable_keep_folder(&save->write, tg_job_store());
    before = save->write;
    return ok;
}

/* Has our copies give way, and returns whether the save is to be written over the old file for want of
 * room. */
static bool fits_only_in_place(tg_job_save *save, const char *folder, const tg_file_info *old) {
    uint64_t likely = old->size > largest_save ? old->size : largest_save;
    if (!save->expected_size || !old->size || save->flags & TG_SAVE_OPEN_FILE) {
        if (!save->bulk && !tg_save_path_within(save->path, tg_job_store()))
            tg_job_room_make(folder, likely + likely / 4);
        return false;
    }
    save->fit = tg_job_room_fit(save->path, old, save->expected_size,
                                save->room_at_most ? save->room_at_most : UINT64_MAX);
    return save->fit == TG_FIT_IN_PLACE && tg_file_is_writable(save->path);
}

const char *tg_job_save_begin(tg_job_save *save, const char *path, int flags) {
    char folder[TG_PATH_MAX];
    tg_file_info info = {0};
    if (!tg_job_progress() || !*tg_path_name(path) || !tg_save_normal_path(save->path, path, NULL))
        return NULL;
    bool exists = tg_file_describe(save->path, &info, NULL);
    if (exists && info.kind != TG_FILE_REGULAR)
        return NULL;
    tg_path_parent(folder, save->path);
    save->bulk = !tg_job_save_admit(save->path, flags);
    save->flags =
        save->bulk || tg_save_path_within(save->path, tg_job_store()) ? flags & ~TG_SAVE_TRACKED : flags;
    tg_job_trial_writing(save->path, save->bulk ? TG_TRIAL_WRITE_CACHE : TG_TRIAL_WRITE_SAVE);
    save->record = tg_job_save_describe(flags);
    if (save->dated) {
        tg_job_background_begin_at(save->step);
        save->record.step = save->step;
        save->record.early = save->step <= (tg_job_resume_step() > 0 ? tg_job_resume_step() : 0);
    } else {
        date_by_burst(save);
    }
    save->announced = !save->bulk || is_new_folder(folder);
    tg_job_save_enter();
    save->begun = true;

    bool in_place = fits_only_in_place(save, folder, &info);
    if (in_place) {
        save->direct = true;
        tg_fail(&save->error, TG_ERROR_OTHER,
                "the disk has no room for the old file and the new one at once");
    } else if (!(flags & TG_SAVE_OPEN_FILE) && !(exists && is_held_open(save->path, &info))) {
        save->direct = !stage(save, exists);
        save->staged = !save->direct && save->write.folder[0];
    }
    announce(save, TG_EVENT_SAVING, "");
    /* On a full disk, a direct write would destroy the old file and then fail all the same. */
    save->disk_full = save->direct && save->error.kind == TG_ERROR_NO_SPACE;
    if (save->disk_full)
        return NULL;
    /* A save that fits only in place needs the blocks that a version would keep. */
    if (!(flags & TG_SAVE_OPEN_FILE))
        tg_job_ledger_write(save->path, save->staged ? TG_WRITE_REPLACE
                                        : in_place   ? TG_WRITE_UPDATE
                                                     : TG_WRITE_TRUNCATE);
    tg_job_ledger_forget_opened();
    if (exists && !(flags & TG_SAVE_OPEN_FILE))
        tg_job_save_protect(save->path, !save->staged);
    /* A death from here on leaves half a file, or a folder such as step_200 that lacks one. */
    if (save->flags & TG_SAVE_TRACKED && (!save->staged || (!exists && tg_name_read(save->path).in_folder))) {
        save->intent = save->record;
        tg_job_save_record(&save->intent, save->path, NULL, NULL);
    }
    if (flags & TG_SAVE_OPEN_FILE && save->flags & TG_SAVE_TRACKED && exists && !info.size)
        tg_growing_copy_begin(&save->copy, save->path);
    if (in_place)
        tg_room_let_go(tg_job_run_folder(), &info);
    return save->staged ? save->write.staged : NULL;
}

static bool commit_staged(tg_job_save *save) {
    if (save->bulk)
        return tg_durable_place(&save->write, &save->error);
    if (!tg_durable_flush(&save->write, &save->error))
        return false;
    save->write.before_overwrite = tg_job_save_move_out;
    /* Recorded first: after a crash between the two, the supervisor finishes what the job began. */
    tg_file_copy_permissions(save->write.target, save->write.staged, NULL);
    if (save->flags & TG_SAVE_TRACKED)
        tg_job_save_record(&save->record, save->path, save->write.staged, NULL);
    if (!tg_durable_place(&save->write, &save->error)) {
        tg_save_drop(&save->record);
        return false;
    }
    /* The job has its file now, so a folder that cannot be flushed is no reason to fail. */
    tg_durable_flush_folder(&save->write, NULL);
    return true;
}

static void commit_in_place(tg_job_save *save) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (save->direct && !atomic_flag_test_and_set(&warned))
        tg_job_warn("%s is written in place, so a crash during a save can damage it (%s)", save->path,
                    save->error.text);
    if (save->flags & TG_SAVE_TRACKED)
        tg_job_save_record(&save->record, save->path, save->path, tg_growing_copy_finish(&save->copy));
}

const char *tg_job_save_commit(tg_job_save *save) {
    if (!save->begun)
        return NULL;
    const char *written = save->staged ? save->write.staged : save->path;
    tg_checksum checksum;
    tg_file_info info;
    bool summed = save->flags & TG_SAVE_CHECKSUM && !save->bulk;
    if (summed) {
        tg_file_start_writeback(written);
        summed = tg_checksum_file(written, &checksum, NULL) && tg_checksum_record(written, &checksum, NULL);
    }
    if (!save->bulk && tg_file_describe(written, &info, NULL)) {
        if (info.size > largest_save)
            largest_save = info.size;
        if (save->staged)
            tg_job_save_note_staged(&info);
    }
    if (!save->staged) {
        commit_in_place(save);
    } else if (!commit_staged(save)) {
        save->disk_full = save->error.kind == TG_ERROR_NO_SPACE;
        return save->error.text;
    }
    /* Once the job renames the file, nothing else would show that this save is the one that had begun. */
    if (save->record.serial)
        tg_save_drop(&save->intent);
    /* Where the record is a hidden file, it has stayed behind in the staging folder. */
    if (summed && save->staged)
        tg_checksum_record(save->path, &checksum, NULL);
    if (save->flags & TG_SAVE_TRACKED)
        tg_job_ledger_want_mark(TG_SAVING_TRACKED);
    if (!save->bulk)
        tg_job_count_save();
    return NULL;
}

/* PyTorch reports a full disk as "unexpected pos", so try the write that it could not make. */
static bool is_disk_full(const tg_job_save *save) {
    static const char block[65536];
    char folder[TG_PATH_MAX];
    uint64_t room;
    tg_path_parent(folder, save->staged ? save->write.target : save->path);
    if (tg_folder_free_space(folder, &room, NULL) && room < sizeof block)
        return true;
    /* A quota does not show in the free space. */
    tg_file file = TG_NO_FILE;
    tg_error error = {0};
    bool ok = !save->write.folder[0] || (tg_file_open(&file, save->write.staged, TG_OPEN_APPEND, &error) &&
                                         tg_file_write(file, block, sizeof block, &error));
    tg_file_close(&file);
    return !ok && error.kind == TG_ERROR_NO_SPACE;
}

void tg_job_save_report_failure(tg_job_save *save) {
    save->announced = true;
    announce(save, TG_EVENT_SAVE_FAILED, save->failure);
}

void tg_job_save_end(tg_job_save *save, const char *failure, int disk_full) {
    if (!save->begun)
        return;
    save->begun = false;
    burst.ended = tg_clock_now();
    save->disk_full = failure && (is_disk_full(save) || save->disk_full || disk_full) &&
                      !tg_drive_is_down(save->path, NULL);
    tg_file_info staged;
    if (save->disk_full && save->write.folder[0] && tg_file_describe(save->write.staged, &staged, NULL))
        save->taken = staged.size;
    tg_durable_abandon(&save->write);
    tg_growing_copy_end(&save->copy);
    if (failure) {
        if (save->disk_full)
            TG_FORMAT(save->failure, "no room for %.100s (%.250s)", tg_path_name(save->path), failure);
        else
            TG_FORMAT(save->failure, "%s", failure);
        /* A job that catches this and goes on has left a generation without this file. */
        if (save->staged && save->flags & TG_SAVE_TRACKED && !save->intent.serial)
            tg_job_save_record(&save->record, save->path, NULL, NULL);
        if (!(save->disk_full && save->flags & TG_SAVE_REPEATABLE))
            tg_job_save_report_failure(save);
    } else {
        announce(save, TG_EVENT_SAVED, "");
    }
    tg_job_save_leave();
}

void tg_job_save_write_back(const char *staged) {
    static const uint64_t worthwhile = 4 << 20;
    char folder[TG_PATH_MAX];
    tg_path_parent(folder, staged);
    tg_file_info info;
    for (uint64_t started = 0; tg_file_describe(folder, &info, NULL); tg_clock_sleep(0.01)) {
        if (tg_file_describe(staged, &info, NULL) && info.size >= started + worthwhile) {
            started = info.size;
            tg_file_start_writeback(staged);
        }
    }
}
