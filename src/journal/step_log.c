#include "journal/step_log.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "disk/ours.h"
#include "os/file.h"

/* Its last digit is the format's version. */
static const char magic[8] = "tgsteps1";

static uint32_t check_of(const tg_step *step) {
    return (uint32_t)tg_text_hash(TG_HASH_START, step, offsetof(tg_step, check));
}

static bool has_magic(const char *path) {
    char start[sizeof magic];
    size_t got;
    return tg_file_read_part(path, 0, start, sizeof start, &got, NULL) && got == sizeof start &&
           memcmp(start, magic, got) == 0;
}

static bool follows(const tg_steps *steps, const tg_step *step) {
    return !steps->count || tg_step_precedes(&steps->all[steps->count - 1], step);
}

void tg_step_log_open(tg_step_log *log, const char *run_folder, int node) {
    tg_steps *steps = &log->steps;
    /* Only the pages that records fill cost memory. */
    if (steps->all || !(steps->all = malloc(TG_STEP_LOG_MOST * sizeof(tg_step))))
        return;
    if (!run_folder || !TG_FORMAT(log->path, "%s/" TG_OURS_WORK "/steps.%d.bin", run_folder, node))
        log->path[0] = '\0';
    if (!log->path[0] || !has_magic(log->path))
        return;
    size_t got;
    tg_file_read_part(log->path, sizeof magic, steps->all, TG_STEP_LOG_MOST * sizeof(tg_step), &got, NULL);
    for (const tg_step *step = steps->all; step < steps->all + got / sizeof *step; step++)
        if (step->check == check_of(step) && follows(steps, step))
            steps->all[steps->count++] = *step;
    log->stored = steps->count * sizeof(tg_step) == got ? steps->count : 0;
}

void tg_step_log_close(tg_step_log *log) {
    free(log->steps.all);
    memset(log, 0, sizeof *log);
}

static void thin(tg_step_log *log) {
    tg_steps *steps = &log->steps;
    size_t kept = TG_STEP_LOG_OLDEST;
    for (size_t at = kept; at < steps->count; at++)
        if (at % 2 || at >= steps->count - TG_STEP_LOG_NEWEST)
            steps->all[kept++] = steps->all[at];
    steps->count = kept;
    log->stored = 0;
}

bool tg_step_log_add(tg_step_log *log, const tg_step *step) {
    tg_steps *steps = &log->steps;
    if (!steps->all || !follows(steps, step))
        return false;
    if (steps->count == TG_STEP_LOG_MOST)
        thin(log);
    steps->all[steps->count] = *step;
    steps->all[steps->count++].check = check_of(step);
    return true;
}

void tg_step_log_drop(tg_step_log *log, int32_t attempt) {
    log->steps.count = tg_steps_count_before(&log->steps, &(tg_step){.attempt = attempt, .step = INT64_MIN});
    if (log->stored > log->steps.count) {
        log->stored = 0;
        log->is_stale = true;
    }
}

bool tg_step_log_take_update(tg_step_log *log, tg_step_log_update *update) {
    const tg_steps *steps = &log->steps;
    if (!log->path[0] || update->has_failed || (log->stored == steps->count && !log->is_stale))
        return false;
    TG_FORMAT(update->path, "%s", log->path);
    update->steps =
        tg_steps_copy(&(tg_steps){.all = steps->all + log->stored, .count = steps->count - log->stored});
    update->replaces = !log->stored;
    log->stored = steps->count;
    log->is_stale = false;
    return true;
}

void tg_step_log_write(tg_step_log_update *update) {
    tg_file file;
    if (tg_file_open(&file, update->path, update->replaces ? TG_OPEN_CREATE : TG_OPEN_APPEND, NULL)) {
        update->has_failed =
            (update->replaces && !tg_file_write(file, magic, sizeof magic, NULL)) ||
            !tg_file_write(file, update->steps.all, update->steps.count * sizeof(tg_step), NULL);
        tg_file_close(&file);
    }
    free(update->steps.all);
    /* On a full disk, the job needs the room more than we do. */
    if (update->has_failed)
        tg_file_remove(update->path, NULL);
}

void tg_step_log_remove_file(tg_step_log *log) {
    if (log->path[0])
        tg_file_remove(log->path, NULL);
    log->stored = 0;
}
