#include "recover/resume.h"

static tg_resume answer(tg_text *detail, tg_resume resume, const char *words) {
    tg_text_add(detail, "%s", words);
    return resume;
}

static int64_t highest_earlier_step(const tg_history *history) {
    int64_t highest = 0;
    for (const tg_attempt *attempt = history->attempts; attempt < tg_history_last(history); attempt++) {
        highest = attempt->outcome.last_step > highest ? attempt->outcome.last_step : highest;
        highest = attempt->saved_step > highest ? attempt->saved_step : highest;
    }
    return highest;
}

tg_resume tg_recover_judge_resume(const tg_history *history, const tg_resume_point *from,
                                  const tg_probe *first, bool read, bool unread, tg_text *detail) {
    tg_route route = tg_history_last(history)->route;
    /* An adapter speaks before the first step, if it speaks at all. */
    if (route == TG_ROUTE_ADAPTER)
        return answer(detail, TG_RESUME_FAILED, "it began to train before its checkpoint was loaded");

    const tg_probe *earlier = tg_history_find_probe(history, from->attempt, first->step);
    bool comparable = earlier && earlier->digest && first->digest;
    if (comparable && earlier->digest == first->digest &&
        earlier->optimizer_count == first->optimizer_count && !unread)
        return answer(detail, TG_RESUME_EXACT, "its first step gave the same weights as before (sampled)");
    if (from->step > 0 && first->digest && first->digest == history->first_probe.digest &&
        first->optimizer_count == history->first_probe.optimizer_count)
        return answer(detail, TG_RESUME_FAILED, "its first step was the run's first step again");
    /* It may have chosen another of its checkpoints, which the optimizer's own count would show. */
    bool counted_on = first->optimizer_count > 1;
    if (unread && !counted_on)
        return answer(detail, TG_RESUME_FAILED, "it began to train without reading its checkpoint");
    int64_t loaded_step = first->optimizer_count - history->first_probe.optimizer_count;
    bool knows_step = unread && history->first_probe.optimizer_count > 0;
    if (knows_step && (loaded_step <= 0 || loaded_step > highest_earlier_step(history)))
        return answer(detail, TG_RESUME_FAILED, "it loaded a checkpoint that this run did not save");
    if (knows_step && loaded_step != from->step) {
        tg_text_add(detail, "it loaded its checkpoint of step %s instead", tg_text_count(loaded_step).text);
        return TG_RESUME_APPROXIMATE;
    }
    if (!read && !counted_on)
        return answer(detail, route == TG_ROUTE_TRIAL ? TG_RESUME_FAILED : TG_RESUME_UNCONFIRMED,
                      "nothing shows that it loaded its checkpoint");

    const tg_probe *usual = earlier ? earlier : &history->first_probe;
    if (usual->batch_size && first->batch_size && usual->batch_size != first->batch_size) {
        tg_text_add(detail, "its batch size changed from %lld to %lld", (long long)usual->batch_size,
                    (long long)first->batch_size);
        return TG_RESUME_APPROXIMATE;
    }
    if (first->optimizer_count == 1 && from->step > 0)
        return answer(detail, TG_RESUME_APPROXIMATE, "its optimizer started afresh");
    if (unread)
        return answer(detail, TG_RESUME_APPROXIMATE, "it loaded another checkpoint than the one we chose");
    if (comparable)
        return answer(
            detail, TG_RESUME_APPROXIMATE,
            "its first step gave other weights than before: the data order, the random state or the "
            "GPU's rounding differs");
    return answer(detail, TG_RESUME_CONFIRMED, "there is no earlier step to compare, so it may not be exact");
}

bool tg_recover_compares_ranks(const tg_history *history, const tg_resume_point *from) {
    if (!from->exists || from->label[0] || from->attempt < 1 || from->attempt > history->attempt_count)
        return false;
    const tg_ranks *ranks = &history->attempts[from->attempt - 1].ranks;
    for (int at = 1; at < ranks->count; at++)
        if (ranks->all[at].step > ranks->all[0].step + 1 || ranks->all[at].step < ranks->all[0].step - 1)
            return false;
    return true;
}
