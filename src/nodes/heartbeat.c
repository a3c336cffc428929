#include "nodes/heartbeat.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "journal/decision.h"
#include "journal/node_lease.h"
#include "journal/node_status.h"
#include "loop/queue.h"
#include "os/clock.h"

/* Every node reads every status, so past this many nodes the beat slows to spare the file server. */
enum { NODES_AT_FULL_PACE = 16 };
static const double beat_seconds = 0.5, eager_beat_seconds = 0.1, eager_seconds = 5;
static const double least_silence = 8;
enum { BEATS_TO_SILENCE = 4 };

struct tg_heartbeat {
    const tg_run_folder *folder;
    double slowness;
    uv_thread_t thread;

    /* The thread's own. */
    tg_node_status sent, read;
    tg_peer_view found;

    uv_mutex_t mutex; /* over these; never held while the folder is used */
    uv_cond_t poked;
    tg_node_status outgoing;
    tg_peer_view incoming;
    bool at_once, stopped, fresh;

    tg_peer_view view; /* the event loop's own */
};

static void copy_view(tg_peer_view *to, const tg_peer_view *from) {
    tg_peer *peers = to->peers.peers;
    json_decref(to->decision);
    *to = *from;
    to->decision = json_deep_copy(from->decision);
    to->peers.peers = memcpy(peers, from->peers.peers, (size_t)from->peers.count * sizeof *peers);
}

static void hear(tg_heartbeat *self, int node, double elapsed, bool first) {
    tg_peer *peer = &self->found.peers.peers[node];
    const tg_node_status *read = &self->read;
    peer->silence += elapsed;
    /* An earlier life can write once more before it learns that it has been replaced. */
    if (!tg_node_status_read(self->folder->path, node, &self->read, NULL) || read->life < peer->status.life ||
        (read->life == peer->status.life && read->beat == peer->status.beat))
        return;
    peer->status = *read;
    peer->seen_alive = !first;
    peer->silence = 0;
}

static void trade(tg_heartbeat *self, double elapsed, bool first) {
    const tg_run_folder *folder = self->folder;
    tg_peer_view *found = &self->found;
    if ((found->deposed |= tg_node_lease_is_lost(folder->path, folder->node, self->sent.life)))
        return;
    found->failing =
        !tg_node_status_write(folder->path, folder->node, &self->sent, &found->lead, &found->error);
    /* While we cannot write, the others' silence may be our own deafness. */
    for (int node = 0; node < folder->node_count; node++)
        if (node != folder->node)
            hear(self, node, found->failing ? 0 : elapsed, first);
    tg_error error;
    json_decref(found->decision);
    found->decision = tg_decision_read(folder->path, self->sent.round + 1, &error);
    found->peers.peers[folder->node].status.round = self->sent.round;
    if (!found->decision && error.kind != TG_ERROR_NOT_FOUND) {
        found->failing = true;
        found->error = error;
    }
    found->answered = tg_clock_now();
}

static void work(void *context) {
    tg_heartbeat *self = context;
    double beat = beat_seconds * self->slowness, last = tg_clock_now(), poked = last;
    uv_mutex_lock(&self->mutex);
    for (bool first = true; !self->stopped; first = false) {
        double now = tg_clock_now();
        int64_t beats = self->sent.beat;
        poked = self->at_once ? now : poked;
        self->at_once = false;
        self->sent = self->outgoing;
        self->sent.beat = beats;
        uv_mutex_unlock(&self->mutex);
        /* Time in which we were blocked or suspended is no silence of theirs. */
        trade(self, fmin(now - last, 2 * beat), first);
        last = now;
        uv_mutex_lock(&self->mutex);
        copy_view(&self->incoming, &self->found);
        self->fresh = true;
        bool waits = self->sent.state != TG_NODE_RUNNING;
        if (waits)
            tg_queue_wake();
        double pause = waits && now - poked < eager_seconds ? eager_beat_seconds * self->slowness : beat;
        if (!self->at_once && !self->stopped)
            uv_cond_timedwait(&self->poked, &self->mutex, (uint64_t)(pause * 1e9));
    }
    uv_mutex_unlock(&self->mutex);
}

static void release(tg_heartbeat *self) {
    json_decref(self->found.decision);
    json_decref(self->incoming.decision);
    json_decref(self->view.decision);
    uv_mutex_destroy(&self->mutex);
    uv_cond_destroy(&self->poked);
    free(self->found.peers.peers);
    free(self);
}

tg_heartbeat *tg_heartbeat_start(const tg_run_folder *folder) {
    size_t count = (size_t)folder->node_count;
    tg_heartbeat *self = calloc(1, sizeof *self);
    tg_peer *peers = self ? calloc(3 * count, sizeof *peers) : NULL;
    if (!peers) {
        free(self);
        return NULL;
    }
    self->folder = folder;
    self->slowness = fmax(1, (double)count / NODES_AT_FULL_PACE);
    self->found.answered = tg_clock_now();
    self->found.peers =
        (tg_peers){.peers = peers,
                   .count = folder->node_count,
                   .self = folder->node,
                   .silent_after = least_silence + BEATS_TO_SILENCE * beat_seconds * self->slowness};
    self->incoming = self->view = self->found;
    self->incoming.peers.peers = peers + count;
    self->view.peers.peers = peers + 2 * count;
    self->outgoing = *folder->status;
    uv_mutex_init(&self->mutex);
    uv_cond_init(&self->poked);
    if (uv_thread_create(&self->thread, work, self) == 0)
        return self;
    release(self);
    return NULL;
}

void tg_heartbeat_send(tg_heartbeat *self, bool at_once) {
    uv_mutex_lock(&self->mutex);
    self->outgoing = *self->folder->status;
    self->at_once |= at_once;
    if (at_once)
        uv_cond_signal(&self->poked);
    uv_mutex_unlock(&self->mutex);
}

const tg_peer_view *tg_heartbeat_view(tg_heartbeat *self) {
    tg_peer_view *view = &self->view;
    tg_node_status *ours = &view->peers.peers[view->peers.self].status;
    uv_mutex_lock(&self->mutex);
    if (self->fresh)
        copy_view(view, &self->incoming);
    self->fresh = false;
    uv_mutex_unlock(&self->mutex);
    if (ours->round != self->folder->status->round) { /* it ended a round that we have left */
        json_decref(view->decision);
        view->decision = NULL;
    }
    *ours = *self->folder->status;
    return view;
}

void tg_heartbeat_stop(tg_heartbeat *self) {
    uv_mutex_lock(&self->mutex);
    self->stopped = true;
    uv_cond_signal(&self->poked);
    uv_mutex_unlock(&self->mutex);
    uv_thread_join(&self->thread);
    self->folder->status->beat = self->sent.beat;
    release(self);
}
