/* A thread that writes this node's status and reads the others', so that the event loop never waits for the
 * run folder to hear of them, and so that they go on hearing of us while the loop is busy. */
#pragma once

#include "journal/run_folder.h"
#include "recover/agreement.h"

typedef struct tg_heartbeat tg_heartbeat;

/* What the thread has found. */
typedef struct {
    tg_peers peers;
    json_t *decision; /* that ends our round, or NULL; the heartbeat owns it */
    bool deposed;     /* another supervisor has taken our place */
    double lead;      /* of the run folder's clock over ours */
    double answered;  /* by tg_clock_now: when the run folder last did */
    bool failing;     /* our status could not be written, or the decision not be read */
    tg_error error;
} tg_peer_view;

/* It sends `folder->post`, which the caller changes as it likes. NULL when memory or threads have run out. */
tg_heartbeat *tg_heartbeat_start(const tg_run_folder *folder);
/* Hands over the status as it is now; `at_once` does not wait for the next beat. Never blocks. */
void tg_heartbeat_send(tg_heartbeat *heartbeat, bool at_once);
/* The newest, with our own status as it is now. Valid until the next call. Never blocks. */
const tg_peer_view *tg_heartbeat_view(tg_heartbeat *heartbeat);
/* Waits for the thread, and frees all. */
void tg_heartbeat_stop(tg_heartbeat *heartbeat);
