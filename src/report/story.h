/* What both forms of `trainguard report` tell of a run. */
#pragma once

#include "journal/samples.h"
#include "report/account.h"
#include "report/page.h"

/* The failures that have one cause. */
typedef struct {
    const tg_attempt *latest;
    int count;
} tg_trouble;

/* It points into the history and at `folder`, and owns the rest. */
typedef struct {
    const tg_history *history;
    const char *folder;
    double now;
    int64_t step; /* the newest, or TG_NO_STEP */
    int crashes, hangs;
    tg_account account;
    tg_attempt_span *spans;
    int trouble_count;
    tg_trouble troubles[TG_CAUSE_COUNT]; /* the one that ended the run first, then the most frequent */
    int node_count;                      /* 1 on one machine */
    tg_samples *samples;                 /* of each node, thinned for a plot */
    tg_error no_samples;                 /* why some could not be read; else its text is empty */
} tg_story;

/* Close it either way. */
bool tg_story_open(tg_story *story, const tg_history *history, const char *folder, double now,
                   tg_error *error);
void tg_story_close(tg_story *story);

/* Adds one sentence on the run, with nothing of the job's own text in it. */
void tg_story_headline(tg_page *page, const tg_story *story);
/* The numbers of a trouble's attempts, which in HTML are links. */
void tg_story_attempts(tg_page *page, const tg_story *story, const tg_trouble *trouble);
void tg_story_command(tg_page *page, const tg_story *story);
/* Nothing for a job of one process. */
void tg_story_ranks(tg_page *page, const tg_attempt *attempt);
/* What each was, what came of it, and what to change for good. */
void tg_story_remedies(tg_page *page, const tg_story *story);
/* What an attempt, which may be NULL, ran on. */
void tg_story_environment(tg_page *page, const tg_story *story, const tg_attempt *attempt);
/* Spells a duration as tg_text_duration does, but with days. */
tg_figure tg_story_duration(double seconds);
/* In this machine's time zone: "14:05", "Mon 21", "21 Dec", "Mon 21 Dec 2026, 14:05". */
typedef enum { TG_TIME_MINUTE, TG_TIME_DAY, TG_TIME_DATE, TG_TIME_FULL } tg_time_style;
tg_figure tg_story_time(double time, tg_time_style style);
/* Seconds by which that zone is ahead of UTC. */
double tg_story_zone(double time);
