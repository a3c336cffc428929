#include "job/ledger.h"

#include <string.h>

#include "base/text.h"
#include "job/background.h"
#include "job/identity.h"
#include "job/ranks.h"
#include "os/parallel.h"
#include "store/save.h"

tg_files_board *tg_job_ledger_board(void) {
    const tg_progress *progress = tg_job_progress();
    tg_files_board *board =
        progress && progress->role != TG_ROLE_LOADER_WORKER ? &tg_job_channel()->block->files : NULL;
    return board && board->folder[0] ? board : NULL;
}

int tg_job_ledger_is_restart(void) {
    return !tg_job_channel() || tg_job_channel()->block->files.is_restart;
}

int tg_job_ledger_has_skipped_resume_point(void) {
    const tg_files_board *board = tg_job_ledger_board();
    return board && board->resume_spent;
}

int tg_job_ledger_is_past_resume_point(void) {
    const tg_files_board *board = tg_job_ledger_board();
    return board && (board->rejoined || board->resume_spent);
}

int tg_job_ledger_inherits(int64_t variable) {
    const tg_files_board *board = tg_job_ledger_board();
    for (int at = 0; board && at < TG_FILES_VARIABLES && board->variables[at]; at++)
        if (board->variables[at] == (uint64_t)variable)
            return true;
    return false;
}

int64_t tg_job_ledger_output(void) {
    return tg_job_channel() ? (int64_t)tg_job_channel()->block->files.output : 0;
}

/* Several machines share their run folder, whose server may stop answering. There another thread appends, and
 * the job waits only so long. It then does without its ledger until that append has ended. */
enum { STALLED_AFTER_SECONDS = 2 };
static _Atomic int64_t stalled_pid;

typedef struct {
    tg_entry entry;
    char name[TG_PATH_MAX], path[TG_PATH_MAX];
    const char *folder;
    atomic_bool one_has_left; /* of its two threads */
} pending_entry;

static void leave_pending(pending_entry *pending) {
    if (!atomic_exchange(&pending->one_has_left, true))
        return;
    stalled_pid = 0;
    free(pending);
}

static void append_pending(void *context) {
    pending_entry *pending = context;
    tg_ledger_add(pending->folder, pending->entry, NULL);
    leave_pending(pending);
}

/* Returns false while the run folder is stalled. */
static bool append(const tg_files_board *board, tg_entry entry) {
    if (!tg_job_shares_run()) {
        tg_ledger_add(board->folder, entry, NULL);
        return true;
    }
    pending_entry *pending = stalled_pid == tg_process_id() ? NULL : malloc(sizeof *pending);
    if (!pending)
        return false;
    *pending = (pending_entry){.entry = entry, .folder = board->folder};
    pending->entry.name = TG_FORMAT(pending->name, "%s", entry.name ? entry.name : "") ? pending->name : NULL;
    pending->entry.path = TG_FORMAT(pending->path, "%s", entry.path ? entry.path : "") ? pending->path : NULL;
    bool answered = tg_parallel_within(STALLED_AFTER_SECONDS, append_pending, pending);
    if (!answered)
        stalled_pid = tg_process_id();
    leave_pending(pending);
    return answered;
}

bool tg_job_ledger_answers(void) {
    return !tg_job_shares_run() || append(tg_job_ledger_board(), (tg_entry){.kind = TG_ENTRY_BLANK});
}

void tg_job_ledger_add(tg_entry entry) {
    const tg_files_board *board = tg_job_ledger_board();
    if (!board)
        return;
    const tg_progress *progress = tg_job_progress();
    entry.attempt = tg_job_attempt();
    entry.rank = progress->rank > 0 ? progress->rank : 0;
    entry.pid = progress->process.pid;
    if (!(entry.flags & TG_FLAG_BACKGROUND))
        entry.step = progress->steps ? progress->step : tg_job_channel()->block->step;
    append(board, entry);
}

void tg_job_ledger_add_folder(const char *normal, bool is_training) {
    int64_t date = tg_job_background_date(normal);
    tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_FOLDER,
                                 .flags = (is_training ? TG_FLAG_TRAINING : 0) |
                                          (date == TG_NO_STEP ? 0 : TG_FLAG_BACKGROUND),
                                 .step = date,
                                 .name = tg_job_process_name(),
                                 .path = normal});
}

bool tg_job_ledger_normal(char *out, const char *path, bool follows) {
    const tg_files_board *board = tg_job_ledger_board();
    return board && !strstr(path, "__pycache__") &&
           (follows ? tg_path_resolve(out, path, NULL) : tg_save_normal_path(out, path, NULL)) &&
           !tg_ledger_ignores(out, board->working_folder, tg_job_run_folder());
}

const char *tg_job_ledger_shown(const char *path) {
    const char *here = tg_job_channel()->block->files.working_folder;
    return path + (tg_save_path_within(path, here) ? strlen(here) + 1 : 0);
}

/* A path that shares its place with another is only noted once more. A replacement says all that an append
 * would. */
bool tg_job_ledger_is_first_change(const char *path, bool replaces, int64_t date) {
    static _Atomic uint64_t noted[8192];
    uint64_t hash = tg_text_hash(TG_HASH_START, path, strlen(path));
    int64_t moment[] = {tg_job_ledger_board()->marks, date};
    uint64_t key = tg_text_hash(hash, moment, sizeof moment) << 1;
    _Atomic uint64_t *place = &noted[hash % TG_COUNT(noted)];
    uint64_t before = *place;
    if (before == (key | 1) || (before == key && !replaces))
        return false;
    *place = key | replaces;
    return true;
}

void tg_job_ledger_leave(const char *given) {
    char path[TG_PATH_MAX], key[TG_PATH_MAX + 1];
    if (tg_job_ledger_normal(path, given, false) && TG_FORMAT(key, "!%s", path) &&
        tg_job_ledger_is_first_change(key, true, TG_NO_STEP))
        tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_LEAVE, .path = path});
}
