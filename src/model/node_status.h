/* How the nodes of a run agree, with nothing between them but the run folder. Plain data of a fixed size;
 * text is clean.
 *
 * A supervisor becomes a node by taking that node's lease (journal/node_lease.h). From then on it writes its
 * status again and again into a file of its own, and reads the others'. The nodes move in rounds. Each round
 * ends with one decision (journal/decision.h), to start an attempt or to end the run, which only one node can
 * make. A status speaks only of the round that it names. The rules are in recover/agreement.h.
 *
 *     a node that is   becomes   when
 *     ABSENT           WAITING   a supervisor takes its lease for the first time
 *     WAITING          RUNNING   it adopts a decision to start an attempt
 *     RUNNING          WAITING   no process of its job is left, and `ending` says how the job ended
 *     WAITING          LEFT      its supervisor ends
 *     WAITING, RUNNING DOWN      its supervisor is gone without having left
 *     LEFT or DOWN     WAITING   another supervisor takes the lease, which begins the node's next `life` */
#pragma once

#include "model/node.h"
#include "model/plan.h"
#include "model/ranks.h"

/* How a node's part of an attempt ended. The later in this list, the more it explains. */
typedef enum {
    TG_ENDING_NONE, /* it has not, or the round has no attempt */
    TG_ENDING_FINISHED,
    TG_ENDING_CUT,  /* we ended it, since another node's had failed */
    TG_ENDING_ECHO, /* it lost a peer, or waited for one in vain */
    TG_ENDING_HANG,
    TG_ENDING_OWN,     /* a failure of its own, or a stop */
    TG_ENDING_LOST,    /* its supervisor went down with it */
    TG_ENDING_REFUSED, /* it started over where it should have resumed, so what it saved must not count */
    TG_ENDING_STUCK,   /* a process cannot be killed */
} tg_ending;

typedef struct {
    int32_t life; /* counts the supervisors that have been this node; 0 where there is no status */
    int64_t beat; /* counts the times that this supervisor has written its status */
    double time;  /* by its wall clock */
    char host[TG_HOST_MAX];
    int64_t pid; /* these two mean something only on that host */
    uint64_t pid_start;
    char allocation[48]; /* the scheduler's job and its restart; empty without one */
    uint64_t run;        /* the same on nodes that belong together */
    tg_node_state state;

    int32_t round; /* the number of the newest decision that it has adopted */
    int32_t attempt;
    char job_host[TG_HOST_MAX]; /* where that attempt ran */
    /* These never change within a round once `ending` is set, not even in a later life: all nodes must come
     * to the same blame. */
    tg_ending ending;
    double failed; /* when, by the run folder's clock */
    tg_ranks ranks;

    bool stopping, stop_requested; /* it was asked to; by `trainguard stop` */
    bool overdue;                  /* its job looks hung, and its stacks have been taken */
    int64_t moves;                 /* rises whenever its job progresses, or shows that it is at work */
    int64_t step;
    tg_phase phase;
    tg_resume resume;
    uint64_t effects;       /* a bit for each trial of a remedy that took effect there */
    tg_resume_point newest; /* from the node that updates the store */
} tg_node_status;
