/* How the store speaks of its files and generations: in notices, and as a resume point. */
#include <string.h>

#include "store/update.h"

void tg_store_notice(tg_store_pass *self, const char *format, ...) {
    tg_text text = TG_TEXT_OF(1500);
    char clean[1500];
    TG_TEXT_ADD_ARGUMENTS(&text, format);
    TG_COPY_CLEAN(clean, text.data);
    for (char *newline; (newline = strchr(clean, '\n'));)
        *newline = '?';
    if (self->notices.length + strlen(clean) + 2 <= self->notices.capacity)
        tg_text_add(&self->notices, "%s\n", clean);
}

void tg_store_name(tg_text *text, const tg_store_file *member) {
    const tg_save *save = member->save;
    const char *name = tg_path_name(member->file->path);
    char folder[TG_PATH_MAX];
    if (strcmp(name, ".metadata") == 0 || (member->name.distributed && tg_store_file_is_good(member))) {
        tg_path_parent(folder, member->file->path);
        name = tg_path_name(folder);
    }
    tg_text_add(text, "%s", name[0] ? name : save->snapshot ? "the snapshot" : "the sidecar");
    if (save->step > 0 && !save->found)
        tg_text_add(text, " of step %s", tg_text_count(save->step).text);
}

void tg_store_explain_file(tg_text *text, const tg_store_file *member) {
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
    const tg_store_file *culprit = generation->culprit;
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
    const tg_store_file *checkpoint = generation->checkpoint;
    const char *path = checkpoint->file->path;
    if (checkpoint->save->checkpoint || checkpoint->matched) {
        path = checkpoint->save->checkpoint ? checkpoint->save->checkpoint : path;
        int length = checkpoint->save->checkpoint ? TG_PATH_MAX : (int)checkpoint->matched;
        tg_text_format(out, TG_PATH_MAX, "%.*s", length, path);
        return;
    }
    tg_path_parent(out, path);
    for (const tg_store_file *member = generation->first; member; member = member->next)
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
    for (const tg_store_file *member = generation->first; member; member = member->next) {
        point->job_can_load |= member->save->can_load;
        /* A folder's notes and settings cannot be checked, and do not count. */
        if (strcmp(member->file->path, normal) == 0 ||
            (member->check.tensors && tg_save_path_within(member->file->path, normal)))
            point->verified |= member->check.sound;
        if (!member->file->path[0] && (member->save == save || !point->sidecar[0]))
            tg_save_path(point->sidecar, member->save, member->file->name);
    }
}
