/* Which process is which rank, and what has become of each. Pure; times are by the wall clock.
 *
 * When one rank fails, its peers fail for lack of it, and the launcher ends the rest. The roster keeps the
 * order of all that, so as to tell a rank's own failure from its aftermath. */
#pragma once

#include "channel/channel.h"

/* A silent rank, seen from outside. */
typedef struct {
    int32_t rank;
    int64_t pid;
    bool waiting; /* in a collective */
    bool recorded;
    uint64_t stack;
    tg_collective collective;
    char words[160];
} tg_rank_sight;

typedef struct {
    int32_t rank, local_rank, world_size, joined;
    tg_process process;
    int standing;   /* how sure it is that this process is the rank, and not one that the rank started */
    tg_phase phase; /* the last before its exit */
    int64_t step;
    uint64_t beats;
    int64_t thread; /* that made progress last */
    double moved;
    tg_arrival arrival;
    tg_rank_sight sight; /* all zero once it has moved */

    double failed;         /* when it reported a fault or an exception, or 0 */
    tg_rank_state failure; /* what that makes of it */
    tg_phase failure_phase;
    int64_t failure_step;
    double faulted;
    bool aborted_aside; /* on a thread that does not train, as NCCL's watchdog does */
    tg_fault fault;     /* its own, or that of a process that it started */
    char exception[400], place[400];

    double left; /* when its script ended, or 0 */
    int32_t script_code;
    double ended;  /* when we found its process gone, or 0 */
    tg_exit exit;  /* without words until it is known */
    bool reported; /* its launcher has seen it fail, and is ending the others */
} tg_member;

/* Zero it to start. */
typedef struct {
    int32_t world_size, count;
    bool closed; /* from now on, ranks end because we end them */
    tg_member members[TG_RANKS_MAX];
} tg_roster;

/* NULL for a process that is no rank. */
tg_member *tg_roster_find(const tg_roster *roster, int64_t pid);
/* NULL for a rank that has not shown itself. */
tg_member *tg_roster_find_rank(const tg_roster *roster, int rank);
/* The rank that was the first to abort on a side thread, or NULL. */
const tg_member *tg_roster_first_side_abort(const tg_roster *roster);
/* Takes in any slot. */
void tg_roster_see(tg_roster *roster, const tg_progress *progress, double now);
/* Give all the processes that one look finds gone the same time. `exit` may be NULL, and may follow later. */
void tg_roster_end(const tg_roster *roster, tg_member *member, const tg_exit *exit, double now);
/* A fault or an exception, and what that would make of its rank. Returns the rank if it is its first. */
const tg_member *tg_roster_fail(tg_roster *roster, const tg_event *event, tg_rank_state failure);
void tg_roster_sight(tg_roster *roster, const tg_rank_sight *sight);
/* Fills in the living ranks, to be looked at, and returns how many: none for a job of one process. */
int tg_roster_to_look_at(const tg_roster *roster, tg_rank_sight sights[TG_RANKS_MAX]);

/* Leaves the straggler alone. */
void tg_roster_list(const tg_roster *roster, tg_ranks *ranks);
bool tg_roster_has_failure(const tg_roster *roster);
/* A rank has failed, all that are still in their scripts wait in a collective, and no launcher is ending
 * them. */
bool tg_roster_is_stranded(const tg_roster *roster);
/* The phase that gives the job as a whole the most time, where `newest` is that of its newest progress. */
tg_phase tg_roster_phase(const tg_roster *roster, tg_phase newest);
