/* The state of nodes/nodes.h, for this folder alone. */
#pragma once

#include "nodes/heartbeat.h"
#include "nodes/nodes.h"

struct tg_nodes {
    const tg_context *run;
    tg_checkpoints *checkpoints;
    tg_remedies *remedies;
    tg_heartbeat *heartbeat;
    tg_node_status *status; /* the run folder's */
    bool has_ended;         /* the run has, by a decision; or our place is another's */
    tg_decision decision;

    struct {
        double due;
        double alarmed;         /* since when another node has had trouble, or 0 */
        double failed, stopped; /* by the wall clock: when our command ended, and was asked to */
        bool has_stacks;        /* we have asked for them */
        bool is_cut;            /* we ended our job for another's sake */
    } attempt;
};

/* Writes "node 1 (gpu07)". */
void tg_nodes_name(tg_text *text, const tg_peers *peers, int node);
/* Takes over another node's decision. */
void tg_nodes_adopt(tg_nodes *nodes, const json_t *decision);
/* Adds the attempts up to `count` that this node has not seen. */
void tg_nodes_add_unseen(tg_history *history, int count);
