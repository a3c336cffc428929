#include "ledger/rewind.h"

#include <string.h>

#include "base/words.h"
#include "disk/content.h"
#include "ledger/held.h"
#include "ledger/lines.h"
#include "store/generation_name.h"
#include "store/save.h"
#include "store/versions.h"

/* A line with this many digits has a time or a measurement in it. */
enum { DIGITS_OF_A_TIME = 6 };
/* A note that a job leaves for its own restart comes in its last steps. */
enum { LAST_STEPS = 2 };

/* A file is one path with all that is known of it. */
typedef struct {
    const tg_restart *restart;
    const tg_rewind *rewind;
    const char *path;
    tg_path_entries about;
    const tg_entry *held; /* NULL if the failure left nothing there */
    tg_file_state then;
    bool exists, is_open, is_touched; /* now; by this process; by this attempt */
    tg_file_info info;
    char source[TG_PATH_MAX]; /* has the content of then; empty if nothing does */
    tg_error *error;
} file;

static void note_lost(const file *self) {
    tg_entry lost = {.kind = TG_ENTRY_LOST, .attempt = self->restart->secured->attempt, .path = self->path};
    tg_ledger_add(self->restart->files, lost, NULL);
}

static bool shares_inode(const file *self, const tg_file_info *other) {
    return self->exists && other->inode == self->info.inode && other->device == self->info.device;
}

/* Finds where the part of a log starts that this attempt has added. */
static uint64_t find_added(const file *self, uint64_t length) {
    uint64_t held = self->held ? (uint64_t)self->held->size : 0;
    tg_file_info link;
    bool is_link = self->held && tg_file_describe(self->held->name, &link, NULL) && shares_inode(self, &link);
    uint64_t common = is_link      ? self->info.size
                      : self->held ? tg_content_common_length(self->held->name, self->path)
                                   : 0;
    if (common >= held && self->held)
        return held;
    /* An earlier rewind of this attempt has cut it, or the top has started it afresh. */
    return length && (is_link || tg_content_common_length(self->source, self->path) >= length) ? length : 0;
}

static tg_likeness find_likeness(const file *self) {
    const tg_rewind *rewind = self->rewind;
    if (rewind->only_logs && !rewind->start)
        return (tg_likeness){.only_leading = true};
    if (rewind->all_repeats)
        return (tg_likeness){UINT64_MAX, rewind->skipped_training ? 0 : DIGITS_OF_A_TIME, false};
    tg_file_state first = rewind->start ? tg_ledger_state_at(self->about, rewind->start) : (tg_file_state){0};
    return (tg_likeness){first.length > 0 ? (uint64_t)first.length : 0, DIGITS_OF_A_TIME, false};
}

/* Gives a log its first `length` bytes back, and keeps the lines that are news. */
static bool rewrite_log(const file *self, uint64_t length) {
    uint64_t added = self->exists ? find_added(self, length) : 0, intact = added < length ? added : length;
    size_t size = 0;
    char *news = NULL;
    if (self->exists && added < self->info.size && tg_content_is_text(self->path)) {
        tg_piece log = {self->source, 0, length};
        news = tg_lines_new((tg_piece){self->path, added, self->info.size}, log, find_likeness(self), &size);
    }
    if (!news && added < self->info.size &&
        self->rewind->only_logs) /* it is no top's, and too much to sift */
        return true;
    if (self->then.replacement && self->exists) /* what the file starts with now is of a later version */
        intact = 0;
    bool is_right =
        self->exists && intact == length && self->info.size == length + size && (!size || added == length);
    bool ok =
        is_right || tg_content_rewrite(self->path, intact, self->source, length, news, size, self->error);
    free(news);
    return ok;
}

static bool rewind_log(const file *self) {
    const tg_rewind *rewind = self->rewind;
    tg_file_info source;
    if (!tg_file_describe(self->source, &source, NULL))
        return true;
    bool has_length = self->then.length >= 0 && (self->is_open || !self->then.needs_open);
    uint64_t length =
        has_length && (uint64_t)self->then.length < source.size ? (uint64_t)self->then.length : source.size;
    if (self->held && !self->then.replacement && length > (uint64_t)self->held->size)
        length = (uint64_t)self->held->size;
    /* Cutting a log that is held by a link cuts what is held, so that needs a copy first. */
    if (shares_inode(self, &source) &&
        (!rewind->withdraws ||
         (length < source.size && !tg_content_place(self->source, self->source, false, NULL))))
        return true;
    if (self->is_open && tg_content_is_packed(self->source)) {
        if (self->exists && tg_content_common_length(self->source, self->path) < length)
            note_lost(self);
        return true;
    }
    /* With no sign of where the job went on from, a log that it has started afresh may be whole. */
    bool is_blind = rewind->only_logs && !rewind->start;
    return (is_blind && !(self->exists && self->is_touched && tg_content_is_text(self->path) &&
                          find_added(self, length) == length)) ||
           rewrite_log(self, length);
}

static bool was_changed_after_its_top(const file *self) {
    if (self->held && self->held->flags & TG_FLAG_BACKUP)
        return true;
    for (size_t at = 0; at < self->about.count; at++)
        if (!self->about.entries[at]->is_void && self->about.entries[at]->flags & TG_FLAG_TRAINING)
            return true;
    return self->held && tg_ledger_was_training(&self->restart->ledger, self->held->time_ns);
}

static bool rewind_whole(const file *self) {
    tg_file_info source;
    if (self->rewind->only_logs || !tg_file_describe(self->source, &source, NULL))
        return true;
    bool is_held = self->held && strcmp(self->source, self->held->name) == 0;
    if (self->exists && ((is_held && tg_held_is_unchanged(self->held)) || !was_changed_after_its_top(self) ||
                         shares_inode(self, &source)))
        return true;
    if (self->exists && source.size == self->info.size && source.size <= TG_SMALL_FILE &&
        tg_content_common_length(self->source, self->path) == source.size)
        return true;
    /* A file that the top has mapped or left open must keep its inode. */
    tg_writers writers = self->exists && self->is_touched ? tg_file_writers(self->path) : TG_WRITERS_NONE;
    if (writers == TG_WRITERS_NONE && !self->is_open)
        return tg_content_place(self->source, self->path, !self->rewind->skips_stage, self->error);
    if (tg_content_is_packed(self->source) && (self->is_open || writers == TG_WRITERS_SOME)) {
        note_lost(self);
        return true;
    }
    return tg_content_rewrite(self->path, 0, self->source, source.size, NULL, 0, self->error);
}

/* A script may leave a note for its restart just before it dies: "this batch failed", "crashed once". */
static bool is_a_last_note(const file *self) {
    const tg_entry *made = self->then.change, *head = self->restart->held.entries.items;
    if (self->held->size > (tg_held_is_log(self->about) ? 0 : TG_LARGEST_FLAG) ||
        (self->held->size &&
         (made->step + LAST_STEPS < head->step || tg_text_ends_with(self->path, ".json"))))
        return false;
    /* With a checkpoint of the same step, it is that checkpoint's score or name. */
    for (const tg_entry *other = self->rewind->mark; self->held->size && other < self->restart->secured;
         other++) {
        const tg_entry *held = other->kind == TG_ENTRY_REPLACE && other->step == made->step && !other->is_void
                                   ? tg_ledger_find(&self->restart->held, TG_ENTRY_HELD, other->path)
                                   : NULL;
        if (held && held->size > TG_LARGEST_FLAG)
            return false;
    }
    return true;
}

/* A file that the job only moved here, out of an inbox say, goes back there. */
static bool move_back(const file *self) {
    const tg_entry *made = self->then.change, *moved = made - 1;
    const char *name = tg_path_name(moved->path);
    return moved->flags & TG_FLAG_REMOVES && moved->pid == made->pid && moved->size == self->held->size &&
           tg_ledger_about(&self->restart->ledger, moved->path).entries[0] == moved && !strstr(name, "tmp") &&
           !strstr(name, "temp") && !tg_file_exists(moved->path) &&
           tg_file_rename(self->path, moved->path, NULL);
}

/* A job that seems to start over may only be trying a batch, before it looks for its checkpoint. */
static bool may_yet_be_read(const file *self) {
    tg_name name = tg_name_read(self->path);
    return self->rewind->mark == self->rewind->start && !tg_content_is_a_report(self->path) &&
           !name.numbered && !name.in_folder && !tg_held_is_log(self->about) &&
           !tg_content_is_text(self->path);
}

static bool withdraw(const file *self) {
    if (!self->rewind->withdraws || !self->held)
        return true;
    if (is_a_last_note(self))
        return self->exists || tg_held_put_back(&self->restart->ledger, self->held, self->error);
    if (self->exists && self->is_touched && tg_held_is_log(self->about))
        return rewrite_log(self, 0);
    bool is_as_held =
        self->exists && (tg_held_is_unchanged(self->held) ||
                         (!self->is_touched && (int64_t)self->info.size == self->held->size &&
                          tg_content_common_length(self->held->name, self->path) == self->info.size));
    return !is_as_held || self->is_open || may_yet_be_read(self) || move_back(self) ||
           tg_file_remove(self->path, self->error);
}

static bool rewind_symlink(const file *self) {
    const tg_entry *before = self->then.replacement;
    if (self->rewind->withdraws && self->then.absent)
        return tg_file_remove(self->path, self->error);
    if (self->rewind->withdraws && before && before->flags & TG_FLAG_SYMLINK)
        return tg_held_put_back(&self->restart->ledger, before, self->error);
    return self->exists || self->rewind->only_logs ||
           tg_held_put_back(&self->restart->ledger, self->held, self->error);
}

/* A stray is not ours to cut or replace, since a tracker keeps it or another program may write it. */
static bool rewind_stray(const file *self, bool is_missed) {
    if (!self->held || self->rewind->only_logs)
        return true;
    if (is_missed)
        return tg_held_put_back(&self->restart->ledger, self->held, self->error);
    if (self->exists && self->info.kind == TG_FILE_REGULAR && !self->info.is_link &&
        !(self->held->flags & TG_FLAG_FOREIGN) && !tg_held_is_unchanged(self->held) &&
        tg_ledger_was_training(&self->restart->ledger, self->held->time_ns) &&
        !(self->rewind->mark->flags & TG_FLAG_START) &&
        !tg_ledger_covers(&self->restart->ledger, TG_ENTRY_LEAVE, self->path) &&
        tg_content_common_length(self->held->name, self->path) < (uint64_t)self->held->size)
        note_lost(self);
    return true;
}

/* Returns the last change before the failure, or NULL if none is known. */
static const tg_entry *find_last_write(const file *self) {
    for (size_t at = self->about.count; at-- > 0;) {
        const tg_entry *entry = self->about.entries[at];
        if (entry < self->restart->secured &&
            (entry->kind == TG_ENTRY_APPEND || entry->kind == TG_ENTRY_REPLACE ||
             entry->kind == TG_ENTRY_SIZE))
            return entry;
    }
    return NULL;
}

/* Each rank, and each of several trainings that ran side by side, goes back to a mark of its own. */
static bool is_ours_to_rewind(const file *self, const tg_entry *write) {
    if (!write || write->rank != self->restart->rank)
        return !write && self->restart->takes_strays && !self->rewind->only_own;
    const tg_entry *writer = NULL;
    bool ran_too = false;
    for (size_t at = 0; self->rewind->process && at < self->restart->cut_short.count; at++) {
        const tg_entry *start = self->restart->cut_short.items[at];
        writer = start->attempt == write->attempt && start->pid == write->pid ? start : writer;
        ran_too |= start->attempt == write->attempt && strcmp(start->name, self->rewind->process) == 0;
    }
    return writer && ran_too ? strcmp(writer->name, self->rewind->process) == 0 : !self->rewind->only_own;
}

static bool is_changed_by_another(const file *self) {
    if (!self->held || self->held->flags & TG_FLAG_FOREIGN)
        return self->held != NULL;
    if (!self->exists || self->is_touched || self->restart->secured->flags & TG_FLAG_SHELL)
        return false;
    return self->rewind->all_repeats ? (int64_t)self->info.size > self->held->size
                                     : !tg_held_is_unchanged(self->held);
}

/* The store has put the resume point's files right, whenever they were written. A log that only lies in its
 * folder is no part of it. */
static bool is_of_resume_point(const file *self) {
    for (char *const *path = self->rewind->resume_point; self->held && path && *path; path++)
        if (strcmp(self->path, *path) == 0 ||
            (tg_save_path_within(self->path, *path) && !tg_held_is_log(self->about)))
            return true;
    return false;
}

/* Native code writes unseen, so the first that we hear of a later stage's file may be its removal. */
static bool is_of_a_later_stage(const file *self) {
    const tg_entry *removal = self->then.replacement;
    tg_file_info version;
    for (size_t at = 0; at < self->about.count && self->about.entries[at] != removal; at++)
        if (!self->about.entries[at]->is_void)
            return false;
    return self->rewind->skips_stage && !self->exists && removal && removal->flags & TG_FLAG_REMOVES &&
           tg_file_describe(self->source, &version, NULL) &&
           version.modified_ns > self->rewind->mark->time_ns;
}

static bool rewind_file(file *self, bool is_missed) {
    const tg_restart *restart = self->restart;
    const tg_entry *write = find_last_write(self);
    if (!is_ours_to_rewind(self, write))
        return true;
    self->exists = tg_file_describe(self->path, &self->info, NULL);
    self->is_open = tg_words_has(self->rewind->open, self->path);
    self->is_touched =
        self->is_open || (self->about.count && self->about.entries[self->about.count - 1] > restart->secured);
    bool is_plain = (!self->exists || (self->info.kind == TG_FILE_REGULAR && !self->info.is_link)) &&
                    !(self->held && self->held->flags & (TG_FLAG_FOLDER | TG_FLAG_SYMLINK));
    if (!write || is_changed_by_another(self) ||
        tg_ledger_covers(&restart->ledger, TG_ENTRY_LEAVE, self->path))
        return rewind_stray(self, is_missed);
    self->then =
        tg_ledger_state_at(self->about, is_of_resume_point(self) ? restart->secured : self->rewind->mark);
    if (self->held && self->held->flags & TG_FLAG_SYMLINK && (!self->exists || self->info.is_link))
        return rewind_symlink(self);
    if (!is_plain)
        return rewind_stray(self, is_missed);
    if (self->then.absent)
        return withdraw(self);
    /* A small file that the job only ever removed was a flag for it, such as an order to save. */
    const tg_entry *first = self->about.entries[0];
    if ((first->flags & TG_FLAG_REMOVES && first->size <= TG_LARGEST_FLAG &&
         first == self->then.replacement) ||
        tg_held_is_a_taken_flag(&restart->ledger, self->path))
        return true;
    if (!self->then.replacement || !tg_version_find(self->source, restart->files, self->then.replacement)) {
        TG_FORMAT(self->source, "%s", self->held ? self->held->name : "");
        self->then.length = self->then.replacement ? -1 : self->then.length;
        self->then.replacement = NULL;
    }
    if (is_of_a_later_stage(self))
        return true;
    return tg_held_is_log(self->about) ? rewind_log(self) : rewind_whole(self);
}

/* The newest folders go first, so that each is empty by the time that it is reached. */
static void withdraw_folders(const tg_restart *restart, const tg_entry *mark) {
    for (const tg_entry *entry = restart->secured; --entry > mark;) {
        if (entry->kind != TG_ENTRY_FOLDER || entry->is_void)
            continue;
        tg_path_entries about = tg_ledger_about(&restart->ledger, entry->path);
        bool is_older = false;
        for (size_t at = 0; at < about.count; at++)
            is_older |= tg_entry_precedes(about.entries[at], mark) || about.entries[at] > restart->secured;
        if (!is_older && !tg_ledger_covers(&restart->ledger, TG_ENTRY_LEAVE, entry->path))
            tg_folder_remove_empty(entry->path);
    }
}

bool tg_restart_rewind(const tg_restart *restart, const tg_rewind *rewind, tg_error *error) {
    const tg_ledger *held = &restart->held;
    bool *missed = calloc(held->entries.count + 1, sizeof *missed), ok = missed != NULL;
    if (!ok)
        return tg_fail_no_memory(error);
    /* All are found first, since one that is back would hide that its series had gone. */
    for (size_t at = 0; at < held->entries.count; at++)
        missed[at] = held->entries.items[at].kind == TG_ENTRY_HELD &&
                     tg_held_is_missed(&restart->ledger, &held->entries.items[at]);
    for (size_t at = 0; at < held->entries.count; at++) {
        const tg_entry *entry = &held->entries.items[at];
        file self = {restart,     rewind,
                     entry->path, tg_ledger_about(&restart->ledger, entry->path),
                     entry,       .error = ok ? error : NULL};
        ok = (entry->kind != TG_ENTRY_HELD || rewind_file(&self, missed[at])) && ok;
    }
    /* The rest had gone by the time of the failure, but may have been there at the mark. */
    tg_path_entries about;
    for (size_t at = 0; tg_ledger_next_path(&restart->ledger, &at, &about);) {
        file self = {restart, rewind, about.entries[0]->path, about, .error = ok ? error : NULL};
        ok = (tg_ledger_about(held, self.path).count || about.entries[about.count - 1] < rewind->mark ||
              rewind_file(&self, false)) &&
             ok;
    }
    if (rewind->withdraws && !rewind->only_own)
        withdraw_folders(restart, rewind->mark);
    free(missed);
    return ok;
}
