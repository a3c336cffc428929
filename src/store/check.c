/* Verifies the saves that may matter, newest first, and remembers the results beside each. */
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

#include "store/room.h"
#include "store/update.h"

/* Only a cache: one that another release wrote, or that is cut short, is as good as none. */
#define CHECKS "checks"
/* An empty file, which says that the job went on to other work after this save. */
#define OUTLIVED "outlived"

typedef struct {
    uint32_t crc;
    tg_file_check check;
} entry;

static uint32_t crc_of(const tg_file_check *check) {
    return libdeflate_crc32(libdeflate_crc32(0, TG_VERSION, sizeof TG_VERSION), check, sizeof *check);
}

static uint64_t offset_of(const tg_store_file *member) {
    return (uint64_t)(member->file - member->save->files) * sizeof(entry);
}

static void recall_check(tg_store_file *member) {
    char path[TG_PATH_MAX];
    entry cached;
    size_t got;
    if (tg_save_path(path, member->save, CHECKS) &&
        tg_file_read_part(path, offset_of(member), &cached, sizeof cached, &got, NULL) &&
        got == sizeof cached && cached.crc == crc_of(&cached.check))
        memcpy(&member->check, &cached.check, sizeof cached.check);
}

/* `first` is the first member of its save. */
static void remember_checks(const tg_store_file *first) {
    char path[TG_PATH_MAX];
    tg_file file = TG_NO_FILE;
    bool changed = false;
    for (size_t at = 0; at < first->save->count; at++)
        changed |= first[at].first_seen || (first[at].fresh && first[at].check.damaged);
    bool ok =
        changed && tg_save_path(path, first->save, CHECKS) && tg_file_open(&file, path, TG_OPEN_CREATE, NULL);
    for (size_t at = 0; ok && at < first->save->count; at++) {
        entry cached;
        memset(&cached, 0, sizeof cached);
        memcpy(&cached.check, &first[at].check, sizeof cached.check);
        cached.check.done &= !first[at].put_off;
        cached.crc = crc_of(&cached.check);
        ok = tg_file_write(file, &cached, sizeof cached, NULL);
    }
    tg_file_close(&file);
}

bool tg_store_hold(tg_store_file *member, tg_error *error) {
    if (member->content != TG_CONTENT_IN_PLACE)
        return true;
    if (!tg_saved_file_copy(member->save, member->file, NULL, error))
        return false;
    /* A found file's record is flushed only now that there is something to lose. */
    char path[TG_PATH_MAX];
    if (tg_save_path(path, member->save, TG_SAVE_RECORD) && tg_file_sync_path(path, NULL))
        tg_file_sync_path(member->save->store, NULL);
    member->content = TG_CONTENT_HELD;
    return true;
}

/* A folder may well hold an empty marker or a page of plots. */
static bool may_be_anything(const tg_store_file *member) {
    const char *path = member->file->path;
    bool in_folder =
        member->save->checkpoint ? member->save->count > 1 : member->matched && path[member->matched];
    return in_folder && !tg_name_read(tg_path_name(path)).plausible;
}

/* A file that nothing can verify, and that we first saw after the job's death, may have been cut short by it.
 * The size of the one before is all there is to go by. Buffered writers die on a multiple of their buffer. */
static void doubt(tg_store_pass *self, tg_store_file *member) {
    const tg_store_file *earlier = NULL;
    for (const tg_store_file *other = self->generations.members; other < member; other++)
        if (other->name.family == member->name.family && other->generation && !other->check.damaged)
            earlier = other;
    uint64_t size = member->file->size, before = earlier ? earlier->file->size : 0;
    if (!earlier) {
        tg_store_notice(self,
                        "%s was written just before the job ended, and we cannot tell whether it is whole",
                        member->file->path);
    } else if (size < before || size > before + before / 20 + 16 || (size != before && size % 4096 == 0)) {
        member->check.damaged = member->check.doubtful = true;
        TG_FORMAT(member->check.reason,
                  "the job died before we saw it closed, and it has %s bytes where the one before had %s",
                  tg_text_count((int64_t)size).text, tg_text_count((int64_t)before).text);
    }
}

/* Where the store's own copy has rotted, the job's file may still be whole. */
static void verify_content(tg_store_file *member, const char *path, tg_verify_result *result) {
    tg_verify(path, NULL, result);
    tg_file_info held;
    if (result->state != TG_VERIFY_DAMAGED || member->content != TG_CONTENT_HELD || member->first_seen ||
        !tg_file_describe(path, &held, NULL) || held.links > 1 || !tg_saved_file_in_place(member->file) ||
        !tg_file_remove(path, NULL))
        return;
    member->content = TG_CONTENT_IN_PLACE;
    tg_verify(member->file->path, NULL, result);
}

/* `touch` moves a linked file's time, just as a write into it does. A whole file with the same end is the
 * same file: a zip ends in a hash of all its CRCs, and a recorded checksum is of what was saved. */
static void forgive_touch(tg_store_file *member) {
    char path[TG_PATH_MAX];
    tg_saved_file *file = member->file;
    tg_file_info info;
    tg_verify_result result;
    uint64_t tail;
    if (member->content != TG_CONTENT_OVERWRITTEN || !tg_save_path(path, member->save, file->name) ||
        !tg_file_describe(path, &info, NULL) || info.size != file->size ||
        !tg_save_hash_tail(path, file->size, &tail) || tail != file->tail)
        return;
    tg_verify(path, NULL, &result);
    if (result.state != TG_VERIFY_WHOLE)
        return;
    file->modified_ns = info.modified_ns;
    tg_save_commit(member->save, true, NULL);
    member->content = tg_saved_file_content(path, member->save, file);
}

/* A buffer or a metric may rightly be NaN. The job knows what it trains, and the file only hints at that.
 * A snapshot has its job's verdict, so all its NaNs are only listed. */
static const tg_tensor_set *suspect_nans(const tg_save *save, const tg_verify_result *result) {
    if (save->snapshot)
        return &result->nan;
    if (save->weights == TG_WEIGHTS_SOUND)
        return &result->nan_in_optimizer;
    /* One file of a distributed checkpoint has no names to go by. */
    bool all = save->weights == TG_WEIGHTS_NAN || result->format == TG_FORMAT_DISTRIBUTED;
    return all && !result->names_weights ? &result->nan : &result->nan_in_trained;
}

static void check_member(tg_store_pass *self, tg_store_file *member) {
    char path[TG_PATH_MAX];
    tg_verify_result result = {0};
    tg_error error;
    member->first_seen = !member->check.done || member->put_off;
    member->put_off = false;
    if (self->alive && !tg_store_hold(member, &error)) {
        if (error.kind == TG_ERROR_NO_SPACE)
            tg_store_notice(self, "%s", tg_room_explain(TG_HOLDING_LAST_GOOD));
        else if (error.kind != TG_ERROR_BUSY)
            tg_store_notice(self, "keeping no copy of %s: %s", member->file->path, error.text);
    }
    tg_content content = member->content = tg_saved_file_content(path, member->save, member->file);
    bool is_stale = false;
    if (content != TG_CONTENT_GONE) {
        if (content == TG_CONTENT_OVERWRITTEN)
            tg_save_path(path, member->save, member->file->name);
        tg_file_info before = {0}, after = {0};
        tg_file_describe(path, &before, NULL);
        verify_content(member, path, &result);
        member->content = tg_saved_file_content(path, member->save, member->file);
        tg_file_describe(path, &after, NULL);
        /* The job may have given us a copy, and then overwritten the file as we read it. */
        is_stale = self->alive && result.state == TG_VERIFY_DAMAGED &&
                   (after.inode != before.inode || after.size != before.size ||
                    after.modified_ns != before.modified_ns);
    }
    /* What we read is not what was saved. Only damage to it is worth a word. */
    if (is_stale || member->content == TG_CONTENT_GONE ||
        (member->content == TG_CONTENT_OVERWRITTEN && (self->alive || result.state != TG_VERIFY_DAMAGED))) {
        member->first_seen = false;
        return;
    }
    tg_file_check *check = &member->check;
    member->fresh = check->done = true;
    check->damaged =
        result.state == TG_VERIFY_DAMAGED &&
        !((result.format == TG_FORMAT_EMPTY || result.format == TG_FORMAT_HTML) && may_be_anything(member));
    check->sound = result.sound;
    check->has_optimizer |= result.has_optimizer;
    check->tensors = result.tensors;
    check->nan = *suspect_nans(member->save, &result);
    TG_FORMAT(check->reason, "%s", result.reason);
    if (self->request->restore && self->request->attempt && self->first_found && member->first_seen &&
        member->save->serial >= self->first_found && !check->damaged && !check->sound && member->file->size)
        doubt(self, member);
}

/* A restart from a later snapshot needs none of this file's data, though the script's top may read it. We saw
 * the file written to its end and flushed, so its structure is enough to go by for a few seconds. */
static bool put_off(tg_store_pass *self, tg_store_file *member) {
    enum { LEAST_SIZE = 16 << 20 };
    const tg_save *save = member->save;
    char path[TG_PATH_MAX];
    tg_verify_result result;
    if (!self->request->hurries || !self->snapshot.exists || tg_store_is_later(save, &self->snapshot) ||
        save->weights == TG_WEIGHTS_NAN || save->found || member->file->size < LEAST_SIZE ||
        tg_saved_file_content(path, save, member->file) != TG_CONTENT_HELD)
        return false;
    tg_verify(path, &(tg_verify_options){.only_structure = true}, &result);
    if (!result.sound)
        return false;
    member->check = (tg_file_check){
        .done = true, .sound = true, .has_optimizer = result.has_optimizer, .tensors = result.tensors};
    return member->put_off = true;
}

/* Whether `later` has a flawless successor to each file of `generation`. */
static bool supersedes(const tg_store_pass *self, const tg_generation *later,
                       const tg_generation *generation) {
    for (const tg_store_file *member = generation->first; member; member = member->next) {
        const tg_store_file *successor = tg_generation_find(later, member->name.family);
        if (!successor || !successor->check.done || !tg_store_file_is_good(successor) ||
            successor->check.nan.count || successor->save->early > member->save->early ||
            (member->save->label[0] && !successor->save->label[0]) ||
            (self->context.disown_attempt && successor->save->attempt == self->context.attempt))
            return false;
    }
    return true;
}

/* A job that saves faster than we verify leaves a backlog, of which only the newest matter. The one before
 * the newest shows what a complete generation has. */
static void check_new(tg_store_pass *self) {
    const tg_generations *generations = &self->generations;
    int enough = self->alive && self->keep > 2 ? self->keep : 2;
    for (size_t at = generations->count; at-- > 0;) {
        int successors = 0;
        for (size_t later = at + 1; later < generations->count && successors < enough; later++)
            successors += supersedes(self, &generations->all[later], &generations->all[at]);
        for (tg_store_file *member = generations->all[at].first; member && successors < enough;
             member = member->next)
            if (member->check.done ? !self->alive && member->content == TG_CONTENT_OVERWRITTEN
                                   : !put_off(self, member))
                check_member(self, member);
    }
}

bool tg_store_is_later(const tg_save *save, const tg_resume_point *snapshot) {
    /* Ranks' clocks cannot be compared. Their snapshot comes after the job's own saves of that step. */
    if (snapshot->ranks > 1 && save->attempt == snapshot->attempt && save->step == snapshot->step &&
        !save->found)
        return save->label[0] && !save->snapshot;
    /* A found file has the step at which it was found. */
    return tg_resume_point_is_before(snapshot, save->attempt, save->found ? snapshot->step : save->step,
                                     (double)save->time_ns / 1e9);
}

bool tg_store_resumes_snapshot(const tg_store_pass *self) {
    const tg_generation *chosen = self->generations.chosen;
    return self->snapshot.exists &&
           !(chosen && chosen->checkpoint->save->label[0] &&
             (self->request->no_snapshots || tg_store_is_later(chosen->checkpoint->save, &self->snapshot)));
}

static bool is_outlived(const tg_store_pass *self, const tg_save *save) {
    char path[TG_PATH_MAX];
    if (save->snapshot || !tg_save_path(path, save, OUTLIVED))
        return false;
    if (save->time_ns >= self->request->moved_on_ns && !strstr(save->label, ":finished") &&
        (!self->snapshot.exists || tg_store_is_later(save, &self->snapshot)))
        return tg_file_exists(path);
    tg_file file = TG_NO_FILE;
    tg_file_open(&file, path, TG_OPEN_APPEND, NULL);
    tg_file_close(&file);
    return true;
}

static bool check_chosen_again(tg_store_pass *self) {
    bool checked = false;
    for (tg_store_file *member = self->generations.chosen->first; member; member = member->next)
        if (!member->fresh && tg_store_file_is_good(member)) {
            check_member(self, member);
            checked = true;
        }
    return checked;
}

/* A job that has diverged poisons every save from then on: say so for the first. */
static bool is_news(const tg_generations *generations, const tg_store_file *member) {
    if (!member->first_seen || !(member->check.damaged || member->poisoned))
        return false;
    for (const tg_store_file *other = generations->members; other < member && !member->check.damaged; other++)
        if (other->poisoned && other->name.family == member->name.family)
            return false;
    return true;
}

void tg_store_check(tg_store_pass *self) {
    tg_generations *generations = &self->generations;
    tg_store_file *end = generations->members + generations->member_count;
    for (tg_store_file *member = generations->members; member < end; member++) {
        forgive_touch(member);
        recall_check(member);
    }
    check_new(self);
    for (tg_store_file *member = generations->members; member < end; member++)
        member->outlived = member->check.nan.count && is_outlived(self, member->save);
    do
        tg_generations_judge(generations, &self->context);
    while (!self->alive && generations->chosen && !tg_store_resumes_snapshot(self) &&
           check_chosen_again(self));

    for (tg_store_file *member = generations->members; member < end; member += member->save->count)
        remember_checks(member);
    char run_folder[TG_PATH_MAX];
    tg_path_parent(run_folder, self->store);
    for (tg_store_file *member = generations->members; member < end && self->alive; member++) {
        bool is_ours = tg_save_path_within(member->file->path, run_folder);
        if (!is_news(generations, member) || (is_ours && !member->check.damaged))
            continue;
        tg_text text = TG_TEXT_OF(1000);
        tg_store_explain_file(&text, member);
        tg_store_notice(self, "%s", text.data);
    }
}
