#include "job/job.h"

#include <stdlib.h>

#include "base/text.h"
#include "job/probe.h"
#include "job/ranks.h"
#include "job/signs.h"
#include "job/snapshot.h"
#include "os/clock.h"
#include "os/cores.h"
#include "os/fault.h"
#include "os/file_access.h"
#include "os/inspect.h"

static tg_channel channel;
static tg_progress *progress;
static _Thread_local int64_t this_thread; /* asking costs a system call */
static struct {
    bool seen; /* since the last step */
    uint64_t steps_in_a_row, batches_at_step, batches_per_step;
} frozen; /* forward passes without gradients */

tg_channel *tg_job_channel(void) {
    return progress ? &channel : NULL;
}

tg_progress *tg_job_progress(void) {
    return progress;
}

void tg_job_open(const char *name) {
    tg_channel_open(&channel, name, NULL);
}

static bool has_attached_ancestor(void) {
    enum { MOST_GENERATIONS = 16 };
    tg_progress ancestor;
    int64_t pid = tg_process_id();
    for (int i = 0; i < MOST_GENERATIONS && tg_channel_slot_count(&channel); i++) {
        pid = tg_process_parent(pid);
        if (!pid || pid == channel.block->supervisor)
            return false;
        if (tg_channel_find_slot(&channel, pid, &ancestor))
            return true;
    }
    return false;
}

void tg_job_leave(int code) {
    if (!progress || progress->process.pid != tg_process_id())
        return;
    progress->exit_code = code;
    progress->has_left = 1;
}

/* A program that is not Python, or a library that calls exit(), passes here with a code that we cannot see.
 */
static void leave_unseen(void) {
    if (progress && progress->phase != TG_PHASE_EXIT)
        tg_job_leave(TG_EXIT_CODE_UNSEEN);
}

const char *tg_job_attach(void) {
    static tg_error error;
    const char *name = getenv(TG_CHANNEL_VARIABLE);
    tg_progress initial = {.role = progress ? progress->role : TG_ROLE_PROCESS};
    bool is_fork = progress != NULL;
    tg_job_find_rank(&initial, progress);
    progress = NULL;
    this_thread = 0;
    if (!name && !channel.block)
        return TG_CHANNEL_VARIABLE " is not set";
    if (!channel.block && !tg_channel_open(&channel, name, &error))
        return error.text;

    tg_process_identify(tg_process_id(), &initial.process);
    tg_python_find_root(&initial.python);
    initial.is_nested = is_fork || has_attached_ancestor();
    if (!is_fork)
        atexit(leave_unseen);
    /* Ranks start together, and so from one step; the second stage of a shell script goes on from the first.
     */
    initial.step = channel.block->step;
    /* With every slot taken, a process still saves safely and reports its faults; only its progress is lost.
     */
    static tg_progress unshared;
    unshared = initial;
    if (!(progress = tg_channel_claim_slot(&channel, &initial)))
        progress = &unshared;
    tg_job_want_probe();
    tg_file_access_join(channel.block->run_folder);
    tg_inspect_allow(channel.block->supervisor);
    tg_fault_watch(tg_job_report_fault);
    return NULL;
}

void tg_job_become_worker(void) {
    if (!progress)
        return;
    progress->role = TG_ROLE_LOADER_WORKER;
    tg_fault_watch(tg_job_report_fault);
}

void tg_job_enter(int phase) {
    if (!progress)
        return;
    progress->phase = phase;
    progress->thread = this_thread ? this_thread : (this_thread = tg_process_thread_id());
    progress->cpu = tg_cores_current();
    progress->beats++;
}

void tg_job_beat(void) {
    if (progress)
        tg_job_enter(progress->phase);
}

void tg_job_batch(void) {
    if (!progress)
        return;
    progress->batches++;
    tg_job_enter(TG_PHASE_BETWEEN);
}

void tg_job_forward(int training) {
    if (!progress)
        return;
    progress->forwards++;
    if (training)
        tg_job_arrive(false);
    /* A teacher or a target network runs without gradients in every step. That is no evaluation, until it has
     * taken more batches than a step does. */
    frozen.seen |= !training;
    bool in_step =
        frozen.steps_in_a_row >= 2 && progress->batches - frozen.batches_at_step <= frozen.batches_per_step;
    tg_job_enter(training || in_step ? TG_PHASE_STEP : TG_PHASE_EVALUATE);
}

void tg_job_set_step(int64_t step) {
    if (!progress || progress->role == TG_ROLE_LOADER_WORKER)
        return;
    progress->step = step;
    int64_t highest = channel.block->step;
    while (highest < step && !atomic_compare_exchange_weak(&channel.block->step, &highest, step))
        continue;
}

int64_t tg_job_get_step(void) {
    return progress ? progress->step : TG_NO_STEP;
}

int tg_job_step(void) {
    if (!progress || progress->role == TG_ROLE_LOADER_WORKER)
        return 0;
    progress->steps++;
    frozen.steps_in_a_row = frozen.seen ? frozen.steps_in_a_row + 1 : 0;
    frozen.seen = false;
    frozen.batches_per_step = progress->batches - frozen.batches_at_step;
    frozen.batches_at_step = progress->batches;
    tg_job_set_step(progress->step + 1);
    tg_job_publish_arrival();
    tg_job_enter(TG_PHASE_BETWEEN);
    return tg_job_begin_record();
}

int tg_job_saves(void) {
    return progress ? (int)progress->saves : 0;
}

void tg_job_count_save(void) {
    if (!progress)
        return;
    progress->saves++;
    tg_job_want_probe();
}

tg_event *tg_job_begin_event(tg_event_kind kind) {
    tg_event *event = progress ? tg_channel_begin_event(&channel) : NULL;
    if (event) {
        event->kind = (int32_t)kind;
        event->pid = tg_process_id();
        event->role = progress->role;
        event->phase = progress->phase;
        event->step = progress->step;
        event->rank = progress->rank;
        event->is_trainer = tg_progress_is_trainer(progress);
        event->is_nested = progress->is_nested;
        event->time = tg_clock_wall();
    }
    return event;
}

int tg_job_attempt(void) {
    return progress ? channel.block->attempt : 0;
}

const char *tg_job_run_folder(void) {
    return progress ? channel.block->run_folder : "";
}

int64_t tg_job_resume_step(void) {
    return progress && channel.block->resume.exists ? channel.block->resume.step : TG_NO_STEP;
}

double tg_job_resume_time(void) {
    return progress ? channel.block->resume.time : 0;
}

int tg_job_is_edited(void) {
    return progress && channel.block->is_edited;
}

const char *tg_job_resume_label(void) {
    return progress ? channel.block->resume.label : "";
}

const char *tg_job_resume_checkpoint(void) {
    return progress ? channel.block->resume.checkpoint : "";
}

const char *tg_job_resume_sidecar(void) {
    return progress ? channel.block->resume.sidecar : "";
}

static void send_text(tg_event_kind kind, const char *text) {
    tg_event *event = tg_job_begin_event(kind);
    if (!event)
        return;
    TG_FORMAT(event->text, "%s", text);
    tg_channel_send(&channel, event, false);
}

void tg_job_resumed(int resume, const char *detail) {
    if (progress)
        channel.block->files.has_word = true;
    tg_event *event = tg_job_begin_event(TG_EVENT_RESUMED);
    if (!event)
        return;
    event->resume = resume;
    TG_FORMAT(event->text, "%s", detail);
    tg_channel_send(&channel, event, true);
}

void tg_job_notice(const char *text) {
    send_text(TG_EVENT_NOTICE, text);
}

void tg_job_cut_short(const char *why) {
    if (progress)
        channel.block->files.cut_short = true;
    send_text(TG_EVENT_CUT_SHORT, why);
}

void tg_job_advise(const char *lines) {
    send_text(TG_EVENT_ADVICE, lines);
}

void tg_job_exception(const char *title, const char *place, const char *traceback) {
    tg_event *event = tg_job_begin_event(TG_EVENT_EXCEPTION);
    if (!event)
        return;
    TG_FORMAT(event->title, "%s", title);
    TG_FORMAT(event->place, "%s", place);
    TG_FORMAT(event->text, "%s", traceback);
    /* A rank waits, so that the supervisor can look at the others before the launcher ends them. */
    tg_channel_send(&channel, event, progress->world_size > 1);
}

void tg_job_exiting(int code) {
    if (!progress)
        return;
    progress->exit_code = code;
    if (!code && (progress->steps || progress->saves))
        tg_job_move_on();
    tg_job_snapshot_stop();
    tg_fault_allow_exit();
    tg_job_enter(TG_PHASE_EXIT);
}
