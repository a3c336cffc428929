/* Each row tells an attempt's story, one word for each thing that happens, a second apart:
 *
 *   A to D are processes that the command's shell started, and F is the command itself. a to d are children
 * of a Python process, w is a loader worker, and 0 and 1 are ranks. A+5 makes five steps    A!Error raises A#
 * has a native fault    A=3 ends its script with code 3 Ax or A. is killed or stopped      A~ is seen waiting
 * in a collective         A^ aborts on a side thread exit=N, signal=N        the command ends; signal=N by
 * the very signal, which a shell reports as N term usr1 confirmed     signals to us, and Slurm's answer hung
 * stranded cut diverged refused   our kills wait                    a minute passes while the job shows life
 * any other word sets the fact of that name */
#include <stdlib.h>

#include "check.h"
#include "outcome/decide.h"

static tg_lifecycle life;
static tg_failures failures;
static tg_roster roster;
static tg_attempt_facts facts;
static tg_outcome outcome;
static tg_progress processes[128];
static double first_seen[128], now;

static void feed(tg_input input) {
    tg_lifecycle_feed(&life, &input, now);
}

static void see(const tg_progress *process, uint64_t steps, bool is_gone) {
    tg_process_change change = {first_seen[process->process.pid], steps, steps > 0, is_gone, now - 0.1};
    tg_roster_see(&roster, process, now);
    tg_failures_see(&failures, process, &change, now);
    tg_member *member = tg_roster_find(&roster, process->process.pid);
    if (is_gone && member)
        tg_roster_end(&roster, member, NULL, now);
}

static void report(const tg_progress *process, const char *exception, int64_t code, int64_t thread) {
    static tg_event event;
    event = (tg_event){.kind = exception ? TG_EVENT_EXCEPTION : TG_EVENT_FAULT,
                       .pid = process->process.pid,
                       .role = process->role,
                       .rank = process->rank,
                       .is_nested = process->is_nested,
                       .phase = process->phase,
                       .step = process->step,
                       .time = now,
                       .fault = {.pid = process->process.pid, .code = code, .thread = thread}};
    TG_FORMAT(event.title, "%s", exception ? exception : "");
    tg_failures_add(&failures, &event);
    tg_roster_fail(&roster, &event, TG_RANK_FAILED);
}

static void leave(tg_progress *process, int code) {
    facts.phase = process->phase = TG_PHASE_EXIT;
    process->exit_code = code;
    see(process, 0, false);
}

static int64_t segfault_code(void) {
    return tg_ending_from_python(-11).kind == TG_EXIT_FAULT ? 139 : 0xC0000005;
}

static void act(char name, char what, const char *rest) {
    tg_progress *process = &processes[(int)name];
    bool is_rank = name == '0' || name == '1';
    if (!process->process.pid) {
        *process = (tg_progress){.process.pid = name,
                                 .role = name == 'w' ? TG_ROLE_LOADER_WORKER : TG_ROLE_PROCESS,
                                 .rank = is_rank ? name - '0' : TG_NO_RANK,
                                 .world_size = is_rank ? 2 : 0,
                                 .is_nested = is_rank || name >= 'a'};
        first_seen[(int)name] = now;
    }
    int number = (int)strtol(rest, NULL, 10);
    if (what == '+') {
        process->steps += (uint64_t)number;
        process->beats++;
        facts.last_step = process->step += number;
        facts.loaded_pytorch = true;
        facts.phase = TG_PHASE_BETWEEN;
        process->phase = TG_PHASE_BETWEEN;
        see(process, (uint64_t)number, false);
        feed((tg_input){.kind = TG_INPUT_PROGRESS, .steps = number});
    } else if (what == '!') {
        report(process, rest, 0, 0);
        leave(process, 1);
    } else if (what == '#' || what == '^') {
        report(process, NULL, what == '#' ? segfault_code() : 134, what == '#' ? name : 999);
        see(process, 0, true);
    } else if (what == '=') {
        leave(process, number);
    } else if (what == '~') {
        tg_roster_sight(&roster, &(tg_rank_sight){.pid = name, .waiting = true});
    } else {
        CHECK(what == 'x' || what == '.');
        process->was_stopped = what == '.';
        see(process, 0, true);
    }
}

/* The kinds are those of Linux, where a shell's codes stand for signals. */
static void end_command(int64_t code, bool by_signal) {
    tg_exit exit = {.code = code, .is_by_code = !by_signal && code > 128};
    exit.kind = code == 137   ? TG_EXIT_KILLED
                : code == 139 ? TG_EXIT_FAULT
                : code > 128  ? TG_EXIT_STOPPED
                              : TG_EXIT_CODE;
    TG_FORMAT(exit.words, "exit code %d", (int)code);
    feed((tg_input){.kind = TG_INPUT_FIRST_ENDED, .exit = exit});
}

static void happen(const char *word) {
    static const struct {
        const char *word;
        tg_input input;
    } inputs[] = {
        {"term", {.kind = TG_INPUT_SIGNAL, .signal = TG_SIGNAL_TERMINATE}},
        {"usr1", {.kind = TG_INPUT_SIGNAL, .signal = TG_SIGNAL_USER1}},
        {"confirmed", {.kind = TG_INPUT_WARNING, .signal = TG_SIGNAL_USER1}},
        {"hung", {.kind = TG_INPUT_KILL, .reason = TG_KILL_HUNG}},
        {"stranded", {.kind = TG_INPUT_KILL, .reason = TG_KILL_STRANDED}},
        {"cut", {.kind = TG_INPUT_KILL, .reason = TG_KILL_OTHER_NODE}},
        {"diverged", {.kind = TG_INPUT_KILL, .reason = TG_KILL_DIVERGED}},
        {"refused", {.kind = TG_INPUT_KILL, .reason = TG_KILL_RESUME_FAILED}},
    };
    static const tg_silence_facts overdue = {.seconds = 50};
    static const tg_ranks no_ranks;
    for (size_t i = 0; i < TG_COUNT(inputs); i++)
        if (strcmp(word, inputs[i].word) == 0) {
            feed(inputs[i].input);
            return;
        }
    if (tg_text_starts_with(word, "exit=") || tg_text_starts_with(word, "signal="))
        end_command(strtol(strchr(word, '=') + 1, NULL, 10), word[0] == 's');
    else if (strcmp(word, "wait") == 0)
        tg_failures_age(&failures, now += 60);
    else if (strcmp(word, "cut_short") == 0)
        facts.cut_short = "SIGTERM";
    else if (strcmp(word, "was_forced_unseen") == 0)
        facts.was_forced_unseen = true;
    else if (strcmp(word, "loaded_pytorch") == 0)
        facts.loaded_pytorch = true;
    else if (strcmp(word, "trained_before") == 0)
        facts.trained_before = true;
    else if (strcmp(word, "abort_means") == 0)
        facts.abort_means = TG_RANK_TIMED_OUT;
    else if (strcmp(word, "overdue") == 0)
        facts.overdue = &overdue, facts.overdue_ranks = &no_ranks;
    else
        act(word[0], word[1], word + 2);
}

/* Writes "crash fault Error rank 1": the ending; for a crash the kind of its exit; and what is blamed. */
static void decide(const char *story, tg_text *result) {
    static const char *const kinds[] = {"code", "fault", "killed", "stopped"};
    static tg_ranks ranks;
    life = (tg_lifecycle){.grace = 60, .scheduled = true};
    memset(&failures, 0, sizeof failures);
    memset(&roster, 0, sizeof roster);
    memset(processes, 0, sizeof processes);
    facts =
        (tg_attempt_facts){.lifecycle = &life, .failures = &failures, .roster = &roster, .first_pid = 'F'};
    now = 1000;
    for (const char *at = story; *at; at += strspn(at, " "), now++) {
        char word[64];
        TG_FORMAT(word, "%.*s", (int)strcspn(at, " "), at);
        happen(word);
        at += strlen(word);
    }
    facts.ended_at = now;
    tg_outcome_decide(&facts, &outcome, &ranks);
    tg_text_add(result, "%s", tg_ended_name(outcome.ended));
    if (outcome.ended == TG_ENDED_CRASH) {
        CHECK(outcome.exit.code != 0);
        tg_text_add(result, " %s", kinds[outcome.exit.kind]);
    }
    if (outcome.fault.pid)
        tg_text_add(result, " %c#", (char)outcome.fault.pid);
    if (outcome.exception[0])
        tg_text_add(result, " %s", outcome.exception);
    if (tg_blame_rank(&outcome.blame) != TG_NO_RANK)
        tg_text_add(result, " rank %d", outcome.blame.rank);
}

static const char *const rows[][2] = {
    /* The command says it all. */
    {"F+9 F=0 exit=0", "finished"},
    {"exit=0", "finished"},
    {"F+9 Fx exit=0", "finished"},
    {"F+9 F!KeyError exit=1", "crash code KeyError"},
    {"F+9 F# signal=139", "crash fault F#"},
    {"F+9 Fx signal=137", "crash killed"},
    {"F+9 Fx signal=143", "interrupted"},
    {"A+9 Ax exit=143", "interrupted"},
    {"F+9 F=143 exit=143", "interrupted"},
    {"F+9 F# F+1 F=0 exit=0", "finished"},

    /* We ended it, or were asked to. */
    {"F+9 term F=0 exit=0", "interrupted"},
    {"F+9 term Fx signal=137", "interrupted"},
    {"F+9 F=0 exit=0 term", "finished"},
    {"F+9 hung signal=137", "hang"},
    {"F+9 hung term signal=137", "hang"},
    {"F+9 refused signal=137", "interrupted"},
    {"F+9 diverged signal=137", "crash code"},
    {"F+9 cut signal=137", "crash code"},
    {"F+9 overdue F!RuntimeError exit=1", "hang"},
    {"F+9 usr1 F+1 F=0 exit=0", "interrupted"},
    {"F+9 usr1 F+9 F=0 exit=0", "finished"},
    {"usr1 exit=0 confirmed", "interrupted"},
    {"exit=0 usr1 confirmed", "finished"},

    /* An exit with 0 that is not the end of the training. */
    {"A+9 A# exit=0", "crash fault A#"},
    {"A+9 A!KeyError exit=0", "crash code KeyError"},
    {"A+9 A=3 exit=0", "crash code"},
    {"A+9 A# wait B=0 exit=0", "crash fault A#"},
    {"A+9 Ax exit=0", "crash killed"},
    {"A+9 A. exit=0", "interrupted"},
    {"A+9 B+9 A# B+99 B=0 exit=0", "crash fault A#"},
    {"a+9 a!KeyError F=0 exit=0", "crash code KeyError"},
    {"a+9 a# F=0 exit=0", "crash fault a#"},
    {"loaded_pytorch A!NameError exit=0", "crash code NameError"},
    {"trained_before A!ImportError exit=0", "crash code ImportError"},
    {"0+9 1+9 1!KeyError 1x 0x A!ChildFailedError exit=0", "crash code KeyError rank 1"},
    {"F+9 cut_short F=0 exit=0", "interrupted"},
    {"F+9 was_forced_unseen exit=1", "interrupted"},
    {"trained_before F=0 exit=0", "crash code"},

    /* An exit with 0 that is. */
    {"A+9 A# B+9 B=0 exit=0", "finished"},
    {"A+9 A=0 A# exit=0", "finished"},
    {"A+9 A=0 B!OSError exit=0", "finished"},
    {"A!ImportError exit=0", "finished"},
    {"a+9 a=0 b+9 b!OutOfMemoryError F=0 exit=0", "finished"},
    {"a+9 ax F=0 exit=0", "finished"},
    {"trained_before loaded_pytorch F=0 exit=0", "finished"},

    /* A launcher's exit code. */
    {"a+9 a# F=138 exit=138", "crash fault a#"},
    {"a+9 ax F=138 exit=138", "crash killed"},
    {"a+9 ax F!DeadKernelError exit=1", "crash killed"},
    {"a+9 ax F!RuntimeError exit=1", "crash killed"},
    {"a+9 ax F!JobError:status:-9 exit=1", "crash killed"},
    {"a+9 ax F!JobError:line:1370 exit=1", "crash code JobError:line:1370"},
    {"a+9 ax F!TimeoutExpired exit=1", "crash code TimeoutExpired"},
    {"a+9 ax b!CalledProcessError F!CalledProcessError exit=1", "crash killed"},
    {"a+9 ax A!CalledProcessError exit=0", "crash killed"},
    {"a+9 a# F!CalledProcessError exit=1", "crash fault a#"},
    {"A+9 A# exit=1", "crash fault A#"},
    {"a+9 a. F!CalledProcessError exit=1", "interrupted"},
    {"a+9 a. F!RuntimeError exit=1", "crash code RuntimeError"},
    {"a+9 a. F=1 exit=1", "crash code"},
    {"F=138 exit=138", "crash code"},
    {"F+9 usr1 F=138 exit=138", "interrupted"},

    /* A child's failure, which its parent did or did not handle. */
    {"a!OSError F+9 F!ConnectionError exit=1", "crash code ConnectionError"},
    {"a!OSError F!ConnectionError exit=1", "crash code ConnectionError"},
    {"a!OSError Fx signal=137", "crash killed"},
    {"a# F+9 Fx signal=137", "crash killed"},
    {"F+9 a!OSError F+99 hung signal=137", "hang"},
    {"F+9 a!OSError F+2 hung signal=137", "hang OSError"},
    {"a!OSError wait F=1 exit=1", "crash code"},
    {"a!ImportError F!CalledProcessError exit=1", "crash code ImportError"},
    {"a!ImportError F=1 exit=1", "crash code ImportError"},
    {"a+9 ax F!KeyError exit=1", "crash code KeyError"},
    {"F+9 w# F+30 F!RuntimeError exit=1", "crash code w# RuntimeError"},

    /* NCCL's watchdog aborts the rank that waited. */
    {"0+9 1+9 0~ 0^ 1x abort_means F!ChildFailedError exit=1", "hang rank 1"},
    {"0+9 1+9 0^ 1x abort_means F!ChildFailedError exit=1", "hang rank 1"},
    {"0+9 1+9 0^ 1x F!ChildFailedError exit=1", "crash fault 0# rank 0"},
    {"0+9 1+9 1!KeyError 0~ stranded signal=137", "crash code KeyError rank 1"},
};

static void test_each_story_has_its_ending(void) {
    int wrong = 0;
    for (size_t i = 0; i < TG_COUNT(rows); i++) {
        char result[600];
        tg_text text = TG_TEXT(result);
        decide(rows[i][0], &text);
        if (strcmp(result, rows[i][1]) != 0)
            wrong += fprintf(stderr, "%s: %s, not %s\n", rows[i][0], result, rows[i][1]) > 0;
    }
    CHECK(wrong == 0);
}

static tg_phase phase_of(const char *story) {
    char result[600];
    tg_text text = TG_TEXT(result);
    decide(story, &text);
    return outcome.phase;
}

static void test_a_trainer_that_ends_well_does_not_end_the_work_of_one_that_failed_beside_it(void) {
    CHECK(phase_of("A+9 B+9 Ax B+9 B=0 exit=137") == TG_PHASE_BETWEEN);
    CHECK(phase_of("A+9 B+9 Ax B+9 B=0 exit=0") == TG_PHASE_BETWEEN);
    CHECK(phase_of("A+9 B+9 A# B+9 B=0 exit=139") == TG_PHASE_BETWEEN);
    CHECK(phase_of("A+9 B+9 A=0 B=0 Ax exit=137") == TG_PHASE_EXIT);
}

int main(void) {
    RUN(test_each_story_has_its_ending);
    RUN(test_a_trainer_that_ends_well_does_not_end_the_work_of_one_that_failed_beside_it);
    return 0;
}
