#include "store/store.h"

#include <stdlib.h>
#include <string.h>

#include "store/update.h"

void tg_store_notice(tg_store_pass *self, const char *format, ...) {
    char line[1500], clean[sizeof line];
    tg_text text = TG_TEXT(line), cleaned = TG_TEXT(clean);
    TG_TEXT_ADD_ARGUMENTS(&text, format);
    tg_text_add_clean(&cleaned, line, text.length);
    for (char *newline; (newline = strchr(clean, '\n'));)
        *newline = '?';
    if (self->notices.length + cleaned.length + 2 <= self->notices.capacity)
        tg_text_add(&self->notices, "%s\n", clean);
}

void tg_store_name(tg_text *text, const tg_member *member) {
    const tg_save *save = member->save;
    const char *name = tg_path_name(member->file->path);
    char folder[TG_PATH_MAX];
    if (strcmp(name, ".metadata") == 0 || (member->name.distributed && tg_member_is_good(member))) {
        tg_path_parent(folder, member->file->path);
        name = tg_path_name(folder);
    }
    tg_text_add(text, "%s", name[0] ? name : save->snapshot ? "the snapshot" : "the sidecar");
    if (save->step > 0 && !save->found)
        tg_text_add(text, " of step %s", tg_text_count(save->step).text);
}

void tg_store_explain_file(tg_text *text, const tg_member *member) {
    tg_store_name(text, member);
    if (member->check.damaged)
        tg_text_add(text, " %s: %s", member->check.doubtful ? "may be cut short" : "is damaged",
                    member->check.reason);
    else if (member->poisoned)
        tg_text_add(text, " has new NaNs (the first NaN is in %s)", member->check.nan.first);
    else if (member->file->kind == TG_SAVED_BEGUN)
        tg_text_add(text, " was not saved to the end");
    else
        tg_text_add(text, " was overwritten or removed before we had a copy");
}

void tg_store_explain(tg_text *text, const tg_generation *generation) {
    const tg_member *culprit = generation->culprit;
    bool disowned = generation->standing == TG_STANDING_DISOWNED;
    if (generation->torn) {
        tg_store_name(text, culprit);
        tg_text_add(text, culprit->name.distributed ? " is a distributed checkpoint that was not finished"
                                                    : " was not saved by every rank");
        return;
    }
    if (culprit->generation == generation && !disowned) {
        tg_store_explain_file(text, culprit);
        return;
    }
    tg_store_name(text, generation->checkpoint);
    if (disowned)
        tg_text_add(text, " is from an attempt whose resume failed");
    else if (culprit->save->label[0])
        tg_text_add(text, " was not saved by every process");
    else
        tg_text_add(text, " has no %s to go with it", tg_path_name(culprit->file->path));
}

/* A folder is the checkpoint if --checkpoint names it, if it has a step's number and several files, or if it
 * is a distributed checkpoint. */
static void name_checkpoint(char *out, const tg_generation *generation) {
    const tg_member *checkpoint = generation->checkpoint;
    const char *path = checkpoint->file->path;
    if (checkpoint->save->checkpoint || checkpoint->matched) {
        path = checkpoint->save->checkpoint ? checkpoint->save->checkpoint : path;
        int length = checkpoint->save->checkpoint ? TG_PATH_MAX : (int)checkpoint->matched;
        tg_text_format(out, TG_PATH_MAX, "%.*s", length, path);
        return;
    }
    tg_path_parent(out, path);
    for (const tg_member *member = generation->first; member; member = member->next)
        if ((member->name.distributed || (checkpoint->name.in_folder && member != checkpoint)) &&
            tg_generation_needs(generation, member) && tg_save_path_within(member->file->path, out))
            return;
    tg_text_format(out, TG_PATH_MAX, "%s", path);
}

void tg_store_describe(tg_resume_point *point, const tg_generation *generation) {
    const tg_save *save = generation->checkpoint->save;
    *point = (tg_resume_point){
        .exists = true,
        .snapshot = save->snapshot,
        .attempt = save->attempt,
        .serial = generation->first->save->serial,
        .step = save->step,
        .time = (double)save->time_ns / 1e9,
        .ranks = save->label[0] ? save->ranks : 0,
    };
    TG_FORMAT(point->label, "%s", save->label);
    if (save->snapshot) {
        point->verified = generation->checkpoint->check.sound;
        tg_save_path(point->checkpoint, save, generation->checkpoint->file->name);
        return;
    }
    name_checkpoint(point->checkpoint, generation);
    char normal[TG_PATH_MAX] = "";
    tg_save_normal_path(normal, point->checkpoint, NULL);
    for (const tg_member *member = generation->first; member; member = member->next) {
        point->job_can_load |= member->save->can_load;
        /* A folder's notes and settings cannot be checked, and do not count. */
        if (strcmp(member->file->path, normal) == 0 ||
            (member->check.tensors && tg_save_path_within(member->file->path, normal)))
            point->verified |= member->check.sound;
        if (!member->file->path[0] && (member->save == save || !point->sidecar[0]))
            tg_save_path(point->sidecar, member->save, member->file->name);
    }
}

static tg_store_pass *start(const tg_store_request *request) {
    tg_store_pass *self = calloc(1, sizeof *self);
    char store[TG_PATH_MAX];
    if (!self || !tg_path_join(store, request->run_folder, TG_STORE_FOLDER, NULL) ||
        !tg_save_normal_path(self->store, store, NULL)) {
        free(self);
        return NULL;
    }
    self->request = request;
    self->keep = request->keep;
    self->alive = !request->restore && !request->finished;
    self->context = (tg_generation_context){
        .attempt = request->attempt,
        .step = request->finished ? INT64_MAX : request->step,
        .restores = request->restore,
        .disown_attempt = request->restore && request->disown_attempt,
    };
    for (size_t at = 0; at < TG_STORE_PATTERNS; at++)
        if (request->patterns[at][0] && tg_save_normal_path(self->patterns[at], request->patterns[at], NULL))
            self->context.has_patterns = true;
    return self;
}

static void end(tg_store_pass *self) {
    if (!self)
        return;
    tg_generations_free(&self->generations);
    tg_saves_free(&self->saves);
    free(self);
}

static bool group(tg_store_pass *self) {
    char path[TG_PATH_MAX];
    if (!tg_generations_start(&self->generations, &self->saves))
        return false;
    for (size_t at = 0; at < self->generations.member_count; at++) {
        tg_member *member = &self->generations.members[at];
        member->content = tg_saved_file_content(path, member->save, member->file);
        member->matched = tg_store_match(self, member->file->path);
    }
    tg_generations_group(&self->generations);
    return true;
}

static bool take_stock(tg_store_pass *self, tg_store_pass *snapshots, tg_error *error) {
    enum { SNAPSHOTS_KEPT = 2 };
    if (!tg_store_scan(self, error))
        return false;
    if (!snapshots || !tg_store_split_snapshots(&self->saves, &snapshots->saves) || !group(self) ||
        !group(snapshots))
        return tg_fail_no_memory(error);
    snapshots->keep = self->keep == 1 ? 1 : SNAPSHOTS_KEPT;
    return true;
}

static void choose(tg_store_pass *self, tg_store_answer *answer) {
    bool restored = !self->request->restore || tg_store_restore(self);
    if (tg_store_resumes_snapshot(self)) {
        answer->newest = self->snapshot;
    } else if (!(answer->failed = !restored) && self->generations.chosen) {
        tg_store_describe(&answer->newest, self->generations.chosen);
    }
}

void tg_store_update(const tg_store_request *request, tg_store_answer *answer) {
    memset(answer, 0, sizeof *answer);
    answer->newest.step = TG_NO_STEP;
    tg_store_pass *self = start(request);
    tg_error error;
    if (!self) {
        TG_FORMAT(answer->notices,
                  "cannot look after the checkpoints: out of memory, or the path is too long\n");
        return;
    }
    self->notices = TG_TEXT(answer->notices);
    tg_store_pass *snapshots = start(request);
    if (take_stock(self, snapshots, &error)) {
        tg_store_update_snapshots(self, snapshots, &answer->nan);
        tg_store_check(self);
        choose(self, answer);
        if (request->finished)
            tg_store_finish(self);
        else if (!answer->failed)
            tg_store_prune(self);
        tg_saves_remove_stale(self->store, self->alive, request->being_written);
    } else {
        tg_store_notice(self, "cannot look after the checkpoints: %s", error.text);
    }
    end(snapshots);
    end(self);
}

uint64_t tg_store_stamp(const tg_store_request *request) {
    tg_store_pass *self = start(request);
    uint64_t stamp = TG_HASH_START;
    char path[TG_PATH_MAX];
    if (!self)
        return stamp;
    tg_saves_load(&self->saves, self->store, NULL);
    /* Only the newest can still change: by a rename, or when a buffer has been written out. */
    enum { NEWEST = 16 };
    for (size_t at = self->saves.count > NEWEST ? self->saves.count - NEWEST : 0; at < self->saves.count;
         at++) {
        const tg_save *save = &self->saves.saves[at];
        const tg_saved_file *file = &save->files[0];
        int64_t state[] = {save->serial, tg_saved_file_content(path, save, file) <= TG_CONTENT_IN_PLACE,
                           !save->found && save->step < request->step, save->time_ns < request->moved_on_ns};
        stamp = tg_text_hash(tg_text_hash(stamp, state, sizeof state), file->path, strlen(file->path));
    }
    stamp = tg_store_scan_stamp(self, stamp);
    end(self);
    return stamp;
}
