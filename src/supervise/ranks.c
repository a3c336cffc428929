#include "supervise/ranks.h"

#include "diagnose/blame.h"
#include "launcher/options.h"
#include "os/clock.h"
#include "os/ending.h"
#include "supervise/nodes.h"

/* A script that goes on for this long after its ranks have all gone fails for reasons of its own. */
static const double ranks_lifetime = 30;
/* Ranks that have not shown themselves this long after the first step are elsewhere. */
static const double slowest_rank = 60;
static const double shortest_timeout = 2;

static void watch_for_straggler(tg_live_attempt *attempt) {
    const tg_roster *roster = &attempt->monitor.pulse.roster;
    tg_straggler *straggler = &attempt->record->ranks.straggler;
    tg_arrival arrivals[TG_RANKS_MAX];
    int32_t numbers[TG_RANKS_MAX];
    for (int i = 0; i < roster->count; i++) {
        arrivals[i] = roster->members[i].arrival;
        numbers[i] = roster->members[i].rank;
    }
    if (!tg_straggling_add(&attempt->ranks.straggling, arrivals, numbers, roster->count, straggler) ||
        straggler->share <= 0 || attempt->ranks.told_of_straggler == straggler->rank + 1)
        return;
    attempt->ranks.told_of_straggler = straggler->rank + 1;
    tg_run_notice(attempt->run,
                  "rank %d has been holding the others up: it is %.0f ms late in nearly every step, which is "
                  "%.0f%% of a step. Look at its data, its CPU, and any work that only it does",
                  straggler->rank, 1000 * straggler->seconds, 100 * straggler->share);
}

/* Only rank 0's supervisor speaks, since srun gathers the output of all. */
static void tell_of_ranks_elsewhere(tg_live_attempt *attempt) {
    tg_settings *settings = &attempt->run->history->settings;
    const tg_ranks *ranks = &attempt->record->ranks;
    double stepped = attempt->monitor.first_step_time;
    if (!settings->may_lack_nodes || !stepped || ranks->count >= ranks->world_size ||
        ranks->count == TG_RANKS_MAX || !tg_ranks_find(ranks, 0))
        return;
    int tasks = tg_launcher_tasks();
    bool are_tasks = ranks->count * tasks == ranks->world_size;
    if (!are_tasks && tg_clock_wall() - stepped < slowest_rank)
        return;
    settings->may_lack_nodes = false;
    tg_run_notice(attempt->run,
                  "we see %d of this job's %d ranks, and supervise those alone. For all to be one run, which "
                  "restarts as one, give every trainguard --nodes %s%s",
                  ranks->count, ranks->world_size, are_tasks ? tg_text_count(tasks).text : "N",
                  are_tasks ? "" : " and the same --dir");
}

void tg_ranks_turn(tg_live_attempt *attempt) {
    const tg_roster *roster = &attempt->monitor.pulse.roster;
    if (roster->count > 1)
        watch_for_straggler(attempt);
    tg_roster_list(roster, &attempt->record->ranks);
    tell_of_ranks_elsewhere(attempt);
}

/* A wrapper may stand between the launcher and the rank. */
static tg_member *find_reported(tg_roster *roster, const tg_event *event) {
    tg_member *member = tg_roster_find(roster, event->rank_ended.pid);
    for (int i = 0; !member && event->rank_ended.local_rank >= 0 && i < roster->count; i++)
        if (roster->members[i].local_rank == event->rank_ended.local_rank &&
            !roster->members[i].exit.words[0])
            member = &roster->members[i];
    return member;
}

bool tg_ranks_event(tg_live_attempt *attempt, const tg_event *event) {
    tg_roster *roster = &attempt->monitor.pulse.roster;
    bool is_failure = event->kind == TG_EVENT_FAULT || event->kind == TG_EVENT_EXCEPTION;
    if (event->kind != TG_EVENT_RANK_ENDED && !(is_failure && event->rank >= 0))
        return false;
    tg_monitor_reap(attempt); /* who has gone already did not go because of this */
    if (!is_failure) {
        tg_member *member = find_reported(roster, event);
        tg_exit exit = tg_ending_from_python(event->rank_ended.code);
        if (member) {
            tg_roster_end(roster, member, &exit, tg_clock_wall());
            member->reported = true;
        }
        return false;
    }
    bool is_first = !tg_roster_has_failure(roster);
    const tg_member *member = tg_roster_fail(
        roster, event,
        event->kind == TG_EVENT_FAULT ? TG_RANK_FAILED : tg_blame_read_exception(event->title));
    if (!is_first || !member || member->failure == TG_RANK_FAILED || roster->world_size < 2)
        return false;
    if (attempt->run->nodes &&
        attempt->run->nodes->post->overdue) /* we have its stacks from the hang itself */
        return false;
    /* A rank that times out closes its connections, and another that waited may report that first. */
    if (member->failure == TG_RANK_LOST_PEER && event->time - member->moved < shortest_timeout)
        return false;
    attempt->ranks.timed_out_after = event->time - member->moved;
    return true; /* the launcher is about to end the rank that was waited for */
}

int tg_ranks_to_look_at(const tg_live_attempt *attempt, tg_rank_sight sights[TG_RANKS_MAX]) {
    const tg_roster *roster = &attempt->monitor.pulse.roster;
    int count = 0;
    for (const tg_member *member = roster->members; member < roster->members + roster->count; member++)
        if (roster->world_size > 1 && !member->ended)
            sights[count++] = (tg_rank_sight){
                .rank = member->rank, .pid = member->process.pid, .waiting = member->sight.waiting};
    return count;
}

void tg_ranks_take_sights(tg_live_attempt *attempt, const tg_rank_sight *sights, int count) {
    for (int i = 0; i < count; i++)
        tg_roster_sight(&attempt->monitor.pulse.roster, &sights[i]);
    tg_roster_list(&attempt->monitor.pulse.roster, &attempt->record->ranks);
}

void tg_ranks_tell(tg_live_attempt *attempt) {
    const tg_ranks *ranks = &attempt->record->ranks;
    tg_blame blame;
    tg_blame_compare(ranks->all, ranks->count, ranks->world_size, &blame);
    if (blame.words[0] && !attempt->run->nodes) /* nodes compare their ranks once all have ended */
        tg_run_notice(attempt->run, "%s", blame.words);
}

static const tg_member *find_member(const tg_roster *roster, int rank) {
    for (int i = 0; i < roster->count; i++)
        if (roster->members[i].rank == rank)
            return &roster->members[i];
    return NULL;
}

static bool have_all_long_gone(const tg_roster *roster) {
    for (int i = 0; i < roster->count; i++)
        if (!roster->members[i].ended || tg_clock_wall() - roster->members[i].ended < ranks_lifetime)
            return false;
    return true;
}

/* `member` may be NULL, for no failure at all. */
static void adopt_failure(tg_live_attempt *attempt, const tg_member *member) {
    tg_outcome *outcome = &attempt->record->outcome;
    outcome->fault = member ? member->fault : (tg_fault){0};
    TG_FORMAT(outcome->exception, "%s", member ? member->exception : "");
    TG_FORMAT(outcome->place, "%s", member ? member->place : "");
    attempt->inbox.failure_time = 0; /* so its phase does not replace the rank's */
}

/* Its process may have been ended, by the launcher or by us, before it had ended by itself. */
static void adopt_exit(tg_live_attempt *attempt, const tg_member *member) {
    tg_outcome *outcome = &attempt->record->outcome;
    bool we_killed = attempt->ranks.stranded || outcome->ended == TG_ENDED_HANG;
    tg_exit exit = member->exit;
    if (!exit.words[0] && member->fault.pid && outcome->exit.code == member->fault.code)
        exit = outcome->exit; /* it was the command itself, as under srun */
    if (member->fault.pid == member->process.pid && exit.code != member->fault.code) {
        exit = (tg_exit){.kind = TG_EXIT_FAULT, .code = member->fault.code, .words = "a native fault"};
    } else if (member->exception[0] || member->script_code) {
        exit = (tg_exit){.code = member->script_code ? member->script_code : 1};
        TG_FORMAT(exit.words, "exit code %lld", (long long)exit.code);
    } else if (!exit.words[0] && we_killed) {
        exit = (tg_exit){
            .kind = TG_EXIT_KILLED, .code = outcome->exit.code, .words = "no exit code that we saw"};
    }
    outcome->ended = TG_ENDED_CRASH;
    outcome->silent_seconds = 0;
    outcome->stuck[0] = '\0';
    if (!exit.words[0])
        return;
    outcome->blame.exit_code = exit.code;
    exit.code = we_killed ? exit.code : outcome->exit.code;
    outcome->exit = exit;
}

/* A failure in one rank's exit cuts the others' work short, so the script has not reached its end. */
static tg_phase find_phase(const tg_ranks *ranks, const tg_rank *blamed) {
    for (int i = 0; blamed->phase == TG_PHASE_EXIT && i < ranks->count; i++)
        if (ranks->all[i].phase != TG_PHASE_EXIT)
            return (tg_phase)ranks->all[i].phase;
    return (tg_phase)blamed->phase;
}

/* A rank that stops when it is asked to, leaves by os._exit(0), or caught its exception, has not failed. */
static void excuse_endings(const tg_roster *roster, tg_ranks *ranks, bool finished) {
    for (tg_rank *rank = ranks->all; rank < ranks->all + ranks->count; rank++) {
        const tg_member *member = find_member(roster, rank->rank);
        bool caught = finished && member->left && !member->fault.pid;
        if (!rank->failed || (member->failed && !caught) ||
            (finished && (member->exit.code || member->script_code)))
            continue;
        rank->state = finished ? TG_RANK_FINISHED : TG_RANK_WORKING;
        rank->failed = 0;
        rank->words[0] = '\0';
    }
}

void tg_ranks_finish(tg_live_attempt *attempt) {
    const tg_roster *roster = &attempt->monitor.pulse.roster;
    tg_ranks *ranks = &attempt->record->ranks;
    tg_outcome *outcome = &attempt->record->outcome;
    tg_blame *blame = &outcome->blame;
    tg_roster_list(roster, ranks);
    if (outcome->ended == TG_ENDED_FINISHED || outcome->ended == TG_ENDED_INTERRUPTED)
        excuse_endings(roster, ranks, outcome->ended == TG_ENDED_FINISHED);
    if ((outcome->ended != TG_ENDED_CRASH && outcome->ended != TG_ENDED_HANG) || outcome->diverged ||
        have_all_long_gone(roster))
        return;
    tg_blame_compare(ranks->all, ranks->count, ranks->world_size, blame);
    if (blame->kind == TG_BLAME_NONE)
        return;
    const tg_member *member = find_member(roster, blame->rank);
    bool has_failed = blame->kind == TG_BLAME_OWN || blame->kind == TG_BLAME_ECHO;
    if (blame->kind == TG_BLAME_STUCK && outcome->ended == TG_ENDED_CRASH) {
        bool timed_out = false;
        for (int i = 0; i < ranks->count; i++)
            timed_out |= ranks->all[i].state == TG_RANK_TIMED_OUT;
        if (!timed_out) { /* the launcher died while they happened to wait */
            *blame = (tg_blame){0};
            return;
        }
        outcome->ended = TG_ENDED_HANG;
        outcome->silent_seconds = attempt->ranks.timed_out_after;
    }
    adopt_failure(attempt, has_failed ? member : NULL);
    if (has_failed)
        adopt_exit(attempt, member);
    if (member)
        outcome->phase = find_phase(ranks, tg_ranks_find(ranks, blame->rank));
    /* The others may or may not have made one more, which must not decide whether two failures are alike. */
    if (member && member->step != TG_NO_STEP)
        outcome->last_step = member->step;
}
