#include "job/signs.h"

#include <string.h>

#include "base/text.h"
#include "job/identity.h"
#include "job/job.h"
#include "job/ledger.h"
#include "os/clock.h"
#include "os/usage.h"

void tg_job_refused(const char *title) {
    tg_gauge gauges[TG_GAUGE_COUNT] = {0};
    tg_usage_of_process(tg_process_id(), gauges);
    tg_event *event = tg_job_begin_event(TG_EVENT_REFUSED);
    if (!event)
        return;
    event->memory = gauges[TG_GAUGE_PROCESS_MEMORY];
    TG_FORMAT(event->title, "%s", title);
    tg_channel_send(tg_job_channel(), event, false);
}

void tg_job_loss(int64_t nan_since) {
    tg_event *event = tg_job_begin_event(TG_EVENT_LOSS);
    if (!event)
        return;
    event->nan.since = nan_since;
    tg_channel_send(tg_job_channel(), event, false);
}

void tg_job_sample_loss(float loss) {
    if (tg_job_channel())
        tg_channel_send_loss(tg_job_channel(), loss);
}

void tg_job_software(const char *lines) {
    tg_event *event = tg_job_begin_event(TG_EVENT_SOFTWARE);
    if (!event)
        return;
    TG_FORMAT(event->text, "%s", lines);
    tg_channel_send(tg_job_channel(), event, false);
}

void tg_job_operation(const char *error, const char *line, const char *launch, int64_t used, int64_t total) {
    tg_event *event = tg_job_begin_event(TG_EVENT_OPERATION);
    if (!event)
        return;
    event->memory = (tg_gauge){used, total};
    TG_FORMAT(event->title, "%s", error);
    TG_FORMAT(event->place, "%s", line);
    if (!TG_FORMAT(event->text, "%s", launch) && strchr(event->text, '\n'))
        *strrchr(event->text, '\n') = '\0'; /* half a variable is worse than none */
    tg_channel_send(tg_job_channel(), event, false);
}

void tg_job_diverged(int64_t nan_since, int64_t last_sound) {
    tg_event *event = tg_job_begin_event(TG_EVENT_DIVERGED);
    if (!event)
        return;
    event->nan = (tg_event_nan){.since = nan_since, .last_sound = last_sound};
    tg_channel_send(tg_job_channel(), event, true);
}

void tg_job_move_on(void) {
    if (!tg_job_ledger_in_call() && !tg_job_ledger_is_replaying() && tg_job_ledger_has_marks() &&
        tg_job_progress()->steps > 1)
        tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_FINISHED, .size = -1, .name = tg_job_process_name()});
    if (tg_job_channel())
        tg_job_channel()->block->moved_on_ns = (int64_t)(tg_clock_wall() * 1e9);
}

void tg_job_nan_origin(const char *words) {
    tg_event *event = tg_job_begin_event(TG_EVENT_NAN_ORIGIN);
    if (!event)
        return;
    TG_FORMAT(event->text, "%s", words);
    tg_channel_send(tg_job_channel(), event, false);
}
