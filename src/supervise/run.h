/* What the supervisor's parts share, for this folder alone. Only the event loop's thread uses it. */
#pragma once

#include "journal/step_log.h"
#include "os/cores.h"
#include "store/store.h"
#include "supervise/mailbox.h"
#include "supervise/output.h"
#include "supervise/supervise.h"
#include "watch/hang.h"

typedef struct tg_allocation tg_allocation;
typedef struct tg_inputs tg_inputs;
typedef struct tg_files tg_files;
typedef struct tg_nodes tg_nodes;
typedef struct tg_snapshots tg_snapshots;
typedef struct tg_standby tg_standby;

typedef struct {
    tg_run_folder *folder;
    tg_history *history;
    char *const *command;
    tg_announce *announce;
    void *context;

    char layer[TG_PATH_MAX]; /* empty when it is missing */
    tg_mailbox mailbox;
    tg_hang hang;
    tg_output *output; /* while an attempt runs */
    tg_standby *standby;
    tg_inputs *inputs;
    tg_nodes *nodes;          /* NULL on one machine */
    char **reproducer_launch; /* the job's Python, then its variables; never stored */
    tg_snapshots *snapshots;
    tg_files *files;
    tg_allocation *allocation;
    bool journal_dirty, journal_failed;
    int intact_in_attempt; /* the newest in which the run folder was still there after a step */
    uint64_t notices[64];  /* hashes of this attempt's */
    int notice_count;
    int64_t longest_save_gap; /* in steps, between the job's own saves */
    int64_t moved_on_ns;      /* as in the channel */
    int64_t first_file_limit; /* once a remedy has raised it */

    struct {
        tg_cpus avoided; /* by the newest attempt */
        int avoided_list[TG_CPUS_MAX];
        tg_cpus told;               /* the first CPU of each remembered fence that the user has heard of */
        tg_cpus convicted;          /* by a test */
        bool unkept;                /* the machine's history could not take the fence that was confirmed */
        int suspect;                /* the core that the newest failure points to, or -1 */
        char cluster[300];          /* the evidence against the last suspect */
        struct tg_run_tests *tests; /* their results; NULL before the first */
    } hardware;
    char advice[2000];
    bool advised;

    tg_step_log step_log; /* resume.c */
    tg_resume_point newest;
    struct {
        tg_task task;
        tg_store_request request;
        tg_store_answer answer;
        uint64_t stamp;
        bool sync, cleared, tended, ok;
        tg_error error;
        double due;
    } upkeep;
} tg_run;

/* Journals and announces one part of the history, which the caller has just changed. */
void tg_run_record(tg_run *run, tg_record_kind kind);
/* The same text only once an attempt. */
void tg_run_notice(tg_run *run, const char *format, ...) TG_PRINTF(2, 3);
void tg_run_notice_of(tg_run *run, tg_topic topic, const char *format, ...) TG_PRINTF(3, 4);
/* Waits between attempts. False when the user has asked to stop. */
bool tg_run_pause(tg_run *run, double seconds, tg_signal *stop);
/* Call after a failure. Once a run, tells a hand-written loop which lines would make it resume. */
void tg_run_advise(tg_run *run);
