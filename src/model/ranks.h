/* The ranks of a distributed job: how each one fares, and which is to blame. Plain data of a fixed size. All
 * zero is a job without ranks. Text is clean (base/text.h), and on one line. */
#pragma once

#include "base/text.h"
#include "model/evidence.h"

/* On one machine. Further ones are watched as part of the job, but not named. */
enum { TG_RANKS_MAX = 128 };

/* Of an attempt that has ended: as it was at the failure, whatever became of it afterwards. */
typedef enum {
    TG_RANK_WORKING,
    TG_RANK_WAITING, /* in a collective */
    TG_RANK_FINISHED,
    TG_RANK_FAILED,    /* of an error of its own */
    TG_RANK_LOST_PEER, /* its error says only that another rank went away */
    TG_RANK_TIMED_OUT, /* in a collective */
} tg_rank_state;

/* The oldest that a rank has entered and not completed, by PyTorch's flight recorder. */
typedef struct {
    int64_t number;     /* within its group */
    char operation[32]; /* "all_reduce"; empty for none */
    char group[24];     /* empty for the group of all ranks */
    char sizes[40];     /* where all ranks must give the same; else empty */
} tg_collective;

typedef struct {
    int32_t rank; /* among those of all machines */
    tg_rank_state state;
    int32_t phase;  /* a tg_phase */
    bool recorded;  /* its flight recorder answered */
    int64_t step;   /* or TG_NO_STEP */
    double failed;  /* when, by the wall clock; 0 if it did not */
    uint64_t stack; /* in a hang: equal for ranks in the same place, on any machine; 0 when unknown */
    tg_collective collective;
    char words[160]; /* its error, or where it is stuck */
} tg_rank;

typedef struct {
    int32_t rank;
    double seconds, share; /* by which it is late in a step, and of a step; both 0 for no straggler */
} tg_straggler;

typedef struct {
    int32_t world_size, count;
    tg_straggler straggler;
    tg_rank all[TG_RANKS_MAX]; /* by rising rank */
} tg_ranks;

typedef enum {
    TG_BLAME_NONE,     /* no rank stands out, or there are none */
    TG_BLAME_OWN,      /* it failed first, of an error of its own */
    TG_BLAME_ECHO,     /* it only lost a peer or waited for one in vain: the cause is not among these ranks */
    TG_BLAME_STUCK,    /* it is the odd one out in a hang */
    TG_BLAME_LEFT,     /* it finished while the others still needed it */
    TG_BLAME_MISMATCH, /* it entered another collective than the rest */
} tg_blame_kind;

typedef struct {
    tg_blame_kind kind;
    int32_t rank;      /* TG_NO_RANK where several share the blame; use tg_blame_rank */
    double time;       /* when its failure began, by the wall clock; 0 for one that is stuck or has left */
    int64_t exit_code; /* the rank's own, which a launcher does not pass on; 0 when unknown */
    char words[300];   /* what comparing the ranks showed; may be empty */
} tg_blame;

/* The rank that is at fault, or TG_NO_RANK. An echo blames none. */
static inline int tg_blame_rank(const tg_blame *blame) {
    return blame->kind == TG_BLAME_NONE || blame->kind == TG_BLAME_ECHO ? TG_NO_RANK : blame->rank;
}

/* Finds the rank with that number, or returns NULL. */
tg_rank *tg_ranks_find(const tg_ranks *ranks, int rank);
/* Finds it, or makes room for it in its place. NULL when there is none. */
tg_rank *tg_ranks_add(tg_ranks *ranks, int rank);

/* Writes "rank 3" or "ranks 0-2,4-7". Zero it, add rising numbers, then take the text. */
typedef struct {
    int count, first, last;
    char runs[96], text[128];
} tg_rank_list;

void tg_rank_list_add(tg_rank_list *list, int rank);
/* The list owns the result. */
const char *tg_rank_list_text(tg_rank_list *list);

/* "all_reduce #57 of group 2" */
void tg_collective_describe(tg_text *text, const tg_collective *collective);
/* As JSON spells them; NULL past the last. */
const char *tg_rank_state_name(int state);
const char *tg_blame_kind_name(int kind);
