#include "supervise/machine.h"

static const double linger_seconds = 1, clear_seconds = 3, kill_seconds = 120;
enum { INTERRUPTS_TO_KILL = 3, STEPS_TO_WIND_DOWN = 2 };

bool tg_machine_is_stop(tg_signal signal) {
    return signal <= TG_SIGNAL_QUIT;
}

static tg_action enter(tg_machine *machine, tg_state state, double deadline, tg_action action) {
    machine->state = state;
    machine->deadline = deadline;
    return action;
}

static tg_action start_killing(tg_machine *machine, double now, tg_action action) {
    return machine->state >= TG_STATE_KILLING ? TG_ACTION_NONE
                                              : enter(machine, TG_STATE_KILLING, now + kill_seconds, action);
}

static tg_action on_signal(tg_machine *machine, const tg_input *input, double now) {
    if (input->signal == TG_SIGNAL_USER1 || input->signal == TG_SIGNAL_USER2) {
        machine->warned = true;
        machine->warned_in_time |= !machine->first_ended;
        machine->stop = machine->stop_asked ? machine->stop : input->signal;
        machine->warning_time = now;
        machine->steps_at_warning = machine->steps;
    }
    if (!tg_machine_is_stop(input->signal))
        return TG_ACTION_PASS_SIGNAL;
    machine->stop_asked = true;
    /* A shared signal can end the job before we have heard of it. */
    machine->interrupted |= !machine->first_ended || (input->shared && machine->state != TG_STATE_CLEARING);
    machine->stop = input->signal;
    machine->stop_shared = input->shared;
    machine->stop_time = now;
    if (machine->state == TG_STATE_RUNNING)
        enter(machine, TG_STATE_STOPPING, now + machine->grace, TG_ACTION_NONE);
    if (input->signal != TG_SIGNAL_INTERRUPT || ++machine->interrupts == 1)
        return TG_ACTION_PASS_SIGNAL;
    return machine->interrupts < INTERRUPTS_TO_KILL ? TG_ACTION_PASS_AND_OFFER
                                                    : start_killing(machine, now, TG_ACTION_KILL);
}

/* However the job ends now, it was cut short: one that leaves at the end of its epoch also exits with 0. */
static tg_action on_warning(tg_machine *machine, tg_signal signal, double now) {
    if (!machine->stop_asked)
        machine->stop = signal;
    machine->stop_asked = true;
    machine->interrupted |= !machine->first_ended || machine->warned_in_time;
    if (machine->state == TG_STATE_RUNNING)
        enter(machine, TG_STATE_STOPPING, now + machine->grace, TG_ACTION_NONE);
    return TG_ACTION_NONE;
}

static tg_action on_first_ended(tg_machine *machine, const tg_exit *exit, double now) {
    machine->first_ended = true;
    machine->exit = *exit;
    machine->warned &= now - machine->warning_time <= machine->grace;
    if (machine->state == TG_STATE_KILLING)
        return TG_ACTION_NONE;
    if (exit->kind == TG_EXIT_FAULT || exit->kind == TG_EXIT_KILLED)
        return start_killing(machine, now, TG_ACTION_KILL);
    /* A warning has ended a shell script, and the trainer under it is saving. */
    if (machine->scheduled && machine->warned && exit->kind == TG_EXIT_STOPPED &&
        !tg_machine_is_stop(machine->stop))
        return enter(machine, TG_STATE_STOPPING, now + machine->grace, TG_ACTION_NONE);
    /* SIGTERM ends a shell script at once, and the trainer under it has yet to hear and to save. */
    if (machine->state == TG_STATE_STOPPING && exit->kind == TG_EXIT_STOPPED &&
        (machine->stop != TG_SIGNAL_INTERRUPT || !machine->stop_shared))
        return enter(machine, TG_STATE_STOPPING, now + machine->grace, TG_ACTION_PASS_STOP);
    return enter(machine, TG_STATE_LINGERING, now + linger_seconds, TG_ACTION_NONE);
}

static tg_action on_deadline(tg_machine *machine, double now) {
    switch (machine->state) {
    case TG_STATE_STOPPING:
        return start_killing(machine, now, TG_ACTION_KILL_OVERDUE);
    case TG_STATE_LINGERING:
        return enter(machine, TG_STATE_CLEARING, now + clear_seconds, TG_ACTION_CLEAR);
    case TG_STATE_CLEARING:
        return start_killing(machine, now, TG_ACTION_KILL);
    case TG_STATE_KILLING:
        return enter(machine, TG_STATE_DONE, 0, TG_ACTION_GIVE_UP);
    default:
        return TG_ACTION_NONE;
    }
}

tg_action tg_machine_feed(tg_machine *machine, const tg_input *input, double now) {
    switch (input->kind) {
    case TG_INPUT_TICK:
        return now >= machine->deadline ? on_deadline(machine, now) : TG_ACTION_NONE;
    case TG_INPUT_SIGNAL:
        return on_signal(machine, input, now);
    case TG_INPUT_PROGRESS:
    case TG_INPUT_ACTIVITY:
        machine->steps += input->steps;
        if (machine->state == TG_STATE_STOPPING &&
            (!machine->first_ended || input->kind == TG_INPUT_PROGRESS))
            machine->deadline = now + machine->grace;
        return TG_ACTION_NONE;
    case TG_INPUT_PROMPT:
        /* That Ctrl-C was meant for a debugger or a prompt, which has taken it. */
        if (machine->state == TG_STATE_STOPPING && machine->stop == TG_SIGNAL_INTERRUPT &&
            !machine->first_ended && now - machine->stop_time >= linger_seconds) {
            machine->state = TG_STATE_RUNNING;
            machine->stop_asked = machine->interrupted = false;
            machine->interrupts = 0;
        }
        return TG_ACTION_NONE;
    case TG_INPUT_HUNG:
        machine->hung = machine->state == TG_STATE_RUNNING;
        return machine->hung ? start_killing(machine, now, TG_ACTION_KILL) : TG_ACTION_NONE;
    case TG_INPUT_RESUME_FAILED:
        machine->resume_failed = true;
        return start_killing(machine, now, TG_ACTION_KILL);
    case TG_INPUT_STRANDED:
    case TG_INPUT_DIVERGED:
    case TG_INPUT_KILL:
        return start_killing(machine, now, TG_ACTION_KILL);
    case TG_INPUT_WARNING:
        return on_warning(machine, input->signal, now);
    case TG_INPUT_FIRST_ENDED:
        return on_first_ended(machine, &input->exit, now);
    case TG_INPUT_TREE_EMPTY:
        machine->state = TG_STATE_DONE;
        return TG_ACTION_NONE;
    }
    return TG_ACTION_NONE;
}

tg_ended tg_machine_ended(const tg_machine *machine) {
    if (machine->hung)
        return TG_ENDED_HANG;
    if (machine->interrupted || machine->resume_failed || machine->exit.kind == TG_EXIT_STOPPED)
        return TG_ENDED_INTERRUPTED;
    if (machine->exit.code != 0)
        return TG_ENDED_CRASH;
    /* A scheduler's warning, answered by saving and leaving. */
    bool wound_down = machine->warned && machine->steps > 0 &&
                      machine->steps - machine->steps_at_warning <= STEPS_TO_WIND_DOWN;
    return wound_down ? TG_ENDED_INTERRUPTED : TG_ENDED_FINISHED;
}
