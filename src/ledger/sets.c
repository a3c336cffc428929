/* A set of held files stays until the job has got further than the failure that left it.
 * Every task can be cut off at any moment, and done again. */
#include <string.h>

#include "base/text.h"
#include "disk/content.h"
#include "disk/durable.h"
#include "ledger/held.h"
#include "ledger/piped_logs.h"
#include "ledger/rewind.h"
#include "os/clock.h"
#include "store/versions.h"

#define SET "held-"

typedef struct {
    const tg_held_request *request;
    tg_held_answer *answer;
    tg_text notices;
    char files[TG_PATH_MAX];
    tg_ledger ledger;
    const tg_entry *secured; /* the newest, or NULL */
    const tg_entry *rejoin;  /* the newest, or NULL */
    TG_ARRAY(int) numbers;   /* of the sets on the disk, oldest first */
} work;

typedef struct {
    char folder[TG_PATH_MAX];
    tg_ledger list;
    const tg_entry *head; /* NULL if the set was never complete */
    bool has_rejoined;    /* some attempt has since it was made */
} set;

static int by_number(const void *one, const void *other) {
    return *(const int *)one - *(const int *)other;
}

static bool name_set(char *out, const work *self, int number) {
    char name[32];
    TG_FORMAT(name, SET "%d", number);
    return tg_path_join(out, self->files, name, &self->answer->error);
}

static bool open_set(set *held, const work *self, int number) {
    *held = (set){.has_rejoined = self->rejoin && self->rejoin->attempt >= number};
    bool ok = name_set(held->folder, self, number) &&
              tg_ledger_load(&held->list, held->folder, TG_HELD_LIST, &self->answer->error);
    held->head = tg_ledger_last(&held->list, TG_ENTRY_BEGIN);
    return ok;
}

static bool is_file(const tg_entry *held) {
    return held->kind == TG_ENTRY_HELD && !(held->flags & (TG_FLAG_FOLDER | TG_FLAG_SYMLINK));
}

/* Keeps the rows of a log that the job has not written again, such as a traceback. */
static void keep_unrepeated(const work *self, const set *held, const tg_entry *entry) {
    char kept[TG_PATH_MAX];
    tg_file file = TG_NO_FILE;
    uint64_t common = tg_content_common_length(entry->name, entry->path);
    if (common < (uint64_t)entry->size &&
        tg_held_name_kept(kept, self->request->own_folder, held->head->attempt, tg_path_name(entry->name)) &&
        tg_file_open(&file, kept, TG_OPEN_CREATE, NULL))
        tg_content_copy_range(entry->name, common, (uint64_t)entry->size - common, file, 0, NULL);
    tg_file_close(&file);
}

/* Returns whether the set has the only copy of something that the job has neither got back nor made again. */
static bool is_lost(const work *self, const set *held, const tg_entry *entry, bool is_behind) {
    const tg_entry *lost = tg_ledger_find(&self->ledger, TG_ENTRY_LOST, entry->path);
    if (tg_held_is_unchanged(entry) || entry->flags & TG_FLAG_FOREIGN)
        return false;
    if (!tg_file_exists(entry->path)) {
        /* A resume withdraws files that we saw written, and only the job's own removal says that they may
         * go. */
        const tg_entry *last = tg_ledger_find(&self->ledger, TG_ENTRY_REPLACE, entry->path);
        bool is_withdrawn = held->has_rejoined && last && last->attempt <= held->head->attempt;
        return entry->size && (is_withdrawn || !tg_held_has_sibling(entry->path));
    }
    bool is_suspect = (lost && lost->attempt > held->head->attempt) || is_behind ||
                      (!held->has_rejoined && tg_content_is_text(entry->name));
    return is_suspect && tg_content_common_length(entry->name, entry->path) < (uint64_t)entry->size;
}

static void release(work *self, set *held, bool is_behind) {
    char kept[TG_PATH_MAX], folder[TG_PATH_MAX] = "", list[TG_PATH_MAX];
    const tg_entry *first_lost = NULL;
    int lost = 0;
    for (size_t at = 0; held->head && at < held->list.entries.count; at++) {
        const tg_entry *entry = &held->list.entries.items[at];
        if (!is_file(entry))
            continue;
        if (is_lost(self, held, entry, is_behind) &&
            tg_held_name_kept(kept, self->request->own_folder, held->head->attempt,
                              tg_path_name(entry->name)) &&
            (tg_file_link(entry->name, kept, NULL) || tg_content_place(entry->name, kept, true, NULL))) {
            /* A job that has rejoined may rightly not make a file again: a best.pt, or half a temporary. */
            bool is_news = !held->has_rejoined || tg_file_exists(entry->path);
            first_lost = is_news && !lost++ ? entry : first_lost;
            tg_path_parent(folder, kept);
        } else if (!tg_held_is_unchanged(entry) &&
                   tg_held_is_log(tg_ledger_about(&self->ledger, entry->path)) &&
                   tg_content_is_text(entry->name)) {
            keep_unrepeated(self, held, entry);
        }
    }
    if (first_lost)
        tg_text_add(&self->notices, "what %s%s had before the restart is kept in %s\n", first_lost->path,
                    lost > 1 ? " and other files" : "", folder);
    /* Without its list, the rest is rubbish that any later task removes. */
    if (tg_path_join(list, held->folder, TG_HELD_LIST, NULL))
        tg_file_remove(list, NULL);
    for (size_t at = 0; at < held->list.entries.count; at++) {
        tg_path_parent(folder, held->list.entries.items[at].name);
        if (is_file(&held->list.entries.items[at]) &&
            tg_text_starts_with(tg_path_name(folder), ".trainguard-held-"))
            tg_file_remove(folder, NULL);
    }
    tg_file_remove(held->folder, NULL);
}

/* Returns whether the job is known to have changed the file since it was held, and not only added to it. */
static bool is_overwritten(const work *self, const tg_entry *entry) {
    tg_path_entries about = tg_ledger_about(&self->ledger, entry->path);
    char folder[TG_PATH_MAX];
    tg_file_info info;
    tg_path_parent(folder, entry->path);
    if (!is_file(entry) || entry->flags & TG_FLAG_FOREIGN || tg_held_is_unchanged(entry) ||
        tg_ledger_covers(&self->ledger, TG_ENTRY_LEAVE, entry->path) ||
        !tg_file_describe(entry->path, &info, NULL))
        return false;
    bool is_jobs =
        !(entry->flags & TG_FLAG_UNSEEN) || about.count ||
        (tg_ledger_covers(&self->ledger, TG_ENTRY_FOLDER, folder) && !tg_content_is_text(entry->path)) ||
        (!info.size && tg_file_writers(entry->path) != TG_WRITERS_SOME);
    return is_jobs && tg_content_common_length(entry->name, entry->path) < (uint64_t)entry->size;
}

/* Puts back the files that have gone and, with `overwritten`, those that have been written since. With
 * `notes`, the ledger hears of it. */
static bool put_back(work *self, const set *held, bool overwritten, bool notes) {
    TG_ARRAY(const tg_entry *) wanted = {0};
    bool ok = true;
    /* All are chosen first, since one that is back would hide that its series had gone. */
    for (size_t at = 0; ok && at < held->list.entries.count; at++) {
        const tg_entry *entry = &held->list.entries.items[at];
        if (entry->kind == TG_ENTRY_HELD &&
            (tg_held_is_missed(&self->ledger, entry) || (overwritten && is_overwritten(self, entry))))
            ok = TG_ARRAY_ADD(wanted, entry); // NOLINT(bugprone-sizeof-expression)
    }
    for (size_t at = 0; at < wanted.count; at++) {
        const tg_entry *entry = wanted.items[at];
        if (notes && is_file(entry))
            tg_version_note_replacement(self->request->own_folder, self->request->attempt, entry->path);
        if (!tg_held_put_back(&self->ledger, entry, &self->answer->error))
            ok = tg_error_context(&self->answer->error, "%s is safe as %s, but could not be put back",
                                  entry->path, entry->name);
    }
    free(wanted.items);
    return ok;
}

/* Returns a negative number if the newest attempt got less far than the one whose files are held, and zero if
 * we cannot say. Only a job that started over can be measured by the clock. */
static int compare_progress(const work *self, const set *held) {
    const tg_held_request *request = self->request;
    if (!self->rejoin || self->rejoin->attempt != request->attempt || self->rejoin->flags & TG_FLAG_UNSURE)
        return request->seconds > 2 * (double)held->head->pid + 60;
    if (held->head->step > 0)
        return (request->step > held->head->step) - (request->step < held->head->step);
    return !(self->rejoin->flags & TG_FLAG_START) || request->seconds > (double)held->head->pid + 1 ? 1 : -1;
}

/* A job that has never shown where its top ends may have done real work without rejoining. */
static bool ended_in_its_top(const work *self) {
    const tg_entry *undone = tg_ledger_last(&self->ledger, TG_ENTRY_UNDONE);
    const tg_entry *mark = tg_ledger_last(&self->ledger, TG_ENTRY_MARK);
    return !self->request->has_trained && self->secured && mark && mark < self->secured &&
           !(undone && undone > self->secured) && !(self->rejoin && self->rejoin > self->secured);
}

/* Once the job has passed its failure, the files that it started from are no longer held. */
static bool can_undo_all(const work *self) {
    const tg_entry *undone = tg_ledger_last(&self->ledger, TG_ENTRY_UNDONE);
    return self->secured && !(undone && undone > self->secured) && self->numbers.count &&
           self->numbers.items[self->numbers.count - 1] == self->secured->attempt;
}

static bool undo_top(work *self) {
    set held;
    bool ok = open_set(&held, self, self->secured->attempt) && put_back(self, &held, true, false);
    tg_restart_undo_repeats(&(tg_restart){
        .takes_strays = true, .ledger = self->ledger, .held = held.list, .secured = self->secured});
    ok = ok &&
         tg_ledger_add(self->files, (tg_entry){.kind = TG_ENTRY_UNDONE, .attempt = self->secured->attempt},
                       &self->answer->error);
    tg_ledger_free(&held.list);
    return ok;
}

/* Of the sets that have not been passed, the one that got furthest is worth keeping. So is the newest. */
static int find_furthest(const work *self) {
    int furthest = 0;
    int64_t reach[2] = {INT64_MIN, 0};
    for (size_t at = 0; at < self->numbers.count; at++) {
        set held;
        if (open_set(&held, self, self->numbers.items[at]) && held.head &&
            (held.head->step > reach[0] || (held.head->step == reach[0] && held.head->pid >= reach[1]))) {
            furthest = self->numbers.items[at];
            reach[0] = held.head->step;
            reach[1] = held.head->pid;
        }
        tg_ledger_free(&held.list);
    }
    return furthest;
}

/* A job that has just passed the step of its failure may still have the repeated rows in a buffer, where they
 * would look unrepeated. It flushes its files with each mark. */
static bool awaits_flush(const work *self, const set *held) {
    const tg_entry *mark = tg_ledger_last(&self->ledger, TG_ENTRY_MARK);
    tg_file_info info;
    if (mark && mark > self->rejoin && mark->step > held->head->step)
        return false;
    for (size_t at = 0; at < held->list.entries.count; at++) {
        const tg_entry *entry = &held->list.entries.items[at];
        if (is_file(entry) && tg_held_is_log(tg_ledger_about(&self->ledger, entry->path)) &&
            tg_file_describe(entry->path, &info, NULL) && (int64_t)info.size < entry->size &&
            tg_content_common_length(entry->name, entry->path) == info.size &&
            tg_file_writers(entry->path) != TG_WRITERS_NONE)
            return true;
    }
    return false;
}

/* Of several trainings that ran side by side, one may pass the failure's step while another is still in its
 * top and has yet to rewind its files. One that has not rejoined after so long is taken not to have come
 * back. */
static bool awaits_rejoin(const work *self, const set *held) {
    static const double longest_top_seconds = 3600;
    const tg_entry *first = self->ledger.entries.items;
    int awaited = 0;
    for (const tg_entry *entry = first + self->ledger.entries.count; entry-- > first;) {
        awaited -= entry->kind == TG_ENTRY_REJOIN && entry > self->secured;
        if (entry->kind != TG_ENTRY_MARK || !(entry->flags & TG_FLAG_START) ||
            entry->attempt != held->head->attempt)
            continue;
        const tg_entry *last = self->secured;
        while (last > entry &&
               (last->pid != entry->pid || (last->kind != TG_ENTRY_MARK && last->kind != TG_ENTRY_FINISHED)))
            last--;
        awaited += last->kind == TG_ENTRY_MARK && !(last->flags & TG_FLAG_FINAL); /* it was cut short */
    }
    return awaited > 0 && tg_clock_wall() < (double)self->secured->time_ns / 1e9 + longest_top_seconds;
}

static void ask_again_past(work *self, int64_t step) {
    if (step > 0 && (!self->answer->next_step || step < self->answer->next_step))
        self->answer->next_step = step;
}

static bool update_set(work *self, int number, bool is_furthest) {
    tg_held_task task = self->request->task;
    set held;
    bool ok = open_set(&held, self, number);
    int progress = !held.head || task == TG_HELD_FINISH ? 1 : compare_progress(self, &held);
    bool is_passed = progress > 0, is_abandoned = number > self->request->attempt;
    if (ok && task == TG_HELD_STOP && !is_passed && is_furthest)
        ok = put_back(self, &held, progress < 0, true);
    bool is_spare = task == TG_HELD_SECURE && (is_abandoned || (!is_furthest && held.has_rejoined));
    if (task == TG_HELD_PASS && held.head && is_passed && self->secured &&
        (awaits_rejoin(self, &held) || awaits_flush(self, &held)))
        ask_again_past(self, 2 * self->request->step - held.head->step);
    else if (ok && (is_passed || is_spare || task == TG_HELD_STOP))
        release(self, &held,
                task == TG_HELD_STOP && !is_passed && is_furthest &&
                    (progress || !held.has_rejoined || self->rejoin->flags & TG_FLAG_UNSURE));
    else if (held.head)
        ask_again_past(self, held.head->step);
    tg_ledger_free(&held.list);
    return ok;
}

/* What we moved out of the job's way is of no more use to it. */
static void clear_asides(work *self) {
    char kept[TG_PATH_MAX], folder[TG_PATH_MAX] = "", name[TG_PATH_MAX];
    tg_file_info info;
    for (size_t at = 0; at < self->ledger.entries.count; at++) {
        const tg_entry *entry = &self->ledger.entries.items[at];
        if (entry->kind != TG_ENTRY_ASIDE || !tg_file_describe(entry->path, &info, NULL) ||
            !tg_held_name_kept(kept, self->request->own_folder, entry->attempt, tg_path_name(entry->path)))
            continue;
        if (tg_file_exists(kept) && TG_FORMAT(name, "%zu-%s", at, tg_path_name(entry->path)))
            tg_held_name_kept(kept, self->request->own_folder, entry->attempt, name);
        if (tg_file_rename(entry->path, kept, NULL) ||
            (info.kind == TG_FILE_REGULAR && tg_content_place(entry->path, kept, false, NULL) &&
             tg_file_remove(entry->path, NULL)))
            tg_path_parent(folder, kept);
    }
    if (folder[0])
        tg_text_add(&self->notices, "what we had moved aside is now in %s\n", folder);
}

/* Removes what a kill left staged beside the job's files. */
static void remove_stale(const work *self) {
    char folder[TG_PATH_MAX], previous[TG_PATH_MAX] = "";
    for (size_t at = 0; at < self->ledger.by_path.count; at++) {
        tg_path_parent(folder, self->ledger.by_path.items[at]->path);
        if (strcmp(folder, previous) != 0)
            tg_durable_remove_stale(folder);
        TG_FORMAT(previous, "%s", folder);
    }
}

static bool secure(work *self) {
    const tg_held_request *request = self->request;
    char folder[TG_PATH_MAX], ledger[TG_PATH_MAX];
    tg_error *error = &self->answer->error;
    tg_entry secured = {.kind = TG_ENTRY_SECURED,
                        .attempt = request->attempt + 1,
                        .flags = request->has_shell ? TG_FLAG_SHELL : 0,
                        .path = folder};
    ask_again_past(self, request->step);
    if (!name_set(folder, self, secured.attempt))
        return false;
    tg_piped_logs_secure(&self->ledger, self->files);
    bool ok = tg_held_secure(request, &self->ledger, folder, self->answer) &&
              tg_file_sync_path(self->files, error) && tg_ledger_add(self->files, secured, error) &&
              tg_path_join(ledger, self->files, TG_LEDGER_FILE, error) && tg_file_sync_path(ledger, error);
    if (!ok)
        tg_file_remove(folder, NULL);
    return ok;
}

void tg_held_serve(const tg_held_request *request, tg_held_answer *answer) {
    *answer = (tg_held_answer){0};
    work self = {.request = request, .answer = answer, .notices = TG_TEXT(answer->notices)};
    bool ok = tg_path_join(self.files, request->own_folder, TG_LEDGER_FOLDER, &answer->error) &&
              tg_ledger_load(&self.ledger, self.files, TG_LEDGER_FILE, &answer->error);
    self.secured = tg_ledger_last(&self.ledger, TG_ENTRY_SECURED);
    self.rejoin = tg_ledger_last(&self.ledger, TG_ENTRY_REJOIN);
    TG_EACH_ENTRY (entry, self.files)
        if (tg_text_starts_with(entry.name, SET))
            (void)TG_ARRAY_ADD(self.numbers, (int)strtol(entry.name + strlen(SET), NULL, 10));
    if (self.numbers.count)
        qsort(self.numbers.items, self.numbers.count, sizeof(int), by_number);
    if (request->task == TG_HELD_SETTLE || request->task == TG_HELD_SECURE)
        remove_stale(&self);
    if (ok && request->task == TG_HELD_SETTLE &&
        (ended_in_its_top(&self) || (request->is_disowned && can_undo_all(&self))))
        ok = undo_top(&self);
    if (ok && request->task != TG_HELD_PASS)
        tg_piped_logs_join(&self.ledger, self.files, request->own_folder, request->task == TG_HELD_FINISH,
                           &self.notices);
    int furthest = ok ? find_furthest(&self) : 0;
    for (size_t at = 0; ok && at < self.numbers.count; at++)
        ok = update_set(&self, self.numbers.items[at], self.numbers.items[at] == furthest);
    if (ok && request->task == TG_HELD_SECURE)
        ok = secure(&self);
    if (ok && request->task == TG_HELD_FINISH) {
        clear_asides(&self);
        tg_ledger_close_seams(&self.ledger, request->own_folder, &self.notices);
        ok = request->keeps_ledger || tg_file_remove(self.files, &answer->error);
    }
    answer->ok = ok;
    free(self.numbers.items);
    tg_ledger_free(&self.ledger);
}
