/* The ledger: what the job has done to its files, in order, so that a restart can undo what is done twice.
 *
 * A restart runs the script's top again, and then repeats the steps since the resume point. Both write. So:
 *
 *   while it trains   The job notes the first change to each file after each MARK, with the size or the
 *                     version that the file had. A mark is made with every resume point.
 *   before a restart  The supervisor holds every file of the job, by a link or a copy (held.h): SECURED.
 *   the top runs      It may clear and overwrite what it likes.
 *   at the resume     The job makes its files what they were at the mark (rewind.h): REJOIN. The entries
 *                     between the mark and here are void from now on.
 *   afterwards        Once the job has passed the step of its failure, the held files go. If the run stops
 *                     before that, they are put back.
 *
 * It is a text file that any process of one machine appends to; docs/reference/formats.md has the format. An
 * entry that is lost, to a full disk or a power cut, means that less is undone, and never that more is. The
 * in-job library uses this folder too, so it needs neither libuv nor jansson. */
#pragma once

#include "base/array.h"
#include "disk/ledger_entry.h"

/* A ledger owns the text that its entries point into. All zeros is empty. */
typedef struct {
    char *text;
    TG_ARRAY(tg_entry) entries;
    TG_ARRAY(const tg_entry *) by_path; /* those that are about a file or folder; by path, then by age */
    TG_ARRAY(const tg_entry *) readings;
} tg_ledger;

/* These entries are all that is known of one path, oldest first. */
typedef struct {
    const tg_entry *const *entries;
    size_t count;
} tg_path_entries;

/* Reads the file `name` of `folder`. A missing file is an empty ledger. Free it whatever the result. */
bool tg_ledger_load(tg_ledger *ledger, const char *folder, const char *name, tg_error *error);
void tg_ledger_free(tg_ledger *ledger);

tg_path_entries tg_ledger_about(const tg_ledger *ledger, const char *path);
/* Walks over all paths, starting with `*at` zero. Returns false after the last. */
bool tg_ledger_next_path(const tg_ledger *ledger, size_t *at, tg_path_entries *about);
/* Returns the newest entry of that kind, or NULL. */
const tg_entry *tg_ledger_last(const tg_ledger *ledger, tg_entry_kind kind);
/* Returns the newest entry of that kind among these, or NULL. */
const tg_entry *tg_path_entries_last(tg_path_entries about, tg_entry_kind kind);
/* Returns the newest entry of that kind about `path`, or NULL. */
const tg_entry *tg_ledger_find(const tg_ledger *ledger, tg_entry_kind kind, const char *path);
/* Returns whether an entry of that kind names `path` or a folder above it. */
bool tg_ledger_covers(const tg_ledger *ledger, tg_entry_kind kind, const char *path);
/* Returns whether the job was past its top at that time. */
bool tg_ledger_was_training(const tg_ledger *ledger, int64_t time_ns);

/* timeline.c. Voids all but the history that led to this rank's last resume point or failure. */
void tg_ledger_follow(tg_ledger *ledger, int rank);

/* Returns whether a job that resumes from `mark` does not repeat the entry's change. That is so of one that
 * came before the mark, and of one that came later from work in the background which was already under
 * way. */
bool tg_entry_precedes(const tg_entry *entry, const tg_entry *mark);

/* A state says what a file was at a mark. */
typedef struct {
    bool absent;
    int64_t length;              /* it had only so much of the content below; negative for all */
    bool needs_open;             /* but only if the job has it open again: else it was still being written */
    const tg_entry *change;      /* the first change after the mark, or NULL */
    const tg_entry *replacement; /* whose version has the content; if NULL, the file has it to this day */
} tg_file_state;

/* Call it after tg_ledger_follow. */
tg_file_state tg_ledger_state_at(tg_path_entries about, const tg_entry *mark);

/* Returns whether a path lies in a cache, or is one of our own files: nobody's results, and shared with
 * others. The folders at and above `working_folder` may have any name. */
bool tg_ledger_ignores(const char *path, const char *working_folder, const char *run_folder);
