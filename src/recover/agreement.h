/* What a node does about the others, from what it has heard of them. Pure.
 *
 * Two rules make it safe. Silence never ends a job, since a node that is silent may be well. And an attempt
 * starts only when every node has itself said that no process of the one before is left. */
#pragma once

#include "model/node_status.h"

/* One node's knowledge of another, or of itself. */
typedef struct {
    tg_node_status status;
    bool seen_alive; /* its status has changed while we watched, so it is not a relic */
    double silence;  /* since then, in seconds in which the run folder answered us */
} tg_peer;

typedef struct {
    tg_peer *peers; /* by number; the caller's */
    int count, self;
    double silent_after; /* seconds */
} tg_peers;

bool tg_agreement_is_heard(const tg_peers *nodes, int node);

/* While our job runs. The later in this list, the more urgent. */
typedef enum {
    TG_REACTION_NONE,
    TG_REACTION_SUSPECT, /* another node has lost a peer, which may be ours: let our own failure show first */
    TG_REACTION_END,     /* another node's job has failed */
    TG_REACTION_STOP,    /* another node was asked to stop */
} tg_reaction;

/* `node` receives the one that gives the reason. */
tg_reaction tg_agreement_react(const tg_peers *nodes, int *node);
/* Returns the first node that stands in the way of calling our silence a hang, or -1. */
int tg_agreement_objector(const tg_peers *nodes);

/* Once our job has ended. */
typedef enum {
    TG_STANDING_PRESENT, /* it is waiting too */
    TG_STANDING_AT_WORK, /* it is alive, and will come */
    TG_STANDING_MISSING,
} tg_node_standing;

tg_node_standing tg_agreement_standing(const tg_peers *nodes, int node);
/* Whether the node has said that no process of its job is left in this round. */
bool tg_agreement_has_ended(const tg_peers *nodes, int node);

typedef struct {
    bool stopping, finished; /* some node was asked to stop; every node's job has finished */
    bool ready;              /* the rest is known, and the decider may go ahead */
    int decider;             /* the one node that concludes the attempt and restores the store */
    int blamed;              /* or -1 */
    tg_ending ending;        /* that explains the most */
    tg_blame blame;          /* among the ranks of all nodes */
} tg_agreement;

/* Every node that is `ready` in a round finds the same decider. False when memory has run out. */
bool tg_agreement_reach(const tg_peers *nodes, tg_agreement *agreement);

/* Makes the status of a supervisor that has taken a node over speak of the newest decision. `status` comes as
 * its last holder left it. */
void tg_agreement_rejoin(tg_node_status *status, int round, bool started_attempt);
/* Makes a status speak of the next round. */
void tg_agreement_adopt(tg_node_status *status, bool starts_attempt);
