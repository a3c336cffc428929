/* A stage is a process that is no rank or worker, such as each Python that a shell script starts. A restart
 * skips the stages that had finished, and leaves their files as they left them. */
#include <math.h>
#include <string.h>

#include "job/identity.h"
#include "job/ledger.h"
#include "job/python.h"
#include "os/clock.h"
#include "store/versions.h"

enum { NEWEST_RESULTS = 16 };

static struct {
    int64_t stage_pid, digest, first_step;
    bool rehearses, was_cut_short;
    char results[NEWEST_RESULTS][TG_PATH_MAX];
    atomic_uint result_count;
} self;

void tg_job_stage_note_result(const char *normal) {
    if (!tg_job_ledger_board()->has_shell)
        return;
    for (int at = 0; at < NEWEST_RESULTS; at++)
        if (strcmp(self.results[at], normal) == 0)
            return;
    tg_text_format(self.results[self.result_count++ % NEWEST_RESULTS], TG_PATH_MAX, "%s", normal);
}

/* Keeps a version of each result, for a shell that will move it again once the stage is skipped. */
static void keep_results(void) {
    const tg_files_board *board = tg_job_ledger_board();
    char version[TG_VERSION_NAME];
    tg_file_info info;
    for (int at = 0; at < NEWEST_RESULTS && self.results[at][0]; at++) {
        if (!tg_file_describe(self.results[at], &info, NULL) || info.kind != TG_FILE_REGULAR || info.is_link)
            continue;
        tg_version_keep(version, board->own_folder, self.results[at], &info, true, true);
        tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_REPLACE,
                                     .flags = TG_FLAG_TRAINING,
                                     .size = (int64_t)info.size,
                                     .name = version,
                                     .path = self.results[at]});
    }
}

/* Finds the newest entry that says that this process finished, if the script around it then went on. We
 * cannot see an exit code that is given by `raise SystemExit`. */
static const tg_entry *find_finished(const tg_restart *restart) {
    const tg_entry *later = NULL;
    for (const tg_entry *entry = restart->secured; entry-- > restart->ledger.entries.items;) {
        if (entry->kind != TG_ENTRY_FINISHED || entry->is_void || entry->size < 0)
            continue;
        if (strcmp(entry->name, tg_job_process_name()) == 0)
            return entry->size == self.digest && later && later->attempt == entry->attempt ? entry : NULL;
        later = entry;
    }
    return NULL;
}

/* Leaves the files as this process left them. If nothing trained after it, the replay ends here. */
static void pass_finished_stage(void) {
    const tg_restart *restart = tg_job_replay_reload();
    const tg_entry *finished = restart ? find_finished(restart) : NULL, *mark = finished;
    const tg_resume_point *point = tg_job_replay_point();
    if (!finished)
        return;
    while (mark > restart->ledger.entries.items &&
           !(mark->kind == TG_ENTRY_MARK && mark->pid == finished->pid))
        mark--;
    bool is_last = true, is_last_finished = true;
    for (const tg_entry *entry = finished + 1; entry < restart->secured; entry++) {
        is_last &= entry->is_void || entry->kind != TG_ENTRY_MARK;
        is_last_finished &=
            entry->is_void || entry->kind != TG_ENTRY_FINISHED || !entry->name[0] || entry->size < 0;
    }
    tg_job_ledger_board()->skipped = true;
    tg_job_replay_rewind(restart, NULL, (tg_rewind){.mark = mark, .withdraws = is_last, .skips_stage = true});
    tg_job_set_step(finished->step);
    if (is_last_finished && point && point->time * 1e9 <= (double)finished->time_ns) {
        tg_job_ledger_board()->resume_spent = true;
        tg_job_resumed(TG_RESUME_CONFIRMED, "the script went on to its next stage");
    }
    if (is_last) /* past the entry that says that the script went on, which a later restart needs too */
        tg_job_replay_end(restart, finished[1].kind == TG_ENTRY_FINISHED ? finished + 1 : finished, 0);
}

int tg_job_ledger_begin_stage(int64_t digest, int output_is_needed) {
    tg_files_board *board = tg_job_ledger_board();
    if (!board)
        return TG_STAGE_RUN;
    self.was_cut_short = tg_job_replay_begin();
    if (tg_job_progress()->rank >= 0)
        return TG_STAGE_RUN;
    self.stage_pid = tg_process_id();
    self.digest = digest;
    self.first_step = tg_job_get_step();
    if (atomic_exchange(&board->stage_ended, false))
        tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_FINISHED});
    const tg_restart *restart = tg_job_ledger_replayed();
    if (!restart || !find_finished(restart))
        return TG_STAGE_RUN;
    self.rehearses = output_is_needed;
    if (self.rehearses)
        tg_job_replay_rehearse();
    else
        pass_finished_stage();
    return self.rehearses ? TG_STAGE_REHEARSE : TG_STAGE_SKIP;
}

static void finish_stage(void) {
    tg_files_board *board = tg_job_ledger_board();
    if (!board || board->cut_short || self.stage_pid != tg_process_id())
        return;
    if (self.rehearses && tg_job_ledger_is_replaying()) {
        pass_finished_stage();
    } else if (!tg_job_ledger_is_replaying() &&
               (tg_job_channel()->block->step > self.first_step || tg_job_ledger_has_marks())) {
        tg_job_ledger_add_mark("", TG_FLAG_FINAL, 0);
        keep_results();
        tg_job_ledger_add(
            (tg_entry){.kind = TG_ENTRY_FINISHED, .size = self.digest, .name = tg_job_process_name()});
        board->stage_ended = true;
    }
}

/* A script may take the files of an unfinished training for a sign that it need not be done. */
static bool has_left_out_its_call(void) {
    const tg_resume_point *point = tg_job_replay_point();
    const tg_restart *restart =
        point && point->label[0] && self.was_cut_short ? tg_job_ledger_restart() : NULL;
    const tg_entry *mark = restart ? tg_restart_find_labelled(restart, point->label, 0, 0, 0) : NULL;
    return mark && !(mark->flags & TG_FLAG_FINAL) && strcmp(mark->name, tg_job_process_name()) == 0;
}

void tg_job_ledger_end_stage(void) {
    static atomic_flag done = ATOMIC_FLAG_INIT;
    if (!tg_job_ledger_board() || atomic_flag_test_and_set(&done))
        return;
    if (tg_job_ledger_is_replaying() && !tg_job_ledger_board()->has_word && has_left_out_its_call())
        tg_job_resumed(TG_RESUME_FAILED, "the script ended without coming to its unfinished training");
    else if (tg_job_ledger_is_replaying())
        tg_job_replay_rejoin_unaided(NAN, true);
    tg_python.at_exit(finish_stage);
}

void tg_job_move_on(void) {
    if (!tg_job_ledger_in_call() && !tg_job_ledger_is_replaying() && tg_job_ledger_has_marks() &&
        tg_job_progress()->steps > 1)
        tg_job_ledger_add((tg_entry){.kind = TG_ENTRY_FINISHED, .size = -1, .name = tg_job_process_name()});
    if (tg_job_channel())
        tg_job_channel()->block->moved_on_ns = (int64_t)(tg_clock_wall() * 1e9);
}
