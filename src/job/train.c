/* include/trainguard.h: the public face of the library, for programs without Python. */
#include "base/compiler.h"
#define TG_TRAIN_API TG_EXPORT
#include "trainguard.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "disk/durable.h"
#include "job/save.h"
#include "os/clock.h"

struct tg_train_save {
    tg_job_save *supervised; /* or NULL, and then `alone` does the work */
    tg_durable alone;
    char path[TG_PATH_MAX]; /* to write to */
};

static _Thread_local tg_error last_error;

/* The lock holds its process's number, so a child forked while another thread held it finds it free. */
static _Atomic int64_t lock;
static int64_t joined_as;

/* Returns NULL without a supervisor. Otherwise the lock is held, until `leave`. */
static tg_progress *enter(void) {
    static atomic_bool alone;
    if (alone)
        return NULL;
    int64_t pid = tg_process_id();
    for (int tries = 0; atomic_exchange(&lock, pid) == pid; tries++)
        if (tries > 100)
            tg_clock_sleep(0.0001);
    /* In a Python process, the layer has joined already. */
    if (joined_as != pid && !(tg_job_progress() && tg_job_progress()->process.pid == pid)) {
        const char *refusal = tg_job_attach();
        if (refusal && !atomic_exchange(&alone, true) && getenv(TG_CHANNEL_VARIABLE))
            fprintf(stderr, "trainguard: cannot watch process %lld from inside: %s\n", (long long)pid,
                    refusal);
    }
    joined_as = pid;
    tg_progress *progress = tg_job_progress();
    if (!progress)
        lock = 0;
    return progress;
}

static void leave(void) {
    lock = 0;
}

/* The job's own count is all that we have. A file that --checkpoint found has the step at which it was found,
 * so a lower count need not be a failure. */
static void judge_resume(int64_t step) {
    int64_t from = tg_job_resume_step();
    bool started_over = step <= 1 && from > 1;
    char detail[100];
    TG_FORMAT(detail, "its first step was step %s", tg_text_count(step).text);
    tg_job_resumed(started_over  ? TG_RESUME_FAILED
                   : step > from ? TG_RESUME_CONFIRMED
                                 : TG_RESUME_APPROXIMATE,
                   detail);
}

void tg_train_step(int64_t step) {
    static bool judged; /* a forked child's steps say nothing more of the resume */
    if (step < 0 || !enter())
        return;
    if (!judged && *tg_job_resume_checkpoint())
        judge_resume(step);
    judged = true;
    tg_job_set_step(step - 1);
    tg_job_step();
    leave();
}

void tg_train_phase(int phase) {
    static const tg_phase phases[] = {[TG_TRAIN_DATA] = TG_PHASE_DATA,
                                      [TG_TRAIN_STEP] = TG_PHASE_STEP,
                                      [TG_TRAIN_BETWEEN] = TG_PHASE_BETWEEN,
                                      [TG_TRAIN_EVALUATE] = TG_PHASE_EVALUATE,
                                      [TG_TRAIN_SAVE] = TG_PHASE_SAVE};
    tg_progress *progress = enter();
    if (!progress)
        return;
    progress->forwards++; /* which marks the process as a trainer */
    /* A phase from a later release's header is still progress. */
    tg_job_enter(phase >= TG_TRAIN_DATA && phase <= TG_TRAIN_SAVE ? (int)phases[phase] : TG_PHASE_BETWEEN);
    leave();
}

const char *tg_train_resume_point(void) {
    if (!enter())
        return NULL;
    leave();
    tg_event *event = tg_job_begin_event(TG_EVENT_ASKED);
    if (event)
        tg_channel_send(tg_job_channel(), event, false);
    return *tg_job_resume_checkpoint() ? tg_job_resume_checkpoint() : NULL;
}

/* With no supervisor, nobody else clears what a killed save left. */
static void sweep_beside(const char *target) {
    static _Atomic uint64_t swept;
    char folder[TG_PATH_MAX];
    tg_path_parent(folder, target);
    uint64_t hash = tg_text_hash(TG_HASH_START, folder, strlen(folder));
    if (atomic_exchange(&swept, hash) != hash)
        tg_durable_remove_stale(folder);
}

static bool begin(tg_train_save *save, const char *path) {
    tg_file_info info;
    if (!path || !*tg_path_name(path) || (tg_file_describe(path, &info, NULL) && info.kind == TG_FILE_FOLDER))
        return tg_fail(&last_error, TG_ERROR_OTHER, "it is not the path of a file");
    /* Under the supervisor too, whose save would rather write in place than fail. */
    if (!tg_durable_begin(&save->alone, path, &last_error))
        return false;
    if (!enter()) {
        sweep_beside(save->alone.target);
        return TG_FORMAT(save->path, "%s", save->alone.staged);
    }
    leave();
    tg_durable_abandon(&save->alone);
    if (!(save->supervised = calloc(1, tg_job_save_size())))
        return tg_fail_no_memory(&last_error);
    const char *staged = tg_job_save_begin(
        save->supervised, path, TG_SAVE_TRACKED | TG_SAVE_IMPORTANT | TG_SAVE_CAN_LOAD | TG_SAVE_CHECKSUM);
    if (tg_job_save_disk_was_full(save->supervised))
        return tg_fail(&last_error, TG_ERROR_NO_SPACE, "the disk is full");
    return TG_FORMAT(save->path, "%s", staged ? staged : path);
}

static void end(tg_train_save *save, const char *failure) {
    if (save->supervised)
        tg_job_save_end(save->supervised, failure, false);
    tg_durable_abandon(&save->alone);
    free(save->supervised);
    free(save);
}

tg_train_save *tg_train_save_begin(const char *path) {
    tg_train_save *save = calloc(1, sizeof *save);
    if (save ? begin(save, path) : tg_fail_no_memory(&last_error))
        return save;
    if (save)
        end(save, last_error.text);
    tg_error_context(&last_error, "cannot save '%s'", path ? path : "");
    return NULL;
}

const char *tg_train_save_path(const tg_train_save *save) {
    return save->path;
}

static bool commit(tg_train_save *save) {
    if (!tg_file_exists(save->path))
        return tg_fail(&last_error, TG_ERROR_NOT_FOUND, "nothing was written to tg_train_save_path()");
    if (save->supervised) {
        const char *refusal = tg_job_save_commit(save->supervised);
        return !refusal || tg_fail(&last_error, TG_ERROR_OTHER, "%s", refusal);
    }
    if (!tg_durable_flush(&save->alone, &last_error) || !tg_durable_place(&save->alone, &last_error))
        return false;
    /* The new file is in place, so a folder that cannot be flushed is no reason to fail. */
    tg_durable_flush_folder(&save->alone, NULL);
    return true;
}

int tg_train_save_commit(tg_train_save *save) {
    bool ok = commit(save);
    if (!ok)
        tg_error_context(&last_error, "cannot save '%s'", save->alone.target);
    end(save, ok ? NULL : last_error.text);
    return ok ? 0 : -1;
}

void tg_train_save_abandon(tg_train_save *save) {
    if (save)
        end(save, "the program gave the save up");
}

const char *tg_train_error(void) {
    return last_error.text;
}
