/* A node: one machine of a run that has several, with a supervisor of its own (docs/reference/resuming.md).
 * Plain data of a fixed size; text is clean. */
#pragma once

#include "model/outcome.h"

enum { TG_NODES_MAX = 256, TG_ANY_NODE = -1, TG_HOST_MAX = 72 };

/* Where a supervisor stands in its run. */
typedef struct {
    int count;          /* of nodes; 0 on one machine */
    int number;         /* or TG_ANY_NODE, for the first that is free */
    bool own_node_only; /* without a number, be only a node that this machine has been */
    bool take_over;     /* the user knows that the machine which was this node is gone */
    bool has_folder;    /* the user has named one */
    const char *advice; /* static: why a launcher's node is supervised alone; else NULL */
} tg_launcher;

typedef enum {
    TG_NODE_ABSENT,  /* it has never joined */
    TG_NODE_WAITING, /* for the others; no process of its job is alive */
    TG_NODE_RUNNING,
    TG_NODE_LEFT, /* its supervisor has ended, and its job before that */
    TG_NODE_DOWN, /* it went silent without leaving */
} tg_node_state;

/* As `status` shows it. */
typedef struct {
    int32_t number;
    char host[TG_HOST_MAX];
    tg_node_state state;
    int32_t attempt; /* its newest, or 0 */
    int64_t step;    /* or TG_NO_STEP */
    tg_phase phase;
    double heard; /* by the wall clock: its last sign of life, or 0 */
} tg_node;

/* As `status --json` spells them. NULL past the last. */
const char *tg_node_state_name(int state);
