/* This supervisor as one node of several. The nodes share nothing but the run folder, and move in rounds:
 *
 *   While the attempt runs   each writes its status twice a second, and reads the others' (heartbeat.c). It
 *                            ends its own job when another's has failed, or all agree on a hang (attempt.c).
 *   Once its job has ended   each says how, and waits at a barrier until all have (barrier.c).
 *   Then one of them         concludes the attempt as a lone supervisor would, and files a decision: another
 *                            attempt, or the end. The others adopt it, with its records (decisions.c).
 *
 * On one machine there is no tg_nodes; the calls that say what they do then accept NULL. */
#pragma once

#include "journal/decision.h"
#include "monitor/monitor.h"
#include "remedy/remedies.h"
#include "restart/checkpoints.h"

typedef struct tg_nodes tg_nodes;

/* Catches up with the decisions that this node has missed, and starts its heartbeat. It borrows all. */
tg_nodes *tg_nodes_open(const tg_context *run, tg_checkpoints *checkpoints, tg_error *error);
/* The remedies come later than the catching up, and are told of the trials that other nodes move. */
void tg_nodes_follow_with(tg_nodes *nodes, tg_remedies *remedies);
/* Does nothing on one machine. */
void tg_nodes_close(tg_nodes *nodes);

/* Tells the others how we fare, and asks for the end of our job when theirs has ended. With `may_be_saving`,
 * it leaves the job alone. Does nothing on one machine. */
tg_input tg_nodes_tick(tg_nodes *nodes, const tg_attempt_context *attempt, const tg_monitor *monitor,
                       bool may_be_saving, double now);
/* All zeros on one machine. */
tg_peer_activity tg_nodes_activity(tg_nodes *nodes, double now);
/* Tells the others how the attempt ended here, and that none of its processes is left. */
void tg_nodes_tell_ending(tg_nodes *nodes, const tg_attempt_result *result);

typedef enum {
    TG_BARRIER_DECIDED,  /* tg_nodes_decision says how to go on, or how the run ends */
    TG_BARRIER_CONCLUDE, /* the attempt's outcome is ours, and so it falls to us to conclude it */
    TG_BARRIER_TAKE_UP,  /* it falls to us to plan a start, as `resume` would */
} tg_barrier_result;

/* Waits until the others are ready too. It changes `result` to hold for all nodes. */
tg_barrier_result tg_nodes_await_all(tg_nodes *nodes, tg_attempt_result *result);
/* Proposes another attempt. */
void tg_nodes_propose_start(tg_nodes *nodes, const tg_plan *plan, bool automatic);
/* Makes the run end on the others too, unless that is decided. Does nothing on one machine. */
void tg_nodes_propose_end(tg_nodes *nodes, tg_run_state state, int64_t exit_code, const char *reason);
/* The decision that stands. */
const tg_decision *tg_nodes_decision(const tg_nodes *nodes);
