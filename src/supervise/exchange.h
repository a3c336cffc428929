/* A thread that writes this node's post and reads the others', so that the event loop never waits for the run
 * folder to hear of them, and so that they go on hearing of us while the loop is busy. */
#pragma once

#include "journal/run_folder.h"
#include "recover/agreement.h"
#include "supervise/mailbox.h"

typedef struct tg_exchange tg_exchange;

/* What the thread has found. */
typedef struct {
    tg_peers company;
    json_t *decision; /* that ends our round, or NULL; the exchange owns it */
    bool deposed;     /* another supervisor has taken our seat */
    double lead;      /* of the run folder's clock over ours */
    double answered;  /* by tg_clock_now: when the run folder last did */
    bool failing;     /* our post could not be written, or the decision not be read */
    tg_error error;
} tg_news;

/* It sends `folder->post`, which the caller changes as it likes. NULL when memory or threads have run out. */
tg_exchange *tg_exchange_start(tg_run_folder *folder, tg_mailbox *mailbox);
/* Hands over the post as it is now; `at_once` does not wait for the next beat. Never blocks. */
void tg_exchange_send(tg_exchange *exchange, bool at_once);
/* The newest, with our own post as it is now. Valid until the next call. Never blocks. */
const tg_news *tg_exchange_news(tg_exchange *exchange);
/* Waits for the thread, and frees all. */
void tg_exchange_stop(tg_exchange *exchange);
