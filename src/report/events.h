/* The events of --on-event (docs/reference/json.md), made from the records as they are announced. Pure.
 * Fields and kinds may be added, but never renamed or removed. */
#pragma once

#include "journal/record.h"

enum { TG_EVENTS_VERSION = 1, TG_EVENTS_KINDS = 16 };

/* Zero it, then set the first three. */
typedef struct {
    tg_events_mode mode;
    const char *folder, *host;
    double spent[TG_EVENTS_KINDS]; /* until when each kind's allowance is used up */
    int skipped;
    int hangs, hangs_attempt;
    char name[96]; /* of the newest event: the same on every node that makes it */
} tg_events;

/* The event for the record that was just journaled, or NULL if none is due. The caller releases it. `now` is
 * by a clock that never goes back. */
json_t *tg_events_make(tg_events *self, const tg_history *history, tg_record_kind record, double now);
