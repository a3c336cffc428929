/* The failures of an attempt's processes that the job has not outlived. Pure; times are by the wall clock.
 *
 * Processes fail in healthy jobs too: a probe of torch.compile, a trial of a sweep, a step that a shell
 * script tries again. Such a failure is forgotten once the job has shown that it can go on. Which of the rest
 * ended the attempt is for outcome/decide.h to say. */
#pragma once

#include "channel/channel.h"

typedef struct {
    int64_t pid;
    int32_t rank;
    bool is_worker, is_nested, has_stepped;
    double time;
    tg_phase phase;
    tg_fault fault;                  /* its pid is 0 when there was none */
    char exception[400], place[400]; /* empty when there was none */
    int32_t code;                    /* that its script ended with */
    bool vanished;                   /* a trainer went without a word, so a signal killed it */
    bool was_stopped;                /* and that signal only asked it to stop */

    double last_seen; /* while its process was still on its way out */
    int64_t step;
    uint64_t steps_since; /* by other processes */
    bool is_before_steps; /* the job had made none */
} tg_failure;

enum { TG_FAILURES_MAX = 16 };

/* Zero it to start. */
typedef struct {
    int count;
    tg_failure all[TG_FAILURES_MAX]; /* oldest first; when it is full, later ones are left out */
    char handled[sizeof((tg_outcome *)0)->handled];
    bool has_stepped;
    bool has_trained_to_end; /* some process made steps, and then ended well */
    bool has_passed_over;    /* a shell script went on to another training after one had failed */
} tg_failures;

/* What has become of a process since the last look. */
typedef struct {
    double first_seen;
    uint64_t new_steps;
    bool has_moved, is_gone;
    double last_alive; /* a death is dated from this, since its parent may react before our next look */
} tg_process_change;

/* Takes a fault or an exception. */
void tg_failures_add(tg_failures *failures, const tg_event *event);
/* Takes a look at any process, except once we have begun to end the job. */
void tg_failures_see(tg_failures *failures, const tg_progress *progress, const tg_process_change *change,
                     double now);
/* Call it only while the job shows life. Forgets the old failures of all but the job's own trainers. */
void tg_failures_age(tg_failures *failures, double now);
/* Whether some process has reported a fault or an exception that the job has not outlived. */
bool tg_failures_has_report(const tg_failures *failures);
/* The first fault, or NULL. */
const tg_fault *tg_failures_first_fault(const tg_failures *failures);
