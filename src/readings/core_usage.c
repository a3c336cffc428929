#include "readings/core_usage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/history.h"
#include "loop/recorder.h"
#include "os/clock.h"
#include "watch/core_sightings.h"

static const double longest_step = 5, longest_gap = 10;
/* A power cut loses no more than this. */
static const double store_seconds = 3600;
/* Beside each process's first. Reading one costs about as much as a tick of the loop. */
enum { THREADS_A_LOOK = 8, MOST_FOUND = 1024 };

struct tg_core_sampler {
    const tg_cpus *fenced;
    tg_sightings *sightings;
    uint64_t beats[TG_CHANNEL_SLOTS];
    double stored;
    int escapes;

    /* The task has the rest to itself while it runs. */
    double looked, gap;
    unsigned looks, stride;
    int found_count;
    tg_sighting found[MOST_FOUND];
};

tg_core_sampler *tg_core_sampler_start(const tg_cpus *fenced) {
    tg_core_sampler *self = calloc(1, sizeof *self);
    if (!self || !(self->sightings = tg_sightings_new(&tg_host_identify()->cores))) {
        free(self);
        return NULL;
    }
    self->fenced = fenced;
    self->stored = self->looked = tg_clock_now();
    self->stride = 1;
    return self;
}

static void add(tg_core_sampler *self, const tg_sighting *sighting) {
    tg_sightings_add(self->sightings, sighting);
    /* Not for a moment's visit: some libraries try each CPU as they start. */
    if (tg_cpus_has(self->fenced, sighting->cpu) && ++self->escapes == 5)
        tg_notice("the job sets its own CPU affinity, and has moved onto CPU %d, which is fenced",
                  sighting->cpu);
}

void tg_core_sampler_tick(tg_core_sampler *self, const tg_channel *channel, double now) {
    for (int slot = 0; self && slot < tg_channel_slot_count(channel); slot++) {
        tg_progress progress;
        if (!tg_channel_read_slot(channel, slot, &progress) || !progress.beats ||
            progress.beats == self->beats[slot])
            continue;
        self->beats[slot] = progress.beats;
        add(self, &(tg_sighting){.thread = progress.thread,
                                 .cpu = progress.cpu,
                                 .is_main = true,
                                 .time = now,
                                 .span = longest_step});
    }
}

static void note_thread(void *context, int64_t thread, int cpu, bool is_first) {
    tg_core_sampler *self = context;
    if (self->found_count < MOST_FOUND)
        self->found[self->found_count++] = (tg_sighting){.thread = thread,
                                                         .cpu = cpu,
                                                         .is_main = is_first,
                                                         .time = self->looked,
                                                         .span = self->gap * (is_first ? 1 : self->stride)};
}

void tg_core_sampler_look(tg_core_sampler *self, const int64_t *pids, int count) {
    if (!self)
        return;
    double now = tg_clock_now();
    self->gap = fmin(now - self->looked, longest_gap);
    self->looked = now;
    self->looks++;
    int threads = 0;
    for (int i = 0; i < count; i++)
        threads += tg_cores_find_threads(pids[i], self->stride, self->looks + (unsigned)i, note_thread, self);
    self->stride = 1 + (unsigned)threads / THREADS_A_LOOK;
}

static void write_usage(void *unused, const void *usage, size_t size) {
    (void)unused, (void)size;
    tg_host_core_usage_add(usage, tg_clock_wall());
}

static void store(tg_core_sampler *self) {
    tg_host_core_usage *exposure = tg_sightings_exposure(self->sightings);
    tg_record_aside(write_usage, NULL, exposure, sizeof *exposure);
    memset(exposure, 0, sizeof *exposure);
    self->stored = tg_clock_now();
}

void tg_core_sampler_collect(tg_core_sampler *self) {
    if (!self)
        return;
    for (int i = 0; i < self->found_count; i++)
        add(self, &self->found[i]);
    self->found_count = 0;
    if (tg_clock_now() - self->stored > store_seconds)
        store(self);
}

void tg_core_sampler_finish(tg_core_sampler *self, tg_outcome *outcome) {
    if (!self)
        return;
    tg_core_sampler_collect(self);
    if (outcome->fault.pid)
        outcome->readings.core_share =
            tg_sightings_share(self->sightings, outcome->fault.thread, outcome->fault.core);
    store(self);
    free(self->sightings);
    free(self);
}
