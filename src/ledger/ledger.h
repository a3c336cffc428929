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
 * It is a text file that any process of one machine appends to; docs/run-folder.md has the format. An entry
 * that is lost, to a full disk or a power cut, means that less is undone, and never that more is. The in-job
 * library uses this room too, so it needs neither libuv nor jansson. */
#pragma once

#include "base/array.h"
#include "disk/ours.h"
#include "os/file.h"

/* In the node's own folder, and in that. */
#define TG_LEDGER_FOLDER TG_OURS_WORK "/files"
#define TG_LEDGER_FILE "ledger"
#define TG_LEDGER_VERSIONS "versions"

enum { TG_LEDGER_VERSION = 1 };
/* In place of a size. */
enum { TG_SIZE_ABSENT = -1, TG_SIZE_CLOSED = -2 };

typedef enum {
    TG_ENTRY_BEGIN,    /* size: the format's version; name: the run's seed */
    TG_ENTRY_APPEND,   /* path is about to be added to; size: what it has */
    TG_ENTRY_REPLACE,  /* path is about to be overwritten or removed; size: what it has; name: its version */
    TG_ENTRY_SIZE,     /* path is open at the mark that follows; size: what it has */
    TG_ENTRY_FOLDER,   /* path is about to be made; name: by which process */
    TG_ENTRY_MARK,     /* path: an engine's label; name: the process; size: for a start, its fingerprint */
    TG_ENTRY_SECURED,  /* `attempt` is about to start; path: the folder that lists what is held for it */
    TG_ENTRY_REJOIN,   /* size: the number of the entry that the files went back to */
    TG_ENTRY_UNDONE,   /* the attempt ended before it rejoined, and the files are as they were held */
    TG_ENTRY_LEAVE,    /* nothing at or under path is ever cut or removed */
    TG_ENTRY_ASIDE,    /* we moved a file out of the job's way, to path */
    TG_ENTRY_LOST,     /* a top overwrote path, and what it had could not be put back */
    TG_ENTRY_READING,  /* a clock or an id that went into a name; name: where it was read; path: its value */
    TG_ENTRY_FINISHED, /* a process that trained has ended well; name: which; size: a digest of its start.
                        * With size -1, a process has begun another training; with no name, another has
                        * started */
    TG_ENTRY_ORIGIN,   /* a top moves or copies to path a file from before the run; name: that; size: its time
                        */
    TG_ENTRY_SEAM,     /* a script that resumed itself goes on with the table at path; size: from where */
    TG_ENTRY_HELD,     /* only in a list of held files: see held.h */
    TG_ENTRY_KINDS
} tg_entry_kind;

enum {
    TG_FLAG_TRAINING = 1,   /* training had begun; of a folder, that no top made it by mkdir */
    TG_FLAG_APPENDS = 2,    /* a size: the file is open for appending, or is a standard stream */
    TG_FLAG_START = 4,      /* a mark: at a process's first backward pass; a rejoin: the job started over */
    TG_FLAG_FINAL = 8,      /* a mark: at the end of a training call or process */
    TG_FLAG_REMOVES = 16,   /* a replacement: nothing takes the file's place */
    TG_FLAG_SHELL = 32,     /* secured: the job has processes that we cannot hear */
    TG_FLAG_UNSURE = 64,    /* a rejoin: we do not know where the job went on from */
    TG_FLAG_FOLDER = 128,   /* held: it is a folder */
    TG_FLAG_SYMLINK = 256,  /* held, or a replacement: it is a symbolic link, to `name` */
    TG_FLAG_UNSEEN = 512,   /* held: we did not see who wrote it, so it may be another program's */
    TG_FLAG_FOREIGN = 1024, /* held: another program had it open for writing */
    TG_FLAG_BACKUP = 2048,  /* held: its origin has changed since, so a top cannot make it again */
    TG_FLAG_SHELLS = 4096,  /* held: unseen, but the command names it or the job made its folder */
    TG_FLAG_IN_TOP = 8192,  /* a change: before the first training call, or between two */
    TG_FLAG_BACKGROUND = 16384 /* a change: by work that was handed over at `step`, before a later mark */
};

typedef struct {
    tg_entry_kind kind;
    int32_t attempt, rank, flags; /* the rank is 0 for a process that has none */
    int64_t pid, step, time_ns, size;
    const char *name, *path; /* NULL counts as empty; never NULL once loaded */
    bool is_void;            /* set by tg_ledger_follow */
} tg_entry;

/* It owns the text that its entries point into. All zeros is empty. */
typedef struct {
    char *text;
    TG_ARRAY(tg_entry) entries;
    TG_ARRAY(const tg_entry *) by_path; /* those that are about a file or folder; by path, then by age */
    TG_ARRAY(const tg_entry *) readings;
} tg_ledger;

/* All that is known of one path, oldest first. */
typedef struct {
    const tg_entry *const *entries;
    size_t count;
} tg_path_entries;

/* Any thread or process may call it. An entry without a time gets the present one. */
bool tg_ledger_append(const char *file, tg_entry entry, tg_error *error);
/* The same, to a file that is open. */
bool tg_ledger_write(tg_file file, tg_entry entry, tg_error *error);
/* A missing file is an empty ledger. Free it either way. */
bool tg_ledger_load(tg_ledger *ledger, const char *file, tg_error *error);
void tg_ledger_free(tg_ledger *ledger);

tg_path_entries tg_ledger_about(const tg_ledger *ledger, const char *path);
/* For a walk over all paths: start with `*at` zero. False after the last. */
bool tg_ledger_next_path(const tg_ledger *ledger, size_t *at, tg_path_entries *about);
/* The newest of that kind, or NULL. */
const tg_entry *tg_ledger_last(const tg_ledger *ledger, tg_entry_kind kind);
/* The newest of that kind among them, or NULL. */
const tg_entry *tg_path_entries_last(tg_path_entries about, tg_entry_kind kind);
/* Whether an entry of that kind names `path` or a folder above it. */
bool tg_ledger_covers(const tg_ledger *ledger, tg_entry_kind kind, const char *path);
/* Whether the job was past its top at that time. */
bool tg_ledger_was_training(const tg_ledger *ledger, int64_t time_ns);

/* timeline.c. Voids all but the history that led to this rank's last resume point or failure. */
void tg_ledger_follow(tg_ledger *ledger, int rank);

/* Whether a job that resumes from `mark` does not repeat the entry's change. That is so of one that came
 * before the mark, and of one that came later from work in the background which was already under way. */
bool tg_entry_precedes(const tg_entry *entry, const tg_entry *mark);

/* What a file was at a mark. */
typedef struct {
    bool absent;
    int64_t length;              /* it had only so much of the content below; negative for all */
    bool needs_open;             /* but only if the job has it open again: else it was still being written */
    const tg_entry *change;      /* the first change after the mark, or NULL */
    const tg_entry *replacement; /* whose version has the content; if NULL, the file has it to this day */
} tg_file_state;

/* After tg_ledger_follow. */
tg_file_state tg_ledger_state_at(tg_path_entries about, const tg_entry *mark);

/* Whether a path lies in a cache, or is one of our own files: nobody's results, and shared with others. The
 * folders at and above `working_folder` may have any name. */
bool tg_ledger_ignores(const char *path, const char *working_folder, const char *run_folder);
