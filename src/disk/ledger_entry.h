/* One entry of the ledger of the job's files, which ledger/ledger.h explains. In the file an entry is a line
 * of words between single blanks, with a full stop at its end. The in-job library links this too. */
#pragma once

#include "disk/ours.h"
#include "os/file.h"

/* The ledger's folder lies in the node's own, and holds the other two. */
#define TG_LEDGER_FOLDER TG_OURS_WORK "/files"
#define TG_LEDGER_FILE "ledger"
#define TG_LEDGER_VERSIONS "versions"

enum { TG_LEDGER_VERSION = 1 };
/* These stand in place of a size. */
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
    TG_ENTRY_SEAM,     /* a script that resumed itself goes on with the table at path; size: from where. If
                        * UNSURE, it may have started over instead; step: where the rows start that it would
                        * repeat */
    TG_ENTRY_PIPED,    /* path gets the process's output through a pipeline; size: from which process; name: a
                          digest of its start */
    TG_ENTRY_HELD,     /* only in a list of held files: see ledger/held.h */
    TG_ENTRY_BLANK,    /* an empty line, which only shows that the file can be written */
} tg_entry_kind;

enum {
    TG_FLAG_TRAINING = 1,   /* training had begun; of a folder, that no top made it by mkdir */
    TG_FLAG_APPENDS = 2,    /* a size: the file is open for appending, or is a standard stream; piped: the
                               process has resumed */
    TG_FLAG_START = 4,      /* a mark: at a process's first backward pass; a rejoin: the job started over */
    TG_FLAG_FINAL = 8,      /* a mark: at the end of a training call or process */
    TG_FLAG_REMOVES = 16,   /* a replacement: nothing takes the file's place */
    TG_FLAG_SHELL = 32,     /* secured: the job has processes that we cannot hear */
    TG_FLAG_UNSURE = 64,    /* a rejoin or a seam: we do not know where the job went on from */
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

/* Appends to the ledger in `folder`, from any thread or process. An entry without a time gets the present
 * one. */
bool tg_ledger_add(const char *folder, tg_entry entry, tg_error *error);
bool tg_entry_write(tg_file file, tg_entry entry, tg_error *error);
/* Returns false unless `line` is a whole entry. It changes the line, and the entry points into that. */
bool tg_entry_parse(char *line, tg_entry *entry);
