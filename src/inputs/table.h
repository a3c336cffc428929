/* A run's inputs: the code and configuration files that its job has read, each with the content that it had
 * then (docs/reference/resuming.md). The table is shared memory, which the supervisor keeps from attempt to
 * attempt and the job's processes add to. Any of them may die at any instruction, so nothing is locked or
 * removed: an entry counts once it is ready, and until it is retired. Needs no other library. */
#pragma once

#include <stdatomic.h>

#include "os/path.h"
#include "os/process.h"
#include "os/shared_memory.h"

#define TG_INPUTS_VARIABLE "TRAINGUARD_INPUTS"

enum {
    TG_INPUTS_FILES = 16384,
    TG_INPUTS_BYTES = 32 << 20,
    TG_INPUTS_PATH_BYTES = 2 << 20, /* of those, what no content may take */
    TG_INPUTS_WRITES = 1 << 14,
};

typedef enum {
    TG_INPUTS_CODE,    /* Python ran it */
    TG_INPUTS_TEXT,    /* Python opened it for reading */
    TG_INPUTS_PACKAGE, /* the first file of an installed one, whose date tells that it was installed again */
    TG_INPUTS_BINARY,  /* a program or an extension module */
    /* We see no read of these two. The command names them, or one of its shell scripts does. */
    TG_INPUTS_SCRIPT,    /* it is run */
    TG_INPUTS_MENTIONED, /* it may be read */
    TG_INPUTS_KINDS
} tg_inputs_kind;

typedef struct {
    _Atomic bool ready;
    bool retired; /* a newer entry has its place, or the file turned out to be data */
    int32_t kind;
    bool is_plain;               /* a text of TG_LANGUAGE_PLAIN */
    uint32_t path, content;      /* offsets into the table's bytes; the content's is 0 where none is kept */
    uint64_t name, real, folder; /* hashes of its path, of that past all links, and of its folder's path */
    uint64_t site;               /* for a text, a hash of the stack that read it: each has its own entry */
    uint64_t size, digest;       /* without a digest, the time of modification tells whether it changed */
    int64_t modified_ns;
    int32_t attempt;   /* that read this content first */
    double time;       /* when it did, by the wall clock */
    tg_process reader; /* while this lives, what other processes find in the file does not count */
    bool revised;      /* this content came to be while the job ran, so the job may have made it */
    bool reread;       /* the job comes back to it as it trains, as to a file that steers it */
    double written;    /* when the job first wrote over it, or 0 */
    bool write_stands; /* its reader has ended since, and will not run again */
} tg_inputs_file;

typedef struct {
    /* From the supervisor. */
    char working_folder[TG_PATH_MAX];
    double run_started, attempt_started; /* by the wall clock */
    int32_t attempt;
    bool supplies;         /* the attempt gets the content that earlier ones read */
    bool has_missing_code; /* some of which is no longer on the disk */
    _Atomic bool stepping; /* the attempt has made a step */
    bool stepped_before;   /* an earlier one did */

    _Atomic uint32_t changes; /* rises with each that is worth storing */
    _Atomic uint32_t file_count, bytes_used;
    _Atomic uint64_t writes[TG_INPUTS_WRITES]; /* a set of the `real` hashes of what the job wrote */
    _Atomic uint32_t binaries[4096]; /* by the hash of their folder: how many we took for texts in vain */
    tg_inputs_file files[TG_INPUTS_FILES];
    char bytes[TG_INPUTS_BYTES];
} tg_inputs_table;

/* A file as it is on the disk. */
typedef struct {
    tg_file_info info;
    char *bytes; /* with a NUL after them; NULL for a package, or a file that is too large. The caller frees
                    them */
    uint64_t digest;
} tg_inputs_content;

typedef enum { TG_INPUTS_SAME, TG_INPUTS_EDITED, TG_INPUTS_MISSING } tg_inputs_state;

/* The entries that count, oldest first: give NULL for the first, and get NULL after the last. */
tg_inputs_file *tg_inputs_next(tg_inputs_table *table, const tg_inputs_file *after);
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `file` is a name to declare */
#define TG_INPUTS_EACH(file, table) for (tg_inputs_file *file = NULL; ((file) = tg_inputs_next(table, file));)

/* Paths are from the root. */
const char *tg_inputs_path(const tg_inputs_table *table, const tg_inputs_file *file);
/* NULL where none is kept. */
const char *tg_inputs_kept(const tg_inputs_table *table, const tg_inputs_file *file);
uint64_t tg_inputs_hash(const char *path);
uint64_t tg_inputs_real_hash(const char *path);
uint64_t tg_inputs_folder_hash(const char *path);
/* The oldest entry of this kind for the file with these hashes, or NULL. */
tg_inputs_file *tg_inputs_find(tg_inputs_table *table, tg_inputs_kind kind, uint64_t name, uint64_t real);

/* Whether the content of such a file is kept, where there is room. */
bool tg_inputs_keeps(const tg_inputs_file *file);
/* False unless it is a regular file that can be read. */
bool tg_inputs_read(tg_inputs_content *content, const char *path, tg_inputs_kind kind);
bool tg_inputs_is_same(const tg_inputs_file *file, const tg_inputs_content *content);
tg_inputs_state tg_inputs_compare(const tg_inputs_table *table, const tg_inputs_file *file);

/* Adds an entry like `model`, whose `real` hash is set, and retires those of its path, kind and site. NULL
 * when the table is full. */
tg_inputs_file *tg_inputs_add(tg_inputs_table *table, const tg_inputs_file *model, const char *path,
                              const tg_inputs_content *content);

void tg_inputs_note_write(tg_inputs_table *table, uint64_t real);
bool tg_inputs_was_written(const tg_inputs_table *table, uint64_t real);
