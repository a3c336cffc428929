/* The part of the channel by which an attempt's processes share the ledger of the job's files
 * (ledger/ledger.h). */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "os/path.h"

enum { TG_FILES_VARIABLES = 1024, TG_FILES_TRAINERS = 64 };

typedef struct {
    /* The supervisor writes these before the attempt starts. */
    char folder[TG_PATH_MAX]; /* the ledger's; empty if there is none */
    char own_folder[TG_PATH_MAX], working_folder[TG_PATH_MAX];
    uint64_t variables[TG_FILES_VARIABLES]; /* tg_job_digest of each of its own, as NAME=value */
    int64_t run_started_ns;
    uint64_t output;    /* the inode of the pipe that it reads the job's output from, or 0 */
    bool has_shell;     /* some of the job's processes are no Python */
    bool is_restart;    /* it has secured the files of an earlier attempt */
    bool hides_folders; /* the job needs none of its old folders in order to find its checkpoint */
    /* And this as it goes. No resume will go back past this time. */
    _Atomic int64_t durable_ns;

    /* The job's processes write these. */
    _Atomic uint32_t marks;
    _Atomic int64_t pinned_ns; /* of the newest mark that stays in use until the run ends */
    _Atomic bool rejoined;     /* some process has */
    _Atomic uint32_t rejoined_count;
    _Atomic uint64_t rejoined_names[TG_FILES_TRAINERS]; /* the digests of those that have */
    _Atomic bool has_word;     /* some process has told the supervisor how it resumed */
    _Atomic bool cut_short;    /* a stop signal has ended some training early, so no stage has finished */
    _Atomic bool skipped;      /* some training that had finished has been passed over */
    _Atomic bool resume_spent; /* the resume point was such a training's */
    _Atomic bool stage_ended;  /* a process that trained has ended well, and no other has started since */
} tg_files_board;
