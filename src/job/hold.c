/* Holds a save that has met a full disk (remedy/disk.h has the other half). */
#include "base/text.h"
#include "job/job.h"
#include "job/reports.h"
#include "os/clock.h"
#include "os/file.h"

static const double turn_seconds = 0.25, longest_wait = 30;
static const uint64_t noticeable = 1 << 20;

int tg_job_hold_save(const char *path, int64_t size, double waited, int64_t *room) {
    char absolute[TG_PATH_MAX], folder[TG_PATH_MAX];
    uint64_t now_free = 0, needed = size > 0 ? (uint64_t)size : 0;
    tg_event *event = tg_path_absolute(absolute, path, NULL) ? tg_job_begin_event(TG_EVENT_HOLD) : NULL;
    if (!event)
        return TG_HOLD_GIVE_UP;
    tg_path_parent(folder, absolute);
    bool known = tg_folder_free_space(folder, &now_free, NULL);
    *room = *room < 0 || (uint64_t)*room > now_free ? (int64_t)now_free : *room;
    event->hold = (tg_event_hold){.free = now_free, .needed = needed};
    TG_FORMAT(event->text, "%s", absolute);
    tg_channel_send(tg_job_channel(), event, true);
    if (tg_job_channel()->block->hold_refused)
        return TG_HOLD_GIVE_UP;
    tg_clock_sleep(turn_seconds);
    /* Each try fills the disk again for a moment. But a quota does not show in the free space. */
    bool fits = !known || now_free >= needed, grew = now_free >= (uint64_t)*room + noticeable;
    static double interval = 1;
    if (!fits || (!grew && waited < interval))
        return TG_HOLD_WAIT;
    interval *= interval < longest_wait ? 1.5 : 1;
    return TG_HOLD_TRY;
}
