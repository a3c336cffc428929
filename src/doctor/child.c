#include "doctor/child.h"

#include <string.h>
#include <uv.h>

#include "doctor/child_watchdog.h"
#include "doctor/core_child.h"
#include "doctor/gpu_child.h"
#include "doctor/gpu_survey.h"
#include "doctor/ram_child.h"
#include "os/inspect.h"
#include "os/shared_memory.h"
#include "os/startup.h"
#include "os/stress.h"
#include "process/run.h"

/* A core beats every millisecond or so. The kernel can work for long to find RAM, and a driver to start. */
static const struct {
    const char *name;
    size_t size;
    void (*work)(tg_child_shared *shared);
    double spin_limit, silence_limit;
} children[TG_CHILD_COUNT] = {
    [TG_CHILD_CORE] = {"core", sizeof(tg_core_shared), tg_core_child_work, 2, 60},
    [TG_CHILD_RAM] = {"ram", sizeof(tg_ram_shared), tg_ram_child_work, 3, 60},
    [TG_CHILD_SURVEY] = {"survey", sizeof(tg_gpu_survey), tg_gpu_survey_work, 60, 60},
    [TG_CHILD_GPU] = {"gpu", sizeof(tg_gpu_test_shared), tg_gpu_child_work, 60, 60},
};

static double seconds_of(uv_timeval_t time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

bool tg_child_serve(const char *name, const char *memory_name) {
    tg_child child = 0;
    while (strcmp(name, children[child].name) != 0)
        if (++child == TG_CHILD_COUNT)
            return false;
    /* On Linux this blocks every signal, so one that ends the child as a fault was not sent to it. */
    tg_startup_become_helper();
    tg_shared_memory memory;
    if (!tg_shared_memory_open(&memory, memory_name, children[child].size, NULL))
        return false;
    tg_stress_become_expendable();
    tg_child_shared *shared = memory.data;
    children[child].work(shared);
    uv_rusage_t usage;
    if (uv_getrusage(&usage) == 0)
        shared->cpu_seconds = seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime);
    shared->finished = true;
    return true;
}

typedef struct {
    const tg_exam *exam;
    const tg_child_shared *shared;
    tg_child_watchdog watchdog;
    tg_child_watchdog_answer answer;
} watcher;

static bool is_asleep(int64_t pid) {
    tg_thread_activity thread;
    return tg_inspect_thread(pid, 0, &thread) && thread.wait != TG_WAIT_RUNNING &&
           thread.wait != TG_WAIT_STOPPED;
}

static bool watch(void *context, int64_t pid, double seconds) {
    watcher *self = context;
    tg_process_activity activity;
    tg_child_watchdog_look look = {seconds, self->shared->beats, self->watchdog.last.cpu_seconds, false};
    if (tg_inspect_process(pid, &activity))
        look.cpu_seconds = activity.cpu_seconds;
    look.asleep = look.beats == self->watchdog.last.beats && is_asleep(pid);
    self->answer = tg_child_watchdog_feed(&self->watchdog, &look);
    if (self->shared->doing[0])
        tg_exam_progress(self->exam, "%.*s", (int)sizeof self->shared->doing, self->shared->doing);
    return self->answer == TG_CHILD_WATCHDOG_WAIT && !tg_exam_is_stopped(self->exam);
}

TG_PRINTF(2, 3) static tg_child_end end_as(tg_child_ending ending, const char *format, ...) {
    tg_child_end end = {.ending = ending};
    tg_text words = TG_TEXT(end.words);
    TG_TEXT_ADD_ARGUMENTS(&words, format);
    return end;
}

static tg_child_end judge(const watcher *self, const tg_process_result *result) {
    const tg_child_shared *shared = self->shared;
    const tg_exit *exit = &result->exit;
    if (shared->obstacle[0])
        return end_as(TG_CHILD_LOST, "could not run: %.*s", (int)sizeof shared->obstacle, shared->obstacle);
    if (shared->finished)
        return end_as(TG_CHILD_FINISHED, "finished");
    if (tg_exam_is_stopped(self->exam))
        return end_as(TG_CHILD_LOST, "was interrupted");
    const char *when = shared->testing ? "" : " while it set up";
    if (exit->kind == TG_EXIT_FAULT)
        return end_as(shared->testing ? TG_CHILD_CRASHED : TG_CHILD_LOST, "crashed with %s%s", exit->words,
                      when);
    if (self->answer == TG_CHILD_WATCHDOG_SPINNING)
        return end_as(shared->testing ? TG_CHILD_SPUN : TG_CHILD_LOST,
                      "hung%s: %s of CPU time without a result", when,
                      tg_text_duration(self->watchdog.spun).text);
    if (self->answer == TG_CHILD_WATCHDOG_STUCK)
        return end_as(shared->testing ? TG_CHILD_STUCK : TG_CHILD_LOST,
                      "got no answer from the system for %s%s", tg_text_duration(self->watchdog.silent).text,
                      when);
    if (self->answer == TG_CHILD_WATCHDOG_NOT_RUNNING || result->seconds_left <= 0)
        return end_as(TG_CHILD_LOST, "was stopped, or got too little CPU time to finish");
    return end_as(TG_CHILD_LOST, "was ended from outside: %s", exit->words);
}

tg_child_end tg_child_run(const tg_exam *exam, tg_child child, tg_child_shared *shared) {
    if (tg_exam_is_stopped(exam))
        return end_as(TG_CHILD_LOST, "was interrupted");
    tg_shared_memory memory;
    tg_error error;
    if (!tg_shared_memory_create(&memory, children[child].size, &error))
        return end_as(TG_CHILD_LOST, "could not start: %s", error.text);
    watcher self = {.exam = exam,
                    .shared = memcpy(memory.data, shared, children[child].size),
                    .watchdog = {.spin_limit = children[child].spin_limit,
                                 .silence_limit = children[child].silence_limit}};
    char *arguments[] = {"tg-doctor", TG_CHILD_COMMAND, (char *)children[child].name, memory.name, NULL};
    /* The next test may need the memory that a killed child holds. */
    tg_process_request request = {.arguments = arguments,
                                  .program = tg_startup_program(),
                                  .seconds = 2 * shared->seconds + 180,
                                  .seconds_to_die = 5,
                                  .watch = watch,
                                  .context = &self};
    tg_process_result result;
    tg_child_end end = tg_process_run(&request, &result, &error)
                           ? judge(&self, &result)
                           : end_as(TG_CHILD_LOST, "could not start: %s", error.text);
    memcpy(shared, memory.data, children[child].size);
    shared->doing[sizeof shared->doing - 1] = '\0';
    tg_shared_memory_close(&memory);
    return end;
}
