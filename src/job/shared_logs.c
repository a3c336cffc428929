/* Notices that another program adds to a file that the job adds to, such as a table of results that several
 * runs share. A resume must not cut such a file.
 *
 * We do not hear of a close. So a file's size is read at the next backward pass, and if it changes before the
 * job opens the file again, someone else has written. */
#include <string.h>

#include "base/text.h"
#include "job/ledger.h"
#include "os/clock.h"

enum { MOST_LOGS = 4, UNREAD = -1 };

typedef struct {
    char path[TG_PATH_MAX]; /* empty if the place is free */
    int64_t size;
} watched_log;

static _Thread_local watched_log logs[MOST_LOGS];

static void check(watched_log *log) {
    tg_file_info info;
    bool exists = tg_file_describe(log->path, &info, NULL);
    if (exists && log->size == UNREAD && tg_file_writers(log->path) == TG_WRITERS_NONE)
        log->size = (int64_t)info.size;
    if (exists && log->size != UNREAD && (int64_t)info.size > log->size)
        tg_job_ledger_leave(log->path);
    if (!exists || (int64_t)info.size != log->size)
        log->path[0] = '\0';
}

void tg_job_shared_logs_opening(const char *normal, bool watches) {
    watched_log *place = NULL;
    for (watched_log *log = logs; log < logs + MOST_LOGS; log++) {
        if (strcmp(log->path, normal) == 0) {
            if (log->size != UNREAD)
                check(log);
            log->path[0] = '\0';
        }
        place = log->path[0] ? place : log;
    }
    /* The ranks of one job may well share a log. */
    if (place && watches && tg_job_progress()->world_size < 2) {
        TG_FORMAT(place->path, "%s", normal);
        place->size = UNREAD;
    }
}

void tg_job_shared_logs_step(void) {
    static _Thread_local double next_round;
    double now = tg_clock_now();
    for (watched_log *log = logs; log < logs + MOST_LOGS; log++)
        if (log->path[0] && (log->size == UNREAD || now > next_round))
            check(log);
    next_round = now > next_round ? now + 0.1 : next_round;
}
