#include "store/store.h"

#include <stdlib.h>
#include <string.h>

#include "store/update.h"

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
        .back_to = request->goes_back ? request->jump : (tg_store_moment){0},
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
        tg_store_file *member = &self->generations.members[at];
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
    if (restored && self->generations.chosen)
        tg_store_describe(&answer->own, self->generations.chosen);
    if (tg_store_resumes_snapshot(self))
        answer->newest = self->snapshot;
    else if (!(answer->failed = !restored) && answer->own.exists)
        answer->newest = answer->own;
}

/* As in a resume, a snapshot ranks with an adapter's generation, and above any other. */
static void name_calm(const tg_store_pass *self, const tg_store_pass *snapshots, tg_kept_state *kept) {
    const tg_generation *own = tg_generations_choose_at(&self->generations, self->request->calm),
                        *ours = tg_generations_choose_at(&snapshots->generations, self->request->calm);
    bool is_own = !ours ||
                  (self->request->passes_over_script && tg_label_is_of_script(ours->first->save->label)) ||
                  (own && own->first->save->label[0] && own->first->save->step > ours->first->save->step);
    const tg_generation *found = is_own ? own : ours;
    const tg_store_file *checkpoint = found ? found->checkpoint : NULL;
    char path[TG_PATH_MAX];
    if (!checkpoint || tg_saved_file_content(path, checkpoint->save, checkpoint->file) > TG_CONTENT_IN_PLACE)
        return;
    *kept = (tg_kept_state){.attempt = checkpoint->save->attempt, .step = checkpoint->save->step};
    TG_FORMAT(kept->path, "%s", path);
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
        if (tg_resume_point_is_of_script(&self->snapshot)) {
            answer->of_script = self->snapshot;
            self->snapshot.exists = !request->passes_over_script;
        }
        tg_store_check(self);
        for (size_t at = 0; at < self->generations.member_count; at++)
            answer->has_put_off |= self->generations.members[at].put_off;
        if (request->names_calm)
            name_calm(self, snapshots, &answer->calm);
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
