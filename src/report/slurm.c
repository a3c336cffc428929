#include "report/slurm.h"

#include "base/json.h"

void tg_report_slurm(tg_text *text, const tg_history *history) {
    const tg_slurm *slurm = &history->slurm;
    if (!slurm->job[0])
        return;
    tg_text_add(text, "\n  slurm    job %s", slurm->job);
    if (slurm->cluster[0])
        tg_text_add(text, " on %s", slurm->cluster);
    /* Slurm also counts those that we did not live to see, as when a node fails. */
    int count = slurm->restarts + slurm->queued;
    if (count)
        tg_text_add(text, ", requeued %d time%s", count, count > 1 ? "s" : "");
    if (slurm->queued)
        tg_text_add(text, "; it has not started again yet");
}

void tg_report_requeue(tg_text *text, const tg_history *history) {
    const tg_requeue *requeue = &history->slurm.requeues[history->slurm.requeue_count - 1];
    tg_text_add(text,
                requeue->ours ? "trainguard: requeued job %s" : "trainguard: job %s is requeued already",
                requeue->job);
    if (requeue->saved_step != TG_NO_STEP)
        tg_text_add(text, "; step %s is saved", tg_text_count(requeue->saved_step).text);
    else if (!requeue->saved_serial)
        tg_text_add(text, "; we have seen no checkpoint");
    tg_text_add(text, "\n");
}

static json_t *requeue_json(const tg_requeue *requeue) {
    return json_pack("{s:f, s:i, s:s, s:s, s:s, s:o}", "time", requeue->time, "attempt", requeue->attempt,
                     "job", requeue->job, "cause", tg_requeue_cause_name((int)requeue->cause), "by",
                     requeue->ours ? "trainguard" : "other", "saved_step",
                     tg_json_from(requeue->saved_step, 0));
}

json_t *tg_report_slurm_json(const tg_history *history) {
    const tg_slurm *slurm = &history->slurm;
    if (!slurm->job[0] && !slurm->requeue_count)
        return json_null();
    json_t *requeues = json_array();
    for (int i = 0; i < slurm->requeue_count; i++)
        json_array_append_new(requeues, requeue_json(&slurm->requeues[i]));
    return json_pack("{s:s?, s:s?, s:i, s:b, s:o}", "job", slurm->job[0] ? slurm->job : NULL, "cluster",
                     slurm->cluster[0] ? slurm->cluster : NULL, "restarts", slurm->restarts, "queued",
                     slurm->queued, "requeues", requeues);
}
