#include "watch/signs.h"

#include <math.h>

/* A shorter sleep is a poll, which a hung job can go on with for ever. The shortest polls wait for a GPU or
 * for other ranks. */
static const double shortest_sleep = 5, shortest_poll = 0.02;
/* Nobody means to sleep longer than the first inside a loader, or than the second anywhere. */
static const double longest_pause = 300, longest_sleep = 86400;

typedef struct {
    tg_finding finding;
    tg_phase phase;
    double limit_given;
    const tg_observation *rank; /* the one to read, with what it has started; NULL for the whole job */
    bool ignores_work, ignores_waits;
} reading;

static void note(reading *state, tg_sign sign, const char *why) {
    if (sign > state->finding.sign) {
        state->finding.sign = sign;
        state->finding.why = why;
    }
}

static bool is_inside_step(const reading *state) {
    return state->phase == TG_PHASE_STEP || state->phase == TG_PHASE_DATA;
}

static void read_sleep(reading *state, const tg_thread_activity *thread) {
    double seconds = thread->seconds;
    double longest = state->limit_given > 0          ? fmax(longest_pause, 10 * state->limit_given)
                     : state->phase == TG_PHASE_DATA ? longest_pause
                                                     : longest_sleep;
    if (seconds > longest)
        return;
    if (seconds >= shortest_sleep && !thread->unsure)
        note(state, TG_SIGN_HOLD, "it is in a timed sleep");
    else if (seconds >= shortest_poll || !is_inside_step(state))
        note(state, TG_SIGN_DOUBT, "it sleeps and wakes, as if waiting for something");
}

static void read_wait(reading *state, const tg_thread_activity *thread) {
    switch (thread->wait) {
    case TG_WAIT_SLEEP:
        read_sleep(state, thread);
        break;
    case TG_WAIT_TIMED_LOCK:
        /* Not the GIL's 5 ms, a loader's 5 s poll of its workers, or a collective's 10 or 30 minutes. */
        if (thread->seconds >= shortest_poll && thread->seconds <= longest_pause &&
            state->phase != TG_PHASE_DATA)
            read_sleep(state, thread);
        else if (thread->seconds > longest_pause && !is_inside_step(state))
            note(state, TG_SIGN_DOUBT, "it is in a wait that has a time limit of its own");
        break;
    case TG_WAIT_PIPE:
        /* An event loop sleeps by waiting on its own pipe. */
        if (thread->seconds >= shortest_poll && state->phase != TG_PHASE_DATA)
            read_sleep(state, thread);
        if (thread->unsure)
            note(state, TG_SIGN_DOUBT, "it is waiting for a file or a pipe");
        break;
    case TG_WAIT_NETWORK:
        note(state, TG_SIGN_DOUBT, "it is waiting for the network");
        break;
    case TG_WAIT_DISK:
        note(state, TG_SIGN_DOUBT, "it is waiting for a disk or a driver");
        break;
    default:
        if (thread->unsure)
            note(state, TG_SIGN_DOUBT, "we cannot tell what it is waiting for");
        break;
    }
}

static void read_work(reading *state, const tg_observation *process) {
    if (process->stack_advanced || process->io_advanced)
        note(state, TG_SIGN_ADVANCE, NULL);
    if (state->ignores_work)
        return;
    /* Between steps a script may compute anything for any time. Inside one, or against a limit that the user
     * set, a loop that counts as it spins is as likely. */
    if (process->busy == TG_BUSY_COMPUTING)
        note(state, is_inside_step(state) || state->limit_given > 0 ? TG_SIGN_DOUBT : TG_SIGN_HOLD,
             "it is busy computing");
    if (process->busy == TG_BUSY_UNKNOWN && !is_inside_step(state))
        note(state, TG_SIGN_DOUBT, "it is using the CPU");
}

static bool is_read(const reading *state, const tg_observation *process) {
    return !state->rank || process == state->rank ||
           (process->rank == state->rank->rank && process->part != TG_PART_TRAINER);
}

static tg_finding read_processes(reading state, const tg_observation *processes, int count) {
    tg_phase phase = state.phase;
    bool compiling = false, awaits_child = false, anyone_busy = false, trainer_waits = false;
    for (const tg_observation *process = processes; process < processes + count; process++) {
        if (!is_read(&state, process))
            continue;
        state.finding.awaits_gpu |= process->busy == TG_BUSY_GPU_WAIT;
        anyone_busy |= process->busy != TG_BUSY_NO;
        state.finding.interactive |=
            !process->stopped && (process->debugging || process->thread.wait == TG_WAIT_TERMINAL);
        if (process->traced)
            note(&state, TG_SIGN_HOLD, "a debugger or tracer is attached");
        if (process->part != TG_PART_TRAINER || process->stopped)
            continue;
        compiling |= process->compiling;
        trainer_waits |= process->thread.wait != TG_WAIT_RUNNING;
        awaits_child |= process->thread.wait == TG_WAIT_CHILD ||
                        ((process->thread.wait == TG_WAIT_PIPE || process->thread_awaits_child) &&
                         phase != TG_PHASE_DATA);
    }
    if (state.finding.interactive)
        note(&state, TG_SIGN_HOLD, "it is waiting for input, or in a debugger");
    if (compiling)
        note(&state, anyone_busy ? TG_SIGN_HOLD : TG_SIGN_DOUBT, "it is compiling");

    /* Loggers and monitors sleep, poll and write all day, so a process other than the trainer counts only
     * while the trainer could be waiting for it. */
    for (const tg_observation *process = processes; process < processes + count; process++) {
        if (process->stopped || !is_read(&state, process) || (state.ignores_work && process != state.rank))
            continue;
        bool awaited = process->part == TG_PART_TRAINER ||
                       (process->part == TG_PART_WORKER && phase == TG_PHASE_DATA && trainer_waits) ||
                       (process->part == TG_PART_CHILD && awaits_child);
        if (process->part == TG_PART_CHILD && trainer_waits &&
            (process->busy == TG_BUSY_COMPUTING || process->busy == TG_BUSY_UNKNOWN))
            note(&state, awaited || !is_inside_step(&state) ? TG_SIGN_HOLD : TG_SIGN_DOUBT,
                 "a process that it started is busy");
        if (awaited)
            read_work(&state, process);
        if (awaited && !state.ignores_waits) {
            read_wait(&state, &process->thread);
            if (process->thread_awaits_world)
                note(&state, TG_SIGN_DOUBT, "it is waiting for one of its threads");
        }
    }
    return state.finding;
}

tg_finding tg_signs_read(const tg_observation *processes, int count, tg_phase phase, double limit_given) {
    return read_processes((reading){.phase = phase, .limit_given = limit_given}, processes, count);
}

tg_finding tg_signs_read_ranks(const tg_observation *processes, int count, int known, int world_size,
                               double limit_given) {
    int waiting = 0;
    for (const tg_observation *process = processes; process < processes + count; process++)
        waiting += process->awaits_ranks;
    /* If all of them wait, it may be for a collective that is simply large. */
    bool one_is_absent = waiting < known;
    reading all = {0};
    for (const tg_observation *process = processes; process < processes + count; process++) {
        if (process->traced)
            note(&all, TG_SIGN_HOLD, "a debugger or tracer is attached");
        if (process->part != TG_PART_TRAINER)
            continue;
        bool is_idle = process->awaits_ranks && one_is_absent;
        tg_finding finding = read_processes((reading){.phase = process->phase,
                                                      .limit_given = limit_given,
                                                      .rank = process,
                                                      .ignores_work = is_idle,
                                                      .ignores_waits = is_idle || process->in_collective},
                                            processes, count);
        note(&all, finding.sign, finding.why);
        all.finding.awaits_gpu |= finding.awaits_gpu && !is_idle;
        all.finding.interactive |= finding.interactive;
    }
    if (!one_is_absent && known < world_size)
        note(&all, TG_SIGN_DOUBT, "it is waiting for ranks that we cannot see");
    return all.finding;
}
