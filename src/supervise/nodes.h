/* This supervisor as one node of several (docs/nodes.md). On one machine `run->nodes` is NULL, and those
 * calls that say what they do then are harmless. For this folder alone, and the event loop's thread. */
#pragma once

#include "journal/decision.h"
#include "supervise/attempt.h"
#include "supervise/exchange.h"

struct tg_nodes {
    tg_exchange *exchange;
    tg_node_status *post; /* the run folder's */
    bool has_ended;       /* the run has, by a decision; or our seat is another's */
    tg_decision decision;

    struct {
        double due;
        double alarmed;         /* since when another node has had trouble, or 0 */
        double failed, stopped; /* by the wall clock: when our command ended, and was asked to */
        bool has_stacks;        /* we have asked for them */
        bool cut;               /* we ended our job for another's sake */
        int64_t holds, moves;   /* surveys that found our job at work; all that the others have posted */
        uint64_t silence;       /* the one that is overdue */
        tg_outcome hung;        /* as it was then */
    } attempt;
};

/* nodes.c: while an attempt runs. */

/* On every turn of the loop. Tells the others how we fare, and ends our job when theirs has. */
void tg_nodes_turn(tg_live_attempt *attempt, double now);
/* A job that is silent while another node's works is waiting for that one. */
void tg_nodes_weigh(tg_live_attempt *attempt, tg_finding *finding);
/* Once our silence is overdue and its stacks are taken: whether every node's is. */
bool tg_nodes_agree_on_hang(tg_live_attempt *attempt);
/* After the attempt: posts how it ended here, and that none of its processes is left. */
void tg_nodes_post_ending(tg_run *run, const tg_attempt_result *result);
/* "node 1 (gpu07)" */
void tg_nodes_name(tg_text *text, const tg_peers *company, int node);

/* meeting.c: between attempts. */

typedef enum {
    TG_MEETING_DECIDED,  /* `nodes->decision` says how to go on, or how the run ends */
    TG_MEETING_CONCLUDE, /* the attempt's outcome is ours, and so it falls to us to conclude it */
    TG_MEETING_TAKE_UP,  /* it falls to us to plan a start, as `resume` would */
} tg_meeting;

/* Waits until the others are ready too. `ran` says that this supervisor made the last attempt; `result` is
 * changed to hold for all nodes. */
tg_meeting tg_meeting_hold(tg_run *run, bool ran, tg_attempt_result *result);

/* rounds.c: making and adopting decisions. */

/* Catches up with the decisions that this node has missed, and starts to post. Does nothing on one machine.
 */
bool tg_rounds_open(tg_run *run, tg_error *error);
void tg_rounds_close(tg_run *run);
/* Takes over another node's decision, as `nodes->decision`. */
void tg_rounds_adopt(tg_run *run, const json_t *decision);
/* Proposes another attempt. What came of it is in `nodes->decision`. */
void tg_rounds_start(tg_run *run, const tg_plan *plan, bool automatic);
/* Makes the run end on the others too, unless that is decided. Does nothing on one machine. */
void tg_rounds_end(tg_run *run, tg_run_state state, int64_t exit_code, const char *reason);
/* Journals a part of the history that is no news to the user. */
void tg_rounds_journal(tg_run *run, tg_record_kind kind);
