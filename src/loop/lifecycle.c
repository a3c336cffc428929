#include "loop/lifecycle.h"

/* Loader workers and trackers follow their parent within a second. A process that is releasing a large GPU or
 * much pinned memory can take a minute to die. */
static const double linger_seconds = 1, clear_seconds = 3, kill_seconds = 120;
enum { INTERRUPTS_TO_KILL = 3 };

bool tg_signal_is_stop(tg_signal signal) {
    return signal == TG_SIGNAL_INTERRUPT || signal == TG_SIGNAL_TERMINATE || signal == TG_SIGNAL_HANGUP ||
           signal == TG_SIGNAL_QUIT;
}

bool tg_signal_is_warning(tg_signal signal) {
    return signal == TG_SIGNAL_USER1 || signal == TG_SIGNAL_USER2;
}

bool tg_lifecycle_is_ending_job(const tg_lifecycle *self) {
    return self->state == TG_STATE_CLEARING || self->state == TG_STATE_KILLING ||
           self->state == TG_STATE_DONE;
}

static tg_action enter(tg_lifecycle *self, tg_state state, double deadline, tg_action action) {
    self->state = state;
    self->deadline = deadline;
    return action;
}

static tg_action start_killing(tg_lifecycle *self, tg_kill_reason reason, double now, tg_action action) {
    if (self->state == TG_STATE_KILLING || self->state == TG_STATE_DONE)
        return TG_ACTION_NONE;
    if (!self->first_ended)
        self->killed_for = reason;
    return enter(self, TG_STATE_KILLING, now + kill_seconds, action);
}

static void begin_grace(tg_lifecycle *self, double now) {
    self->stop.is_asked = true;
    if (self->state == TG_STATE_RUNNING)
        enter(self, TG_STATE_STOPPING, now + self->grace, TG_ACTION_NONE);
}

static tg_action on_signal(tg_lifecycle *self, const tg_input *input, double now) {
    self->held[input->signal].why = input->hold;
    self->held[input->signal].shared = input->shared;
    tg_action pass = input->hold ? TG_ACTION_NONE : TG_ACTION_PASS_SIGNAL;
    if (tg_signal_is_warning(input->signal)) {
        self->warning.has_come = true;
        self->warning.is_in_time |= !self->first_ended;
        self->warning.time = now;
        self->warning.steps_since = 0;
        if (!self->stop.is_asked)
            self->stop.signal = input->signal;
    }
    if (!tg_signal_is_stop(input->signal))
        return pass;
    /* A shared signal can end the job before we have heard of it. */
    self->stop.is_in_time |= !self->first_ended || (input->shared && self->state != TG_STATE_CLEARING);
    self->stop.signal = input->signal;
    self->stop.shared = input->shared;
    self->stop.time = now;
    begin_grace(self, now);
    if (input->signal != TG_SIGNAL_INTERRUPT || ++self->stop.interrupts == 1)
        return pass;
    if (self->stop.interrupts < INTERRUPTS_TO_KILL)
        return TG_ACTION_PASS_AND_OFFER;
    return start_killing(self, TG_KILL_ORDERED, now, TG_ACTION_KILL);
}

/* However the job ends now, it was cut short: one that leaves at the end of its epoch also exits with 0. */
static void on_warning(tg_lifecycle *self, tg_signal signal, double now) {
    if (!self->stop.is_asked)
        self->stop.signal = signal;
    self->stop.is_in_time |= !self->first_ended || self->warning.is_in_time;
    begin_grace(self, now);
}

static void on_progress(tg_lifecycle *self, int steps, double now) {
    self->has_stepped |= steps > 0;
    self->warning.steps_since += steps;
    /* A shell script may end while the trainer that it put in the background goes on. */
    bool trains_on = self->state == TG_STATE_LINGERING && steps > 0 && !self->exit.code;
    if (self->state == TG_STATE_STOPPING || trains_on)
        self->deadline = now + self->grace;
}

/* That Ctrl-C was meant for a debugger or a prompt, which has taken it. */
static void on_prompt(tg_lifecycle *self, double now) {
    if (self->state != TG_STATE_STOPPING || self->stop.signal != TG_SIGNAL_INTERRUPT || self->first_ended ||
        now - self->stop.time < linger_seconds)
        return;
    self->state = TG_STATE_RUNNING;
    self->stop.is_asked = self->stop.is_in_time = false;
    self->stop.interrupts = 0;
}

static tg_action on_kill(tg_lifecycle *self, tg_kill_reason reason, double now) {
    self->resume_failed |= reason == TG_KILL_RESUME_FAILED;
    if (reason == TG_KILL_HUNG && self->state != TG_STATE_RUNNING)
        return TG_ACTION_NONE;
    return start_killing(self, reason, now, TG_ACTION_KILL);
}

static tg_action on_first_ended(tg_lifecycle *self, const tg_exit *exit, double now) {
    self->first_ended = true;
    self->exit = *exit;
    self->warning.has_come &= now - self->warning.time <= self->grace;
    if (self->state == TG_STATE_KILLING)
        return TG_ACTION_NONE;
    if (exit->kind == TG_EXIT_FAULT || exit->kind == TG_EXIT_KILLED)
        return start_killing(self, TG_KILL_NONE, now, TG_ACTION_KILL);
    /* A warning has ended a shell script, and the trainer under it is saving. */
    if (self->scheduled && self->warning.has_come && exit->kind == TG_EXIT_STOPPED &&
        !tg_signal_is_stop(self->stop.signal))
        return enter(self, TG_STATE_STOPPING, now + self->grace, TG_ACTION_NONE);
    /* SIGTERM ends a shell script at once, and the trainer under it has yet to hear and to save. */
    if (self->state == TG_STATE_STOPPING && exit->kind == TG_EXIT_STOPPED &&
        (self->stop.signal != TG_SIGNAL_INTERRUPT || !self->stop.shared))
        return enter(self, TG_STATE_STOPPING, now + self->grace, TG_ACTION_PASS_STOP);
    return enter(self, TG_STATE_LINGERING, now + linger_seconds, TG_ACTION_NONE);
}

static tg_action on_deadline(tg_lifecycle *self, double now) {
    switch (self->state) {
    case TG_STATE_STOPPING:
        return start_killing(self, TG_KILL_ORDERED, now, TG_ACTION_KILL_OVERDUE);
    case TG_STATE_LINGERING:
        return enter(self, TG_STATE_CLEARING, now + clear_seconds, TG_ACTION_CLEAR);
    case TG_STATE_CLEARING:
        return start_killing(self, TG_KILL_NONE, now, TG_ACTION_KILL);
    case TG_STATE_KILLING:
        self->gave_up = true;
        return enter(self, TG_STATE_DONE, 0, TG_ACTION_NONE);
    default:
        return TG_ACTION_NONE;
    }
}

tg_action tg_lifecycle_feed(tg_lifecycle *self, const tg_input *input, double now) {
    switch (input->kind) {
    case TG_INPUT_NONE:
        break;
    case TG_INPUT_TICK:
        return now >= self->deadline ? on_deadline(self, now) : TG_ACTION_NONE;
    case TG_INPUT_SIGNAL:
        return on_signal(self, input, now);
    case TG_INPUT_RELEASE:
        self->held[input->signal].why = TG_HOLD_NONE;
        return TG_ACTION_PASS_SIGNAL;
    case TG_INPUT_WARNING:
        on_warning(self, input->signal, now);
        break;
    case TG_INPUT_PROGRESS:
        on_progress(self, input->steps, now);
        break;
    case TG_INPUT_ACTIVITY:
        if (self->state == TG_STATE_STOPPING && !self->first_ended)
            self->deadline = now + self->grace;
        break;
    case TG_INPUT_PROMPT:
        on_prompt(self, now);
        break;
    case TG_INPUT_KILL:
        return on_kill(self, input->reason, now);
    case TG_INPUT_FIRST_ENDED:
        return on_first_ended(self, &input->exit, now);
    case TG_INPUT_TREE_EMPTY:
        self->state = TG_STATE_DONE;
        break;
    }
    return TG_ACTION_NONE;
}
