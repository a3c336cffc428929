/* Makes a mark in the ledger with each resume point.
 *
 * An engine says when it makes one. A script's own checkpoint gets its mark at the next backward pass, and
 * not at the save. What the script writes in between, such as the epoch's row of a log, a resume does not
 * write again. */
#include <math.h>
#include <string.h>

#include "base/words.h"
#include "job/background.h"
#include "job/identity.h"
#include "job/ledger.h"
#include "job/reports.h"
#include "os/clock.h"
#include "os/fault.h"
#include "store/versions.h"

typedef struct {
    char *path;
    int64_t noted; /* its size in the ledger, or TG_SIZE_CLOSED */
    bool appends, is_open;
} open_file;

static TG_ARRAY(open_file) files;
static char **open_paths;
static struct {
    int calls;                     /* of an engine's, that are open */
    bool call_marks_saves;         /* the script's own checkpoints get marks during the outermost of them */
    bool has_begun;                /* it has made a backward pass since its start, or since its last call */
    bool has_marks;                /* the first is its start */
    _Atomic tg_saving best_saving; /* only its likeliest checkpoints get marks */
    atomic_bool wants_mark;
    int64_t last_mark_ns;
    double busy_until; /* marks for files that may be no checkpoints are rationed */
} self;

void tg_job_ledger_has_open(const char *path, int in_sequence, int appends) {
    tg_words_add(&open_paths, "%s", path);
    open_file *file = files.items;
    while (file != files.items + files.count && strcmp(file->path, path) != 0)
        file++;
    if (!in_sequence)
        return;
    if (file == files.items + files.count) {
        open_file added = {strdup(path), .noted = TG_SIZE_CLOSED};
        if (!added.path || !TG_ARRAY_ADD(files, added)) {
            free(added.path);
            return;
        }
        file = &files.items[files.count - 1];
    }
    file->appends = appends;
    file->is_open = true;
}

char *const *tg_job_ledger_open_paths(void) {
    return open_paths;
}

void tg_job_ledger_forget_open_paths(void) {
    tg_words_free(&open_paths);
    for (size_t at = 0; at < files.count; at++)
        files.items[at].is_open = false;
}

/* A rewind may just have changed them, so the sizes are read here. */
static void note_sizes(void) {
    size_t kept = 0;
    for (size_t at = 0; at < files.count; at++) {
        open_file file = files.items[at];
        tg_file_info info;
        int64_t size =
            file.is_open && tg_file_describe(file.path, &info, NULL) ? (int64_t)info.size : TG_SIZE_CLOSED;
        if (size != file.noted)
            tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_SIZE,
                                         .flags = TG_FLAG_TRAINING | (file.appends ? TG_FLAG_APPENDS : 0),
                                         .size = size,
                                         .path = file.path});
        file.noted = size;
        if (size == TG_SIZE_CLOSED)
            free(file.path);
        else
            files.items[kept++] = file;
    }
    files.count = kept;
}

void tg_job_ledger_add_mark(const char *label, int flags, int64_t fingerprint) {
    tg_files_board *board = tg_job_ledger_board();
    flags |= self.has_marks ? 0 : TG_FLAG_START;
    tg_job_background_exempt();
    self.has_marks = true;
    self.wants_mark = false;
    tg_job_piped_logs_note(false);
    note_sizes();
    int64_t now = (int64_t)(tg_clock_wall() * 1e9);
    tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_MARK,
                                 .flags = flags,
                                 .time_ns = now,
                                 .size = fingerprint,
                                 .name = tg_job_process_name(),
                                 .path = label});
    board->marks++;
    if (flags & (TG_FLAG_START | TG_FLAG_FINAL))
        board->pinned_ns = now;
    /* A save that turns out to be damaged sends the job back to the one before. */
    int64_t horizon = *label || self.calls                    ? board->durable_ns
                      : self.best_saving == TG_SAVING_TRACKED ? self.last_mark_ns
                                                              : now;
    if (tg_job_progress()->local_rank <= 0 && (*label || !(flags & TG_FLAG_START)) && tg_job_ledger_answers())
        tg_versions_prune(board->folder, horizon - (*label || self.calls ? 1000000000 : 0));
    self.last_mark_ns = now;
}

void tg_job_ledger_want_mark(tg_saving saving) {
    if (saving >= self.best_saving) {
        self.best_saving = saving;
        self.wants_mark = true;
    }
}

bool tg_job_ledger_is_due(void) {
    static const double burst_seconds = 32;
    tg_job_background_exempt();
    tg_job_shared_logs_step();
    if (!self.has_begun || !self.wants_mark || !tg_job_ledger_marks_saves())
        return !self.has_begun;
    double now = tg_clock_now();
    if (self.best_saving < TG_SAVING_TRACKED && self.busy_until > now + burst_seconds)
        return false;
    self.busy_until = fmax(self.busy_until, now) + 1;
    return true;
}

bool tg_job_ledger_end_top(void) {
    bool was_in_top = !self.has_begun;
    self.has_begun = true;
    self.wants_mark = false;
    return was_in_top;
}

void tg_job_ledger_call(int begins, int marks_saves) {
    /* Lightning ends a call by setting every signal's handler to the one that Python knows of. */
    if (tg_job_progress())
        tg_fault_watch(tg_job_report_fault);
    self.call_marks_saves = self.calls ? self.call_marks_saves : marks_saves;
    self.calls += begins ? 1 : -1;
    self.has_begun &= self.calls > 0;
}

bool tg_job_ledger_in_call(void) {
    return self.calls > 0;
}

bool tg_job_ledger_marks_saves(void) {
    return !self.calls || self.call_marks_saves;
}

int tg_job_ledger_has_marks(void) {
    return self.has_marks;
}

bool tg_job_ledger_in_top(void) {
    const tg_progress *progress = tg_job_progress();
    return !self.has_begun && !self.calls && !(progress && progress->role == TG_ROLE_LOADER_WORKER);
}
