/* Journals each change to the run's history, and tells the user of it. The journal and standard error each
 * have a writer's thread, so that neither a stalled disk nor an idle pager holds the event loop up. A process
 * has one recorder, which only the loop's thread calls, but where it says otherwise. */
#pragma once

#include "base/text.h"
#include "journal/run_folder.h"
#include "process/writer.h"

/* How records reach the user. */
typedef struct {
    /* Adds what the user is to read of a record, if anything. It must not block. */
    void (*describe)(void *context, const tg_history *history, tg_record_kind kind, tg_text *text);
    void *context;
    tg_file destination;
} tg_announcer;

bool tg_recorder_open(tg_run_folder *folder, tg_history *history, const tg_announcer *announcer,
                      tg_error *error);
/* Waits until all is journaled and printed. A user who has asked to stop is not kept waiting by a stall. */
void tg_recorder_close(void);
/* Records the notices of other threads. Call it on every tick. */
void tg_recorder_tick(void);
/* Waits until all is journaled and printed, unless the disk or the reader has stalled. */
void tg_recorder_flush(void);
/* Waits until the journal would outlast a power cut, or the user has twice asked to stop. */
void tg_recorder_sync(void);
/* Makes the journal outlast a power cut, if it has grown. Call it from a task. */
void tg_recorder_sync_in_task(void);
/* Makes the run folder again after the job has removed it. Call it from a task, or between attempts. */
bool tg_recorder_put_back(tg_error *error);
/* Another supervisor has taken this node's place, and its journal. */
void tg_recorder_give_up_journal(void);

/* Journals and announces one part of the history, which the caller has just changed. */
void tg_record(tg_record_kind kind);
/* Journals a part that is no news to the user. */
void tg_record_silently(tg_record_kind kind);
/* Has other work on a disk done by the journal's thread, in order. A long stall of the disk drops it. */
void tg_record_aside(tg_write *write, void *context, const void *bytes, size_t size);

/* Tells the user, but the same text only once an attempt. */
void tg_notice(const char *format, ...) TG_PRINTF(1, 2);
void tg_notice_of(tg_topic topic, const char *format, ...) TG_PRINTF(2, 3);
/* Makes a notice of each line. */
void tg_notice_lines(const char *lines);
/* Any thread may call this. The notice is recorded at the loop's next tick or flush. */
void tg_notice_later(const char *format, ...) TG_PRINTF(1, 2);
