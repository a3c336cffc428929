/* Runs the user's --on-event command, once for each event and one at a time, on a thread of its own. Nothing
 * that the command does can hold up the event loop. */
#pragma once

#include <stdatomic.h>

#include "journal/run_folder.h"

typedef struct tg_notifier tg_notifier;

/* What it points to must last as long as the process. */
typedef struct {
    char *const *command;
    const char *working_folder; /* NULL for ours */
    double seconds;             /* for each event */
    const tg_run_folder *folder;
    void (*complain)(const char *text); /* of the first failure, from the thread */
} tg_notifier_order;

/* NULL when memory has run out. No thread is started before the first event. */
tg_notifier *tg_notifier_open(const tg_notifier_order *order);
/* Queues a copy of `line`. Of the nodes that send an event of this `name`, one runs the command. A
 * full queue loses its oldest. */
void tg_notifier_send(tg_notifier *self, const char *name, const char *line);
/* Waits for the queue. Once one event's time has passed, only the newest are still delivered. It gives up
 * when `*stops` changes. */
void tg_notifier_close(tg_notifier *self, const atomic_int *stops);
/* What may be shown of a command: its first word, unless that could be an address or a variable's value. */
const char *tg_notifier_program(char *const *command);
