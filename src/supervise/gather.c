#include "supervise/gather.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/system_log.h"
#include "os/usage.h"
#include "supervise/exposure.h"
#include "supervise/gpu_helper.h"
#include "supervise/platform.h"
#include "supervise/sampler.h"
#include "watch/gpus.h"

/* A sample costs more for each process, so a large job gets fewer. */
static const double sample_seconds = 1, seconds_per_process = 0.1, longest_gap = 10;
/* What happened earlier than this before the job stopped is not taken to have stopped it. */
static const double lead_up_seconds = 60;
static const double last_gpu_sample_seconds = 1; /* waited only for a driver in trouble */
enum { MOST_PROCESSES = 512, SAMPLES_PER_LISTING = 32 };

typedef struct {
    int count;
    int64_t pids[MOST_PROCESSES];
} process_list;

struct tg_gather {
    tg_run *run;
    double due;
    tg_readings readings; /* what the job has told us */
    double refused_time;
    bool told_of_nan;
    process_list processes;
    tg_gpus gpus;
    tg_core_sampler *exposure;
    tg_sampler *sampler;

    /* The task has the rest to itself while it runs. */
    tg_task task;
    const tg_tree *tree;
    unsigned samples;
    process_list listed;
    tg_recent recent;
    tg_system_log log;
    tg_oom_count first_oom, oom;
    double oom_time;
};

static void add_line(void *recent, const char *line) {
    tg_recent_add_line(recent, line, tg_clock_now());
}

static void sample(void *context) {
    tg_gather *gather = context;
    tg_gauge gauges[TG_GAUGE_COUNT] = {0};
    int64_t kills = gather->oom.kills;
    tg_usage_of_machine(gauges, &gather->oom);
    if (gather->oom.kills > kills)
        gather->oom_time = tg_clock_now();
    tg_usage_of_disk(".", &gauges[TG_GAUGE_DISK]);
    process_list *listed = &gather->listed;
    unsigned turn = gather->samples++;
    /* Listing the tree reads every process of the machine, so it is done less and less often. */
    if (!gather->tree)
        listed->count = 0;
    else if ((turn & (turn - 1)) == 0 || turn % SAMPLES_PER_LISTING == 0)
        listed->count = tg_tree_list(gather->tree, listed->pids, MOST_PROCESSES);
    int64_t job_memory = 0;
    for (int i = 0; i < listed->count; i++)
        job_memory += tg_usage_of_process(listed->pids[i], gauges);
    tg_sampler_look(gather->sampler, gauges, job_memory);
    tg_exposure_look(gather->exposure, listed->pids, listed->count);
    for (int kind = 0; kind < TG_GAUGE_COUNT; kind++)
        if (kind != TG_GAUGE_GPU_MEMORY)
            tg_recent_add_gauge(&gather->recent, (tg_gauge_kind)kind, gauges[kind]);
    tg_system_log_read(&gather->log, add_line, &gather->recent);
}

tg_gather *tg_gather_start(tg_run *run) {
    tg_gather *gather = calloc(1, sizeof *gather);
    if (!gather)
        return NULL;
    gather->run = run;
    gather->exposure = tg_exposure_start(run);
    gather->sampler = tg_sampler_start(run);
    gather->gpus.visible = getenv("CUDA_VISIBLE_DEVICES");
    gather->due = tg_clock_now() + sample_seconds / 4;
    tg_gauge unused[TG_GAUGE_COUNT] = {0};
    tg_usage_of_machine(unused, &gather->first_oom);
    gather->oom = gather->first_oom;
    tg_system_log_open(&gather->log);
    return gather;
}

static bool take_gpu_sample(tg_gather *gather, double seconds) {
    const tg_gpu_sample *gpus = tg_gpu_helper_take(seconds);
    if (!gpus)
        return false;
    tg_gpus_add(&gather->gpus, gpus, gather->processes.pids, gather->processes.count, tg_clock_now(),
                &gather->recent);
    tg_sampler_take_gpus(gather->sampler, &gather->gpus);
    tg_platform_take_gpus(gather->run, gpus);
    return true;
}

void tg_gather_turn(tg_gather *gather, const tg_tree *tree, const tg_channel *channel, double now) {
    if (!gather)
        return;
    tg_exposure_turn(gather->exposure, channel, now);
    tg_sampler_turn(gather->sampler, channel, now);
    tg_platform_turn(gather->run, channel);
    /* Not while the job is being started: on Windows it could inherit the job's pipes, and keep them open. */
    if (!gather->tree) {
        gather->tree = tree;
        tg_gpu_helper_start(&gather->run->mailbox);
        tg_gpu_helper_ask();
    }
    if (tg_task_collect(&gather->task, false)) {
        gather->processes = gather->listed;
        tg_exposure_collect(gather->exposure);
        tg_sampler_collect(gather->sampler);
    }
    if (gather->task.running)
        return;
    take_gpu_sample(gather, 0);
    if (now < gather->due)
        return;
    gather->due =
        now + fmin(fmax(sample_seconds, gather->processes.count * seconds_per_process), longest_gap);
    tg_gpu_helper_ask();
    tg_task_start(&gather->task, &gather->run->mailbox, sample, gather);
}

tg_sign tg_gather_gpu_sign(const tg_gather *gather, bool awaited) {
    /* A wedged driver leaves its last sample standing. */
    return gather && !tg_gpu_helper_fell_silent() ? tg_gpus_sign(&gather->gpus, awaited) : TG_SIGN_NONE;
}

static void take_loss(tg_gather *gather, const tg_event *event) {
    tg_readings *readings = &gather->readings;
    if (event->nan.since >= 0 && !readings->loss_is_nan)
        readings->nan_step = event->nan.since;
    readings->loss_is_nan = event->nan.since >= 0;
    if (readings->loss_is_nan && !gather->told_of_nan)
        tg_run_notice(gather->run,
                      "the loss has been NaN since step %s or just before, so the job has probably stopped "
                      "learning; we leave it running",
                      tg_text_count(event->nan.since).text);
    gather->told_of_nan |= readings->loss_is_nan;
}

void tg_gather_event(tg_gather *gather, const tg_event *event, double now) {
    if (!gather)
        return;
    tg_readings *readings = &gather->readings;
    if (event->kind == TG_EVENT_REFUSED) {
        tg_text title = TG_TEXT(readings->refused);
        tg_text_add_clean(&title, event->title, strlen(event->title));
        readings->refused_step = event->step;
        readings->gauges[TG_GAUGE_PROCESS_MEMORY] = event->memory;
        gather->refused_time = now;
    } else if (event->kind == TG_EVENT_SAVED) {
        readings->refused[0] = '\0';
        readings->gauges[TG_GAUGE_PROCESS_MEMORY] = (tg_gauge){0};
    } else if (event->kind == TG_EVENT_LOSS) {
        take_loss(gather, event);
    } else if (event->kind == TG_EVENT_SOFTWARE) {
        tg_platform_take_software(gather->run, event->text);
    }
    /* A process that has raised still holds its memory while Python shuts down. */
    if (event->kind == TG_EVENT_EXCEPTION || event->kind == TG_EVENT_REFUSED)
        gather->due = fmin(gather->due, now);
}

static void take_last_readings(tg_gather *gather, const tg_outcome *outcome, tg_readings *readings) {
    double now = tg_clock_now(), since = now - outcome->silent_seconds - lead_up_seconds;
    take_gpu_sample(gather, last_gpu_sample_seconds);
    gather->processes.count = 0;
    gather->tree = NULL;
    bool asked = tg_gpu_helper_ask();
    sample(gather);
    tg_gpus_report(&gather->gpus, asked && take_gpu_sample(gather, last_gpu_sample_seconds), since, readings);
    readings->gpu_silent = tg_gpu_helper_fell_silent();

    if (gather->refused_time < since) {
        readings->refused[0] = '\0';
        readings->gauges[TG_GAUGE_PROCESS_MEMORY] = (tg_gauge){0};
    }
    readings->refused_seconds = readings->refused[0] ? now - gather->refused_time : 0;
    tg_recent_report(&gather->recent, since, readings);
    const tg_oom_count *first = &gather->first_oom, *last = &gather->oom;
    readings->oom_counted = first->counted && last->counted && first->in_group == last->in_group;
    readings->oom_in_group = last->in_group;
    readings->oom_kills = readings->oom_counted ? last->kills - first->kills : 0;
    readings->oom_seconds = readings->oom_kills ? fmax(0, now - gather->oom_time) : 0;
    char model[sizeof readings->cpu];
    tg_usage_cpu_model(model, sizeof model);
    tg_text cpu = TG_TEXT(readings->cpu);
    tg_text_add_clean(&cpu, model, strlen(model));
}

void tg_gather_finish(tg_gather *gather, tg_outcome *outcome) {
    if (!gather)
        return;
    tg_task_collect(&gather->task, true);
    tg_sampler_finish(gather->sampler);
    gather->sampler = NULL; /* what follows is of the machine without the job */
    outcome->readings = gather->readings;
    if (outcome->ended == TG_ENDED_CRASH || outcome->ended == TG_ENDED_HANG)
        take_last_readings(gather, outcome, &outcome->readings);
    tg_exposure_finish(gather->exposure, outcome);
    tg_system_log_close(&gather->log);
    free(gather);
}
