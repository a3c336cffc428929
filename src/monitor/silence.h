/* Follows each silence of an attempt: looks at the job's processes, takes their stacks, warns, and asks for
 * the kill once watch/hang.h calls it a hang. */
#pragma once

#include "loop/context.h"
#include "outcome/decide.h"
#include "readings/meter.h"
#include "watch/hang.h"
#include "watch/progress.h"

typedef struct tg_silence tg_silence;

/* What this node has heard of the others. All zeros is a run on one machine. */
typedef struct {
    bool exist;
    int64_t moves;         /* rises whenever one of their jobs shows that it is at work */
    bool folder_is_silent; /* so we cannot hear of them */
    bool agree_on_hang;    /* we have told them that our silence is overdue, and theirs are too */
} tg_peer_activity;

/* What the rest of the supervisor knows that bears on a silence. */
typedef struct {
    const tg_meter *meter;
    tg_peer_activity peers;
    bool awaits_slurm; /* a signal may turn out to be its warning, so the job may be saving */
    bool works_elsewhere;
} tg_surroundings;

/* It borrows all three. Returns NULL when memory has run out. */
tg_silence *tg_silence_open(const tg_attempt_context *attempt, tg_overall_progress *progress, tg_hang *pace);
/* The job has moved on, by `steps` steps. */
void tg_silence_end(tg_silence *silence, int steps);
/* The job is waiting for a person, which is no hang, and no work either. */
void tg_silence_excuse(tg_silence *silence);
tg_input tg_silence_tick(tg_silence *silence, const tg_surroundings *surroundings, double now);

/* Has the stacks taken at once, since some rank has given up waiting. Returns false if those of a
 * hang stand. */
bool tg_silence_look_at_ranks(tg_silence *silence);
bool tg_silence_is_looking_at_ranks(const tg_silence *silence);

double tg_silence_seconds(const tg_silence *silence);
double tg_silence_limit(const tg_silence *silence);
/* When the job last did work that a failure would lose, by the wall clock; or 0. */
double tg_silence_progress_time(const tg_silence *silence);
/* Rises whenever the job progresses, or shows that it is at work. */
int64_t tg_silence_moves(const tg_silence *silence);
/* With several nodes: the ranks as they were when our silence became overdue. NULL while it is not. */
const tg_ranks *tg_silence_overdue_ranks(const tg_silence *silence);
/* Whether the last look found the job spinning in a wait for its GPU. */
bool tg_silence_awaited_gpu(const tg_silence *silence);

void tg_silence_tell_facts(const tg_silence *silence, tg_attempt_facts *facts);
/* Waits for its tasks. */
void tg_silence_finish(tg_silence *silence);
void tg_silence_close(tg_silence *silence);
