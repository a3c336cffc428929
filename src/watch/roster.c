#include "watch/roster.h"

#include <string.h>

enum { INHERITS, TRAINS, JOINED };
enum { ABORTED = 134 };
/* A fault in a process that a rank started explains the rank's own failure for this long. */
static const double fault_lifetime = 30;
/* NCCL's watchdog aborts its process. After a shorter wait, only the output can show that a timeout was why.
 */
static const double shortest_timeout = 30;

tg_member *tg_roster_find(const tg_roster *roster, int64_t pid) {
    for (int i = 0; i < roster->count; i++)
        if (roster->members[i].process.pid == pid)
            return (tg_member *)&roster->members[i];
    return NULL;
}

tg_member *tg_roster_find_rank(const tg_roster *roster, int rank) {
    for (int i = 0; i < roster->count; i++)
        if (roster->members[i].rank == rank)
            return (tg_member *)&roster->members[i];
    return NULL;
}

const tg_member *tg_roster_first_side_abort(const tg_roster *roster) {
    const tg_member *first = NULL;
    for (const tg_member *member = roster->members; member < roster->members + roster->count; member++)
        if (member->aborted_aside && (!first || member->failed < first->failed))
            first = member;
    return first;
}

int tg_roster_to_look_at(const tg_roster *roster, tg_rank_sight sights[TG_RANKS_MAX]) {
    int count = 0;
    for (const tg_member *member = roster->members; member < roster->members + roster->count; member++)
        if (roster->world_size > 1 && !member->ended)
            sights[count++] = (tg_rank_sight){
                .rank = member->rank, .pid = member->process.pid, .waiting = member->sight.waiting};
    return count;
}

/* Whatever a rank starts has its RANK too, and so has a script that only wraps it. */
static bool takes_over(const tg_member *member, const tg_progress *progress, int standing) {
    bool is_younger = progress->process.start > member->process.start;
    if (!member->ended)
        return standing > member->standing ||
               (standing == member->standing && progress->process.start < member->process.start);
    return is_younger &&
           (standing == JOINED || standing > member->standing ||
            (member->standing == INHERITS && member->left && !member->script_code && !member->failed));
}

/* The script has launched its ranks anew. */
static void forget_ended(tg_roster *roster) {
    int kept = 0;
    for (int i = 0; i < roster->count; i++)
        if (!roster->members[i].ended)
            roster->members[kept++] = roster->members[i];
    roster->count = kept;
}

static tg_member *enlist(tg_roster *roster, const tg_progress *progress, int standing) {
    tg_member *member = tg_roster_find_rank(roster, progress->rank);
    if (member && !takes_over(member, progress, standing))
        return NULL;
    if (member && member->ended) {
        forget_ended(roster);
        member = NULL;
    }
    if (!member && roster->count == TG_RANKS_MAX)
        return NULL;
    member = member ? member : &roster->members[roster->count++];
    *member = (tg_member){.rank = progress->rank, .process = progress->process, .step = TG_NO_STEP};
    return member;
}

static void forget_failure(tg_member *member) {
    member->failed = member->faulted = 0;
    member->aborted_aside = false;
    member->fault = (tg_fault){0};
    member->exception[0] = member->place[0] = '\0';
}

void tg_roster_see(tg_roster *roster, const tg_progress *progress, double now) {
    if (progress->role != TG_ROLE_PROCESS)
        return;
    tg_member *member = tg_roster_find(roster, progress->process.pid);
    if (member && (member->rank != progress->rank || member->process.start != progress->process.start)) {
        *member = roster->members[--roster->count];
        member = NULL;
    }
    int standing = progress->joined ? JOINED : tg_progress_is_trainer(progress) ? TRAINS : INHERITS;
    if (progress->rank < 0 || progress->rank >= progress->world_size ||
        (!member && !(member = enlist(roster, progress, standing))))
        return;
    if (standing > member->standing || !member->moved)
        roster->world_size = progress->world_size;
    member->standing = standing;
    member->local_rank = progress->local_rank;
    member->world_size = progress->world_size;
    member->arrival = progress->arrival;
    member->thread = progress->thread ? progress->thread : progress->process.pid;
    member->step = progress->steps ? progress->step : TG_NO_STEP;
    if (progress->beats != member->beats || !member->moved) {
        member->beats = progress->beats;
        member->moved = now;
        /* What ends its script after another rank has failed is the launcher's signal. */
        if (progress->phase != TG_PHASE_EXIT)
            member->sight = (tg_rank_sight){0};
    }
    if (progress->phase != TG_PHASE_EXIT) {
        member->phase = (tg_phase)progress->phase;
    } else if (!roster->closed) {
        member->left = member->left ? member->left : now;
        member->script_code = tg_progress_exit_code(progress);
    }
    if (member->failed && (progress->step > member->failure_step || progress->joined != member->joined))
        forget_failure(member);
    member->joined = progress->joined;
}

void tg_roster_end(const tg_roster *roster, tg_member *member, const tg_exit *exit, double now) {
    if (!member->ended && !roster->closed)
        member->ended = now;
    if (member->ended && exit)
        member->exit = *exit;
}

const tg_member *tg_roster_fail(tg_roster *roster, const tg_event *event, tg_rank_state failure) {
    tg_member *member = tg_roster_find_rank(roster, event->rank);
    bool is_fault = event->kind == TG_EVENT_FAULT, is_own = member && member->process.pid == event->pid;
    if (!member || (!is_own && !is_fault))
        return NULL;
    /* A process that raises after its fault has survived the fault. */
    if (member->fault.pid && (member->failed ? !is_fault && member->fault.pid == event->pid
                                             : event->time - member->faulted > fault_lifetime))
        forget_failure(member);
    if (member->failed)
        return NULL;
    if (!member->fault.pid) {
        member->failure_phase = event->role == TG_ROLE_LOADER_WORKER ? TG_PHASE_DATA : (tg_phase)event->phase;
        TG_FORMAT(member->place, "%s", event->place);
    }
    if (is_fault && !member->fault.pid) {
        member->fault = event->fault;
        member->faulted = event->time;
    }
    if (!is_own)
        return NULL;
    TG_FORMAT(member->exception, "%s", is_fault ? "" : event->title);
    bool is_abort = is_fault && event->fault.code == ABORTED && !event->fault.sent;
    bool gave_up = is_abort && member->sight.waiting && event->time - member->moved >= shortest_timeout;
    member->aborted_aside = is_abort && event->fault.thread != member->thread;
    member->failure = gave_up ? TG_RANK_TIMED_OUT : failure;
    member->failed = event->time;
    member->failure_step = event->step;
    return member;
}

void tg_roster_sight(tg_roster *roster, const tg_rank_sight *sight) {
    tg_member *member = tg_roster_find(roster, sight->pid);
    if (!member)
        return;
    tg_rank_sight before = member->sight;
    member->sight = *sight;
    /* A look finds only whether it waits. */
    if (!sight->stack && sight->waiting == before.waiting)
        member->sight = before;
}

static bool ended_badly(const tg_member *member) {
    return member->ended && (member->exit.words[0] ? member->exit.code != 0 : !member->left);
}

/* Whether the launcher had already had a reason to end this rank. */
static bool is_aftermath(const tg_roster *roster, const tg_member *member, double time) {
    for (const tg_member *other = roster->members; other < roster->members + roster->count; other++) {
        if (other == member || !other->ended || !(other->failed || other->script_code || ended_badly(other)))
            continue;
        if (other->ended < time || (other->ended == time && member->exit.kind == TG_EXIT_STOPPED &&
                                    other->exit.kind != TG_EXIT_STOPPED))
            return true;
    }
    return false;
}

static tg_rank_state find_state(const tg_roster *roster, const tg_member *member, double *failed) {
    *failed = member->failed;
    if (member->failed &&
        (member->failure != TG_RANK_FAILED || !is_aftermath(roster, member, member->failed)))
        return member->failure;
    bool left = member->left && !member->failed && !is_aftermath(roster, member, member->left);
    bool ended = member->ended && !is_aftermath(roster, member, member->ended);
    *failed = left && member->script_code ? member->left : ended && ended_badly(member) ? member->ended : 0;
    return *failed                 ? TG_RANK_FAILED
           : left || ended         ? TG_RANK_FINISHED
           : member->sight.waiting ? TG_RANK_WAITING
                                   : TG_RANK_WORKING;
}

static void describe_failure(const tg_member *member, tg_text words) {
    if (member->exception[0])
        tg_text_add_clean(&words, member->exception, strcspn(member->exception, "\n"));
    else if (member->exit.code)
        tg_text_add(&words, "%s", member->exit.words);
    else if (member->fault.pid)
        tg_text_add(&words, "a native fault");
    else if (member->script_code)
        tg_text_add(&words, "exit code %d", (int)member->script_code);
    else
        tg_text_add(&words, "it vanished without an error, as after a kill or os._exit");
}

static tg_phase find_phase(const tg_member *member, const tg_rank *rank) {
    if (rank->failed && member->failed)
        return member->failure_phase;
    bool reached_end =
        member->left && !member->script_code && (rank->failed || rank->state == TG_RANK_FINISHED);
    return reached_end ? TG_PHASE_EXIT : member->phase;
}

void tg_roster_list(const tg_roster *roster, tg_ranks *ranks) {
    ranks->world_size = roster->world_size;
    ranks->count = 0;
    for (const tg_member *member = roster->members; member < roster->members + roster->count; member++) {
        tg_rank *rank = tg_ranks_add(ranks, member->rank);
        rank->state = find_state(roster, member, &rank->failed);
        rank->step = member->step;
        rank->phase = (int32_t)find_phase(member, rank);
        rank->stack = member->sight.stack;
        rank->recorded = member->sight.recorded;
        rank->collective = member->sight.collective;
        if (rank->failed)
            describe_failure(member, TG_TEXT(rank->words));
        else if (rank->state != TG_RANK_FINISHED)
            TG_FORMAT(rank->words, "%s", member->sight.words);
    }
}

static bool has_failed(const tg_member *member) {
    return member->failed || member->script_code || ended_badly(member);
}

bool tg_roster_has_failure(const tg_roster *roster) {
    for (int i = 0; i < roster->count; i++)
        if (has_failed(&roster->members[i]))
            return true;
    return false;
}

/* A failure in a group of another size belongs to another launch. */
static bool has_lost_peer(const tg_roster *roster, const tg_member *member) {
    for (const tg_member *other = roster->members; other < roster->members + roster->count; other++)
        if (other->world_size == member->world_size && has_failed(other))
            return true;
    return false;
}

bool tg_roster_is_stranded(const tg_roster *roster) {
    bool stranded = false;
    for (const tg_member *member = roster->members; member < roster->members + roster->count; member++) {
        if (member->reported)
            return false;
        if (member->left || member->ended)
            continue;
        /* One that has raised may have caught it, unless it is stuck in destroy_process_group. */
        if (!member->sight.waiting || !has_lost_peer(roster, member))
            return false;
        stranded |= !member->failed;
    }
    return stranded;
}

tg_phase tg_roster_phase(const tg_roster *roster, tg_phase newest) {
    static const int patience[TG_PHASE_COUNT] = {
        [TG_PHASE_EXIT] = -1, [TG_PHASE_EVALUATE] = 1, [TG_PHASE_SAVE] = 2};
    for (const tg_member *member = roster->members; member < roster->members + roster->count; member++)
        if (!member->left && !member->ended && patience[member->phase] > patience[newest])
            newest = member->phase;
    return newest;
}
