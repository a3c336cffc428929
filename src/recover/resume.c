#include "recover/resume.h"

static tg_resume answer(tg_text *detail, tg_resume resume, const char *words) {
    tg_text_add(detail, "%s", words);
    return resume;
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
