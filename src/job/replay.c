/* A restarted process replays its top until it rejoins. This file knows whether it has, finds the mark that
 * it goes on from, and has its files rewound to that mark. */
#include <math.h>
#include <string.h>

#include "base/words.h"
#include "disk/content.h"
#include "job/identity.h"
#include "job/ledger.h"
#include "ledger/held.h"
#include "ledger/rewind.h"
#include "os/clock.h"
#include "store/save.h"

typedef struct {
    int64_t written_ns; /* by an earlier attempt; 0 if there is no such file */
    char path[TG_PATH_MAX];
} job_file;

static struct {
    tg_restart restart;
    bool is_loaded, is_usable;
    bool has_rejoined;
    const tg_entry *rejoined_at;
    _Atomic int64_t own_resume_ns;
    job_file oldest_used, newest_used; /* of those that this top has asked after */
    job_file newest_read;
    bool read_point;    /* it has read the checkpoint that we chose */
    bool rehearses;     /* it runs a finished stage again, only for its output */
    bool was_cut_short; /* so it has a rejoin of its own to come, whoever else has had theirs */
} self;

const tg_resume_point *tg_job_replay_point(void) {
    const tg_channel_block *block = tg_job_channel()->block;
    return block->resume.exists && !block->files.resume_spent ? &block->resume : NULL;
}

static uint64_t digest_name(void) {
    return tg_text_hash(TG_HASH_START, tg_job_process_name(), strlen(tg_job_process_name()));
}

/* A forked child has its parent's name, and rejoins for both. */
static bool has_another_rejoined_for_us(const tg_files_board *board) {
    for (int at = 0; self.was_cut_short && at < TG_FILES_TRAINERS && board->rejoined_names[at]; at++)
        if (board->rejoined_names[at] == digest_name())
            return true;
    return board->rejoined && !self.was_cut_short;
}

int tg_job_ledger_is_replaying(void) {
    const tg_files_board *board = tg_job_ledger_board();
    return board && board->is_restart && !self.has_rejoined &&
           !(tg_job_progress()->world_size < 2 && has_another_rejoined_for_us(board));
}

int64_t tg_job_ledger_own_resume_ns(void) {
    return self.own_resume_ns;
}

void tg_job_ledger_begin_child(void) {
    self.has_rejoined = tg_job_ledger_board() && tg_job_ledger_board()->rejoined;
}

bool tg_job_replay_begin(void) {
    const tg_restart *restart = tg_job_progress()->rank < 0 ? tg_job_ledger_restart() : NULL;
    self.was_cut_short = restart && tg_restart_was_cut_short(restart, tg_job_process_name());
    self.has_rejoined = has_another_rejoined_for_us(tg_job_ledger_board());
    return self.was_cut_short;
}

void tg_job_replay_rehearse(void) {
    self.rehearses = true;
}

static void complain(const tg_error *error) {
    tg_job_warn("could not put all of the job's files back as they were: %s", error->text);
}

const tg_restart *tg_job_replay_reload(void) {
    const tg_progress *progress = tg_job_progress();
    tg_error error;
    tg_restart loaded;
    bool ok = tg_restart_load(&loaded, tg_job_ledger_board()->folder, tg_job_attempt(),
                              progress->rank > 0 ? progress->rank : 0,
                              progress->rank <= 0 || progress->local_rank == 0, &error);
    if (!ok && error.text[0])
        complain(&error);
    if (self.is_loaded)
        tg_restart_free(&self.restart);
    self.restart = loaded;
    self.rejoined_at = NULL;
    self.is_loaded = true;
    self.is_usable = ok;
    return ok ? &self.restart : NULL;
}

const tg_restart *tg_job_ledger_restart(void) {
    const tg_files_board *board = tg_job_ledger_board();
    if (!board || !board->is_restart)
        return NULL;
    return !self.is_loaded ? tg_job_replay_reload() : self.is_usable ? &self.restart : NULL;
}

const tg_restart *tg_job_ledger_replayed(void) {
    return tg_job_ledger_is_replaying() ? tg_job_ledger_restart() : NULL;
}

static bool goes_back_alone(void) {
    return self.was_cut_short && tg_job_progress()->world_size < 2;
}

/* Lists the checkpoint, and the files that a script saved with it at the same step. */
static char **list_files_of(const tg_resume_point *point) {
    char **paths = NULL, normal[TG_PATH_MAX];
    tg_saves saves;
    if (tg_path_resolve(normal, point->checkpoint, NULL))
        tg_words_add(&paths, "%s", normal);
    if (point->label[0] || !tg_saves_load(&saves, tg_job_store(), NULL))
        return paths;
    for (const tg_save *save = saves.saves; save != saves.saves + saves.count; save++)
        for (size_t at = 0; save->attempt == point->attempt && save->step == point->step && at < save->count;
             at++)
            if (save->files[at].path[0] && tg_path_resolve(normal, save->files[at].path, NULL))
                tg_words_add(&paths, "%s", normal);
    tg_saves_free(&saves);
    return paths;
}

void tg_job_replay_rewind(const tg_restart *restart, const tg_resume_point *point, tg_rewind rewind) {
    tg_error error;
    char **resume_point = point ? list_files_of(point) : NULL;
    rewind.resume_point = resume_point;
    rewind.open = tg_job_ledger_open_paths();
    rewind.process = goes_back_alone() ? tg_job_process_name() : NULL;
    rewind.only_own = goes_back_alone() && tg_job_ledger_board()->rejoined;
    rewind.skipped_training = tg_job_ledger_board()->skipped;
    rewind.all_repeats |= rewind.skipped_training;
    tg_job_save_enter();
    if (!tg_restart_rewind(restart, &rewind, &error))
        complain(&error);
    tg_job_save_leave();
    tg_words_free(&resume_point);
}

/* Returns whether a process that rejoins in this way goes on with its own training, and does not begin it. */
static bool resumes(const tg_restart *restart, const tg_entry *mark, int flags) {
    if (!mark || flags & TG_FLAG_START || (flags & TG_FLAG_UNSURE && !self.newest_read.written_ns))
        return false;
    return mark->kind == TG_ENTRY_MARK || tg_restart_was_cut_short(restart, tg_job_process_name());
}

void tg_job_replay_end(const tg_restart *restart, const tg_entry *mark, int flags) {
    tg_files_board *board = tg_job_ledger_board();
    tg_job_piped_logs_note(resumes(restart, mark, flags));
    tg_job_ledger_add((tg_entry){
        .kind = TG_ENTRY_REJOIN, .flags = flags, .size = mark ? mark - restart->ledger.entries.items : -1});
    for (const tg_entry *entry = mark; entry && entry > restart->ledger.entries.items && !board->pinned_ns;
         entry--)
        if (entry->kind == TG_ENTRY_MARK && entry->flags & (TG_FLAG_START | TG_FLAG_FINAL))
            board->pinned_ns = entry->time_ns;
    self.rejoined_at = mark;
    self.has_rejoined = true;
    board->rejoined_names[board->rejoined_count++ % TG_FILES_TRAINERS] = digest_name();
    board->rejoined = true;
    board->marks++;
}

void tg_job_ledger_rewind(const char *label, int rejoins) {
    const tg_restart *restart = tg_job_ledger_is_replaying() ? tg_job_replay_reload() : NULL;
    const tg_resume_point *point = restart ? tg_job_replay_point() : NULL;
    bool is_point = point && strcmp(point->label, label) == 0;
    const tg_entry *mark = NULL;
    if (is_point)
        mark = tg_restart_find_labelled(restart, label, point->attempt, point->step,
                                        (int64_t)(point->time * 1e9));
    else if (restart)
        mark = tg_restart_find_labelled(restart, label, 0, 0, 0);
    if (restart) {
        mark = mark ? mark : restart->secured;
        tg_job_replay_rewind(restart, is_point ? point : NULL,
                             (tg_rewind){.mark = mark, .withdraws = is_point, .all_repeats = true});
        tg_job_ledger_board()->skipped |= !is_point;
    }
    if (rejoins && tg_job_ledger_is_replaying())
        tg_job_replay_end(restart, mark, 0);
    tg_job_ledger_forget_open_paths();
}

static void remember(job_file *file, const char *path, int64_t written_ns) {
    file->written_ns = written_ns;
    TG_FORMAT(file->path, "%s", path);
}

void tg_job_ledger_note_use(const char *normal, bool is_read) {
    const tg_restart *restart = tg_job_ledger_replayed();
    /* A script asks after its log to know whether to write a heading. */
    if (!restart || (!is_read && tg_held_is_log(tg_ledger_about(&restart->ledger, normal))))
        return;
    int64_t written = tg_restart_written_at(restart, normal);
    if (written && (!self.oldest_used.written_ns || written < self.oldest_used.written_ns))
        remember(&self.oldest_used, normal, written);
    if (written > self.newest_used.written_ns)
        remember(&self.newest_used, normal, written);
    if (is_read && written > self.newest_read.written_ns)
        remember(&self.newest_read, normal, written);
    self.read_point |= is_read && tg_save_path_within(normal, tg_job_resume_checkpoint());
}

/* A top that lists its folder only to empty it does not go on from what was there. */
static bool has_kept_what_it_used(const tg_restart *restart) {
    return tg_restart_written_at(restart, self.oldest_used.path) ||
           tg_restart_written_at(restart, self.newest_used.path);
}

typedef enum { LOSS_SAME, LOSS_OTHER, LOSS_UNKNOWN } first_loss;

static first_loss compare_loss(const tg_entry *start, double loss) {
    double first;
    memcpy(&first, &start->size, sizeof first);
    if (isnan(first) || isnan(loss))
        return LOSS_UNKNOWN;
    return fabs(loss - first) <= 1e-5 * fabs(first) ? LOSS_SAME : LOSS_OTHER;
}

/* A job that was handed no checkpoint may have found one of its own, in a format that we do not know. */
static const tg_entry *find_own_way(const tg_restart *restart, const tg_entry *start, double loss,
                                    int *flags) {
    bool is_fresh_call = tg_job_ledger_in_call();
    bool looks_fresh = start && (is_fresh_call || compare_loss(start, loss) == LOSS_SAME);
    if (self.newest_read.written_ns && !is_fresh_call) {
        const tg_entry *mark =
            tg_restart_find_after(restart, tg_job_process_name(), self.newest_read.written_ns);
        /* A note of the best score, say, does not tell where a database has brought the job to. */
        if (tg_content_is_text(self.newest_read.path) && tg_restart_has_unseen_state(restart, mark))
            mark = restart->secured;
        char detail[TG_PATH_MAX];
        TG_FORMAT(detail, "it read %s by itself", tg_job_ledger_shown(self.newest_read.path));
        tg_job_resumed(TG_RESUME_CONFIRMED, detail);
        if (mark != restart->secured)
            tg_job_set_step(mark->step);
        *flags = mark == restart->secured ? TG_FLAG_UNSURE : 0;
        return mark;
    }
    /* The next setting of a sweep can have the same first loss as the one that the script now skips. */
    if (looks_fresh && (is_fresh_call || (!has_kept_what_it_used(restart) &&
                                          tg_restart_made_the_same_folders(restart, start)))) {
        *flags = TG_FLAG_START;
        return start;
    }
    *flags = start ? TG_FLAG_UNSURE : 0;
    return restart->secured;
}

void tg_job_replay_rejoin_unaided(double loss, bool script_has_ended) {
    /* The resume point is of one process, and those that train beside it find their own. */
    bool is_beside = goes_back_alone() && tg_job_ledger_board()->rejoined && !self.read_point;
    const tg_resume_point *point = is_beside ? NULL : tg_job_replay_point();
    /* An engine's call is yet to come, or this process is not the one that failed. */
    if (self.rehearses || (point && point->label[0] && !tg_job_progress()->steps))
        return;
    const tg_restart *restart = tg_job_replay_reload();
    const tg_entry *mark = NULL,
                   *start = restart ? tg_restart_find_start(restart, tg_job_process_name()) : NULL;
    int flags = 0;
    if (script_has_ended && !start && (!restart || tg_ledger_last(&restart->ledger, TG_ENTRY_MARK)))
        return;
    if (restart &&
        (script_has_ended || (point && point->label[0]) || (is_beside && tg_job_ledger_board()->skipped))) {
        mark = restart->secured;
        flags = TG_FLAG_UNSURE;
    } else if (restart && point) {
        /* It may have read an older checkpoint than the one that we chose. */
        int64_t saved_ns = (int64_t)(point->time * 1e9);
        mark = tg_restart_find_after(
            restart, tg_job_process_name(),
            self.read_point || !self.newest_read.written_ns ? saved_ns : self.newest_read.written_ns);
    } else if (restart) {
        mark = find_own_way(restart, start, loss, &flags);
    }
    if (restart)
        tg_job_replay_rewind(restart, point,
                             (tg_rewind){.mark = mark,
                                         .start = start,
                                         .withdraws = !script_has_ended,
                                         .only_logs = script_has_ended,
                                         .all_repeats = (flags & TG_FLAG_START) != 0});
    if (restart && !script_has_ended && !flags && start) {
        self.own_resume_ns = (int64_t)(tg_clock_wall() * 1e9);
        tg_restart_note_seams(restart);
    }
    if (start && !script_has_ended && flags & TG_FLAG_UNSURE && compare_loss(start, loss) != LOSS_OTHER)
        tg_restart_note_unsure_seams(restart, start);
    if (!script_has_ended)
        tg_job_replay_end(restart, mark, flags);
}

/* Makes a mark, unless the process is still replaying. Before its first, the shell's repeats are taken
 * out. */
static void mark_training(const char *label, int flags, int64_t fingerprint) {
    if (!tg_job_ledger_board() || tg_job_ledger_is_replaying())
        return;
    if (!tg_job_ledger_has_marks() && tg_job_ledger_restart())
        tg_restart_drop_repeats(&self.restart);
    tg_job_ledger_add_mark(label, flags, fingerprint);
}

void tg_job_ledger_train(double loss) {
    int64_t bits;
    memcpy(&bits, &loss, sizeof bits);
    if (tg_job_ledger_end_top() && tg_job_ledger_is_replaying())
        tg_job_replay_rejoin_unaided(loss, false);
    if (!tg_job_ledger_has_marks() || tg_job_ledger_marks_saves())
        mark_training("", 0, bits);
    tg_job_ledger_forget_open_paths();
}

void tg_job_ledger_mark(const char *label, int is_final) {
    if (tg_job_ledger_is_replaying())
        tg_job_replay_rejoin_unaided(NAN, false);
    mark_training(label, is_final ? TG_FLAG_FINAL : 0, 0);
    tg_job_ledger_forget_open_paths();
}

bool tg_job_ledger_may_skip(const tg_entry *entry) {
    const tg_resume_point *point = tg_job_replay_point();
    /* An engine skips the training for the script, unless the script has looked at its results first. */
    if (self.rehearses ||
        (point && point->label[0] && (!self.newest_used.written_ns || tg_job_ledger_board()->skipped)) ||
        self.has_rejoined)
        return false;
    if (self.newest_used.written_ns && tg_restart_made_a_series(&self.restart, tg_job_process_name()))
        return true;
    while (++entry < self.restart.secured)
        if ((entry->kind == TG_ENTRY_FINISHED ||
             (entry->kind == TG_ENTRY_MARK && entry->flags & TG_FLAG_FINAL)) &&
            strcmp(entry->name, tg_job_process_name()) == 0)
            return true;
    return false;
}

bool tg_job_ledger_removes_again(const char *normal) {
    const tg_entry *mark = self.rejoined_at;
    /* On its way to the resume point, a script repeats the last steps of its earlier trainings. */
    const tg_entry *from = !mark && tg_job_ledger_replayed() ? self.restart.ledger.entries.items : mark;
    for (const tg_entry *entry = from; from && entry < self.restart.secured; entry++)
        if (entry->flags & TG_FLAG_REMOVES && !entry->is_void && tg_save_path_within(entry->path, normal))
            return mark ? !tg_ledger_state_at(tg_ledger_about(&self.restart.ledger, entry->path), mark).absent
                        : (entry->flags & TG_FLAG_TRAINING) != 0;
    return false;
}
