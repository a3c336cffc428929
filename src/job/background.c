#include "job/background.h"

#include "store/generation_name.h"

static _Thread_local struct {
    int64_t step;
    uint32_t marks; /* how many the ledger had as the task began; 0 if the thread has no task */
    bool is_late;   /* the task was handed over some time before it began */
    bool trains;
    size_t count;
    uint64_t families[64]; /* of the paths that it has made */
} task;

static void begin(int64_t step, bool is_late) {
    task.step = step;
    task.marks = tg_job_channel()->block->files.marks;
    task.is_late = is_late;
    task.trains = false;
    task.count = 0;
}

void tg_job_background_begin(void) {
    const tg_progress *progress = tg_job_progress();
    if (progress)
        begin(progress->steps ? progress->step : tg_job_channel()->block->step, false);
}

void tg_job_background_begin_at(int64_t step) {
    begin(step, true);
}

void tg_job_background_exempt(void) {
    task.trains = true;
}

static bool continues_task(uint64_t family) {
    for (size_t at = 0; at < task.count; at++)
        if (task.families[at] == family)
            return false;
    return task.marks && task.count < TG_COUNT(task.families);
}

int64_t tg_job_background_date(const char *made) {
    if (task.trains)
        return TG_NO_STEP;
    if (made) {
        uint64_t family = tg_name_read(made).family;
        if (!continues_task(family))
            tg_job_background_begin();
        task.families[task.count++] = family;
    }
    bool is_overtaken = task.is_late || task.marks != tg_job_channel()->block->files.marks;
    return task.marks && is_overtaken ? task.step : TG_NO_STEP;
}
