#include "journal/node_lease.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "host/history.h"
#include "journal/claim.h"
#include "journal/node_status.h"
#include "os/clock.h"
#include "os/lock.h"
#include "os/owner.h"
#include "os/process.h"

/* How long a status must lie still. Where its holder is known to be gone this only guards against two
 * machines of one name. Another Slurm job may well be running beside the holder's. */
static const double still_if_gone = 2, still_otherwise = 20, oldest_living_status = 60;

/* In the order in which a node without a number tries them. */
typedef enum { LEASE_OURS, LEASE_UNUSED, LEASE_LEFT, LEASE_OTHERS } lease_kind;

typedef struct {
    tg_node_status holder; /* as it was when it took the lease; zeros for none */
    tg_node_status status, later;
    bool found_silent; /* a lease whose holder is only silent, which --take-over would get */
    char host[TG_HOST_MAX], allocation[sizeof((tg_node_status *)0)->allocation];
} lease_view;

static tg_figure name_life(int node, int life) {
    tg_figure name;
    TG_FORMAT(name.text, "seat-%d.%d", node, life);
    return name;
}

bool tg_node_lease_is_lost(const char *folder, int node, int life) {
    json_t *later = tg_claim_read(folder, name_life(node, life + 1).text, NULL);
    bool is_lost = later != NULL;
    json_decref(later);
    return is_lost;
}

static bool look(lease_view *view, const char *folder, int node, tg_error *error) {
    tg_node_status_from_json(NULL, &view->status);
    tg_node_status_from_json(NULL, &view->holder);
    tg_node_status_read(folder, node, &view->status, NULL);
    for (int life = view->status.life > 0 ? view->status.life : 1;; life++) {
        json_t *note = tg_claim_read(folder, name_life(node, life).text, error);
        if (!note)
            return error->kind == TG_ERROR_NOT_FOUND;
        tg_node_status_from_json(note, &view->holder);
        view->holder.life = life;
        json_decref(note);
    }
}

static bool has_left(const lease_view *view) {
    return view->status.life == view->holder.life && view->status.state == TG_NODE_LEFT;
}

static lease_kind kind_of(const lease_view *view) {
    return !view->holder.life                           ? LEASE_UNUSED
           : strcmp(view->holder.host, view->host) == 0 ? LEASE_OURS
           : has_left(view)                             ? LEASE_LEFT
                                                        : LEASE_OTHERS;
}

static bool is_busy(const lease_view *view, int node, const char *shown, tg_error *error) {
    return tg_fail(error, TG_ERROR_BUSY, "another trainguard%s%s is running as node %d in %s",
                   view->holder.host[0] ? ", on " : "", view->holder.host, node, shown);
}

static bool lies_still(lease_view *view, const char *folder, int node, double seconds) {
    for (double until = tg_clock_now() + seconds; tg_clock_now() < until; tg_clock_sleep(0.1))
        if (tg_node_status_read(folder, node, &view->later, NULL) &&
            (view->later.life != view->status.life || view->later.beat != view->status.beat))
            return false;
    return true;
}

/* Silence proves nothing: a machine that has lost the folder for a while still has its trainers. So a lease
 * that was not left needs a witness: our own lock, the scheduler, or the user. */
static bool is_vacant(lease_view *view, const tg_run_folder *folder, bool take_over, const char *shown,
                      tg_error *error) {
    const tg_node_status *holder = &view->holder;
    if (!holder->life || has_left(view))
        return true;
    bool is_here = kind_of(view) == LEASE_OURS;
    bool is_later =
        view->allocation[0] && holder->allocation[0] && strcmp(view->allocation, holder->allocation) != 0;
    bool is_requeued =
        is_later && strtoll(view->allocation, NULL, 10) == strtoll(holder->allocation, NULL, 10);
    bool is_gone = is_here || is_requeued, may_take = is_gone || is_later || take_over;
    if ((is_here && folder->lock == TG_NO_FILE &&
         tg_process_is_alive((tg_process){holder->pid, holder->pid_start})) ||
        !lies_still(view, folder->path, folder->node, is_gone || !may_take ? still_if_gone : still_otherwise))
        return is_busy(view, folder->node, shown, error);
    view->found_silent |= !may_take;
    return may_take ||
           tg_fail(
               error, TG_ERROR_BUSY,
               "node %d in %s is %s's. That has gone silent, but its job may still be writing checkpoints. "
               "If you know that it is not, add --take-over",
               folder->node, shown, holder->host);
}

static bool claim(lease_view *view, tg_run_folder *folder, const char *shown, tg_error *error) {
    tg_node_status *status = &view->status;
    tg_process self = {0};
    tg_process_identify(tg_process_id(), &self);
    status->life = view->holder.life + 1;
    status->pid = self.pid;
    status->pid_start = self.start;
    status->state = TG_NODE_WAITING;
    memcpy(status->host, view->host, sizeof status->host);
    memcpy(status->allocation, view->allocation, sizeof status->allocation);
    json_t *note = tg_node_status_to_json(status);
    bool ok = tg_claim_make(folder->path, name_life(folder->node, status->life).text, note, error);
    json_decref(note);
    if (ok)
        *folder->status = *status;
    return ok || (error->kind == TG_ERROR_EXISTS && is_busy(view, folder->node, shown, error));
}

static bool try_lease(lease_view *view, tg_run_folder *folder, bool take_over, const char *shown,
                      tg_error *error) {
    char lock[TG_PATH_MAX];
    if (!tg_run_folder_node_file(lock, folder->path, TG_NODE_LOCK, folder->node, error))
        return false;
    /* Some file systems have no locks, and we can do without. */
    tg_owner_ensure_file(lock);
    if (!tg_lock_take(&folder->lock, lock, error) && error->kind == TG_ERROR_BUSY)
        return is_busy(view, folder->node, shown, error);
    if (look(view, folder->path, folder->node, error) && is_vacant(view, folder, take_over, shown, error) &&
        claim(view, folder, shown, error))
        return true;
    tg_file_close(&folder->lock);
    return false;
}

static bool try_leases(lease_view *view, tg_run_folder *folder, const tg_launcher *launcher,
                       const char *shown, tg_error *error) {
    bool any = launcher->number == TG_ANY_NODE;
    int first = any ? 0 : launcher->number, last = any ? launcher->count - 1 : first;
    tg_fail(error, TG_ERROR_BUSY,
            "this machine, %s, has been no node of the run in %s. Say which it is: --node N", view->host,
            shown);
    tg_error failure;
    for (int kind = LEASE_OURS; kind <= (any && launcher->own_node_only ? LEASE_OURS : LEASE_OTHERS); kind++)
        for (folder->node = first; folder->node <= last; folder->node++) {
            if (!look(view, folder->path, folder->node, &failure))
                return tg_fail(error, failure.kind, "%s", failure.text);
            if ((int)kind_of(view) != kind)
                continue;
            bool had_silent = view->found_silent;
            if (try_lease(view, folder, launcher->take_over, shown, &failure))
                return true;
            /* Of the leases that are taken, the one that is only silent is worth telling of. */
            if (failure.kind != TG_ERROR_BUSY || !had_silent)
                *error = failure;
            if (failure.kind != TG_ERROR_BUSY)
                return false;
        }
    return false;
}

bool tg_node_lease_take(tg_run_folder *folder, const tg_launcher *launcher, const char *shown,
                        tg_error *error) {
    lease_view *view = calloc(1, sizeof *view);
    const char *job = getenv("SLURM_JOB_ID"), *restart = getenv("SLURM_RESTART_COUNT");
    folder->node_count = launcher->count;
    if (!view || !(folder->status = calloc(1, sizeof *folder->status))) {
        free(view);
        return tg_fail_no_memory(error);
    }
    TG_FORMAT(view->host, "%s", tg_host_identify()->name[0] ? tg_host_identify()->name : "?");
    if (job)
        TG_FORMAT(view->allocation, "%lld.%lld", strtoll(job, NULL, 10),
                  restart ? strtoll(restart, NULL, 10) : 0);
    bool ok = try_leases(view, folder, launcher, shown, error);
    free(view);
    return ok;
}

void tg_node_lease_leave(tg_run_folder *folder) {
    tg_node_status *status = folder->status;
    if (status && status->life && !tg_node_lease_is_lost(folder->path, folder->node, status->life)) {
        if (status->state != TG_NODE_DOWN)
            status->state = TG_NODE_LEFT;
        tg_node_status_write(folder->path, folder->node, status, NULL, NULL);
    }
    free(status);
    folder->status = NULL;
}

bool tg_node_lease_is_held(const char *folder, int node, const tg_node_status *status) {
    char lock[TG_PATH_MAX];
    if (status->state != TG_NODE_WAITING && status->state != TG_NODE_RUNNING)
        return false;
    if (strncmp(status->host, tg_host_identify()->name, TG_HOST_MAX - 1) != 0)
        return tg_clock_wall() - status->time < oldest_living_status;
    return (tg_run_folder_node_file(lock, folder, TG_NODE_LOCK, node, NULL) && tg_lock_is_held(lock)) ||
           tg_process_is_alive((tg_process){status->pid, status->pid_start});
}
