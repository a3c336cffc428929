/* What the job says about remedies. */
#include "base/text.h"
#include "job/job.h"

void tg_job_offer(const char *name, const char *argument) {
    if (tg_job_channel())
        tg_channel_offer(tg_job_channel(), tg_job_progress()->process.pid, name, argument ? argument : "");
}

void tg_job_remedied(const char *name, int took_effect, const char *detail) {
    tg_event *event = tg_job_begin_event(TG_EVENT_REMEDIED);
    if (!event)
        return;
    event->took_effect = took_effect != 0;
    TG_FORMAT(event->title, "%s", name);
    TG_FORMAT(event->text, "%s", detail ? detail : "");
    tg_channel_send(tg_job_channel(), event, false);
}
