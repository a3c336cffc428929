/* Step, loss, memory and GPU over time: one file for each node (docs/reference/formats.md). It stays small
 * because neighbouring samples are merged as it grows, in a way that keeps every peak and every NaN. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

enum { TG_SAMPLES_VERSION = 1, TG_SAMPLES_MOST_BYTES = 600000 };

typedef enum {
    TG_SAMPLE_STEP,   /* at the end of the stretch */
    TG_SAMPLE_LOSS,   /* the mean of the finite losses that were seen */
    TG_SAMPLE_LOSSES, /* how many those were */
    TG_SAMPLE_LOSS_LOW,
    TG_SAMPLE_LOSS_HIGH,
    TG_SAMPLE_NANS, /* how many were NaN or infinite */
    TG_SAMPLE_JOB_MEMORY,
    TG_SAMPLE_MEMORY, /* of the machine, or of the group that limits the job */
    TG_SAMPLE_MEMORY_LIMIT,
    TG_SAMPLE_GPU_MEMORY, /* of the fullest of the job's GPUs */
    TG_SAMPLE_GPU_MEMORY_LIMIT,
    TG_SAMPLE_GPU_LOAD, /* their mean, in percent */
    TG_SAMPLE_GPU_CELSIUS,
    TG_SAMPLE_COUNT
} tg_sample_value;

/* A stretch of one attempt. Memory, in bytes, and temperature are its peaks. */
typedef struct {
    int32_t attempt;
    double time, seconds;           /* its end by the wall clock, and its length */
    double values[TG_SAMPLE_COUNT]; /* NaN where unknown */
} tg_sample;

/* Oldest first. */
typedef TG_ARRAY(tg_sample) tg_samples;

tg_sample tg_sample_empty(int attempt);
/* Makes `sample` stand for the one after it as well. */
void tg_sample_merge(tg_sample *sample, const tg_sample *later);
/* Merges neighbours until at most `most` (4 or more) are left, of about equal length. Attempts stay apart,
 * unless they are more than half that number. */
void tg_samples_thin(tg_samples *samples, size_t most);

/* `folder` is the run's. One thread at a time may append for a node; anyone may read meanwhile. */
bool tg_samples_append(const char *folder, int node, const tg_sample *added, size_t count, tg_error *error);
/* A missing file has no samples. Damaged lines are passed over. */
bool tg_samples_read(const char *folder, int node, tg_samples *samples, tg_error *error);
