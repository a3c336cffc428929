/* Adds single files, and an adapter's generations, to the store. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "job/probe.h"
#include "job/save.h"
#include "os/clock.h"
#include "store/generation_name.h"

/* A larger copy would hold up the job. */
enum { COPY_AT_ONCE = 16 << 20 };
enum { FOLDER_DEPTH = 16 };

/* A memory has the hashes of the latest few things of one kind. Any thread may use it. */
typedef struct {
    size_t capacity;
    atomic_uint count;
    _Atomic uint64_t hashes[256];
} memory;

/* Only the files that this process has staged are linked, since any other may be written in place. */
static memory staged = {.capacity = 256}, saved_paths = {.capacity = 64};

static bool recalls(const memory *self, uint64_t hash) {
    for (size_t at = 0; at < self->capacity; at++)
        if (self->hashes[at] == hash)
            return true;
    return false;
}

static void remember(memory *self, uint64_t hash) {
    if (!recalls(self, hash))
        self->hashes[atomic_fetch_add(&self->count, 1) % self->capacity] = hash;
}

bool tg_job_save_recalls(const char *path) {
    return recalls(&saved_paths, tg_text_hash(TG_HASH_START, path, strlen(path)));
}

void tg_job_save_remember(const char *path) {
    remember(&saved_paths, tg_text_hash(TG_HASH_START, path, strlen(path)));
}

tg_save tg_job_save_describe(int flags) {
    const tg_progress *progress = tg_job_progress();
    const tg_channel_block *block = tg_job_channel()->block;
    /* A process that only saves, for one that trains, goes by that one's step. */
    int64_t step = progress->steps ? progress->step : block->step;
    return (tg_save){
        .store = tg_job_store(),
        .attempt = block->attempt,
        .step = step,
        .time_ns = (int64_t)(tg_clock_wall() * 1e9),
        .pid = tg_process_id(),
        /* Ranks that have joined no group each go their own way, as in a sweep. */
        .rank = progress->joined ? tg_job_rank() : 0,
        .ranks = progress->joined ? tg_job_ranks() : 0,
        .early = !progress->steps && step <= (tg_job_resume_step() > 0 ? tg_job_resume_step() : 0),
        .can_load = (flags & TG_SAVE_CAN_LOAD) != 0,
        .weights = flags & TG_SAVE_NAN_WEIGHTS     ? TG_WEIGHTS_NAN
                   : flags & TG_SAVE_SOUND_WEIGHTS ? TG_WEIGHTS_SOUND
                                                   : TG_WEIGHTS_UNKNOWN,
    };
}

/* Admission is a bucket of tokens, kept as the time at which it will be full again: a burst of saves passes,
 * and then one a second. An important save, or one named as a checkpoint after a new step, lets a few
 * companions pass with it. */
bool tg_job_save_admit(const char *path, int flags) {
    enum { TOKEN = 1000, BURST = 32 * TOKEN, COMPANIONS = 8 * TOKEN };
    static _Atomic int64_t full_at, last_step;
    if (tg_job_progress()->role == TG_ROLE_LOADER_WORKER)
        return false;
    int64_t step = tg_job_get_step();
    if (flags & TG_SAVE_IMPORTANT ||
        (tg_name_read(path).plausible && atomic_exchange(&last_step, step) != step)) {
        full_at -= COMPANIONS;
        return true;
    }
    if (tg_job_save_recalls(path))
        return true;
    int64_t now = (int64_t)(tg_clock_now() * 1000), full = full_at;
    if (full > now + BURST)
        return false;
    full_at = (full > now ? full : now) + TOKEN;
    return true;
}

void tg_job_save_complain(const tg_error *error) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (error->kind == TG_ERROR_NO_SPACE)
        tg_job_notice(tg_room_explain(TG_HOLDING_LAST_GOOD));
    else if (!atomic_flag_test_and_set(&warned))
        tg_job_warn("could not keep a save as a generation: %s", error->text);
}

static uint64_t identify(uint64_t inode, uint64_t size, int64_t modified_ns) {
    uint64_t parts[] = {inode, size, (uint64_t)modified_ns};
    return tg_text_hash(TG_HASH_START, parts, sizeof parts);
}

void tg_job_save_note_staged(const tg_file_info *info) {
    remember(&staged, identify(info->inode, info->size, info->modified_ns));
}

/* Holds a file by a link, or else by a copy. The copy of a large file is left to the supervisor. */
static void hold(const tg_save *save, tg_saved_file *file, const char *source, bool copy_now,
                 const char *ready) {
    tg_job_save_remember(file->path);
    if (recalls(&staged, identify(file->mark, file->size, file->modified_ns)) &&
        tg_saved_file_link(save, file, source))
        return;
    /* The source may be a staged file, not yet at the job's path. */
    tg_saved_file at_source = *file;
    at_source.path = (char *)source;
    if (!(copy_now || file->size <= COPY_AT_ONCE) || !tg_saved_file_copy(save, &at_source, ready, NULL))
        tg_file_sync_path(source, NULL);
}

bool tg_job_save_record(tg_save *save, const char *path, const char *source, const char *copy) {
    tg_error error = {TG_ERROR_NO_MEMORY, "out of memory"};
    tg_file_info info = {0};
    tg_saved_file *file = NULL;
    bool ok = (!source || tg_file_describe(source, &info, &error)) && tg_save_claim(save, &error) &&
              (file = tg_save_add(save, path, source ? TG_SAVED_WRITTEN : TG_SAVED_BEGUN, &info));
    /* A job that writes in place may start on its next save at any moment. */
    if (ok && source)
        hold(save, file, source, strcmp(source, path) == 0, copy);
    ok = ok && tg_save_commit(save, source != NULL, &error);
    if (!ok) {
        tg_save_drop(save);
        save->serial = 0;
    }
    if (!ok && source)
        tg_job_save_complain(&error);
    tg_save_free(save);
    return ok;
}

tg_save *tg_job_generation_open(const char *label, int every_rank) {
    tg_error error;
    tg_save *save = tg_job_progress() ? malloc(sizeof *save) : NULL;
    if (!save)
        return NULL;
    *save = tg_job_save_describe(0);
    TG_FORMAT(save->label, "%s", label);
    save->rank = every_rank ? tg_job_rank() : 0;
    save->ranks = every_rank ? tg_job_ranks() : 0;
    if (tg_save_claim(save, &error))
        return save;
    tg_job_save_complain(&error);
    free(save);
    return NULL;
}

const char *tg_job_generation_sidecar(const tg_save *save, char *out) {
    return tg_save_path(out, save, TG_SAVE_SIDECAR) ? out : "";
}

static bool add_path(tg_save *save, const char *path, int depth) {
    tg_file_info info;
    if (!tg_file_describe(path, &info, NULL) || tg_save_path_within(path, save->store))
        return true;
    if (info.kind == TG_FILE_FOLDER && !(info.is_link && depth)) {
        tg_listing entry = tg_listing_open(path, NULL);
        bool ok = depth < FOLDER_DEPTH && entry.handle;
        while (ok && tg_listing_next(&entry))
            ok =
                strstr(entry.name, ".trainguard") || (entry.path[0] && add_path(save, entry.path, depth + 1));
        tg_listing_close(&entry);
        return ok;
    }
    for (size_t at = 0; at < save->count; at++)
        if (strcmp(save->files[at].path, path) == 0)
            return true;
    if (info.kind != TG_FILE_REGULAR)
        return true;
    tg_saved_file *file = tg_save_add(save, path, TG_SAVED_WRITTEN, &info);
    if (file)
        hold(save, file, path, false, NULL);
    return file != NULL;
}

int tg_job_generation_add(tg_save *save, const char *path, int named) {
    char normal[TG_PATH_MAX], whole[TG_PATH_MAX];
    tg_file_info info;
    tg_error error;
    tg_fail(&error, TG_ERROR_OTHER, "%s has over %d files, or cannot be listed", path, TG_SAVE_FILES);
    bool ok = tg_save_normal_path(normal, path, &error) && add_path(save, normal, 0);
    if (ok && named && !save->checkpoint)
        ok = tg_file_describe(path, &info, &error) && tg_path_absolute(whole, path, &error) &&
             tg_save_set_checkpoint(save, whole);
    if (!ok)
        tg_job_save_complain(&error);
    return ok;
}

int tg_job_generation_commit(tg_save *save, int flags) {
    if (!save->rank && (!save->checkpoint || !save->count))
        return false;
    char sidecar[TG_PATH_MAX];
    tg_file_info info;
    tg_error error = {TG_ERROR_NO_MEMORY, "out of memory"};
    bool ok = true;
    if (tg_save_path(sidecar, save, TG_SAVE_SIDECAR) && tg_file_describe(sidecar, &info, NULL)) {
        tg_saved_file *file = tg_save_add(save, "", TG_SAVED_WRITTEN, &info);
        ok = file && TG_FORMAT(file->name, TG_SAVE_SIDECAR) && tg_file_sync_path(sidecar, &error);
    }
    tg_save now = tg_job_save_describe(flags);
    save->step = now.step;
    save->time_ns = now.time_ns;
    save->early = now.early;
    save->weights = now.weights;
    if (ok && !save->count)
        return false;
    ok = ok && tg_save_commit(save, true, &error);
    if (ok)
        tg_job_count_save();
    else
        tg_job_save_complain(&error);
    return ok;
}

void tg_job_generation_close(tg_save *save, int committed) {
    /* A child that was forked inside the block has only a copy of its parent's. */
    if (!committed && save->pid == tg_process_id())
        tg_save_drop(save);
    tg_save_free(save);
    free(save);
}
