#include "job/save_copy.h"

#include <stdlib.h>

#include "job/job.h"
#include "os/owner.h"
#include "store/room.h"

/* A file of less than one part is left to an ordinary copy. A block is whole pages on any system. */
enum { PART = 4 << 20, BLOCK = 64 << 10 };
static const double look_seconds = 0.002;

static bool open_files(tg_growing_copy *copy) {
    char name[TG_PATH_MAX];
    return tg_owner_ensure_folder(tg_job_store(), NULL) && tg_path_join(name, tg_job_store(), "copy", NULL) &&
           tg_durable_begin(&copy->staging, name, NULL) && copy->staging.folder[0] &&
           tg_file_open(&copy->from, copy->path, TG_OPEN_READ, NULL) &&
           tg_file_open(&copy->to, copy->staging.staged, TG_OPEN_CREATE, NULL);
}

static bool copy_plainly(const tg_growing_copy *copy, size_t size) {
    size_t got;
    char *bytes = malloc(size);
    bool ok = bytes && tg_file_read_at(copy->from, copy->copied, bytes, size, &got, NULL) && got == size &&
              tg_file_write_at(copy->to, copy->copied, bytes, size, NULL);
    free(bytes);
    return ok;
}

static void discard(tg_growing_copy *copy) {
    tg_file_close(&copy->from);
    tg_file_close(&copy->to);
    tg_durable_abandon(&copy->staging);
}

/* Copies whole blocks, and with `is_last` the rest too. Each pass is flushed, since a disk with a large cache
 * does most of its work only then. A copy that finds no room gives back what it took. */
static void catch_up(tg_growing_copy *copy, bool is_last) {
    tg_file_info info;
    bool ok = !copy->has_failed && tg_file_describe(copy->path, &info, NULL) && info.size >= copy->copied;
    if (ok && !is_last && info.size - copy->copied < PART)
        return;
    while (ok && info.size - copy->copied >= (is_last ? 1 : BLOCK)) {
        uint64_t left = info.size - copy->copied;
        size_t size = (size_t)(left >= PART ? PART : left >= BLOCK ? left - left % BLOCK : left);
        ok = tg_room_allows(tg_job_run_folder(), info.size) && (copy->copied || open_files(copy)) &&
             ((size >= BLOCK && tg_file_copy_uncached(copy->from, copy->to, copy->copied, size)) ||
              copy_plainly(copy, size));
        copy->copied += size;
    }
    if ((copy->has_failed = !ok || !tg_file_sync(copy->to, NULL)))
        discard(copy);
}

/* Where no thread can be had, this is called on the job's own, which has yet to write the file. */
static void follow(void *context) {
    tg_growing_copy *copy = context;
    while (tg_process_thread_id() != copy->saver && !copy->stop && !copy->has_failed) {
        catch_up(copy, false);
        tg_bell_wait(&copy->stop, 0, look_seconds);
    }
}

void tg_growing_copy_begin(tg_growing_copy *copy, const char *path) {
    copy->path = path;
    copy->saver = tg_process_thread_id();
    copy->from = copy->to = TG_NO_FILE;
    tg_thread_start(&copy->thread, follow, copy);
}

static void stop(tg_growing_copy *copy) {
    tg_bell_ring(&copy->stop);
    tg_thread_join(&copy->thread);
}

const char *tg_growing_copy_finish(tg_growing_copy *copy) {
    tg_file_info info;
    if (!copy->path)
        return NULL;
    stop(copy);
    if (!tg_file_describe(copy->path, &info, NULL) || info.size < PART)
        return NULL;
    catch_up(copy, true);
    tg_file_close(&copy->to); /* Windows would not let it move */
    return copy->has_failed ? NULL : copy->staging.staged;
}

void tg_growing_copy_end(tg_growing_copy *copy) {
    if (!copy->path)
        return;
    stop(copy);
    discard(copy);
}
