/* Puts the chosen generation's files back where the job wrote them, and moves what would mislead it aside.
 * Nothing here deletes a file of the user's, and running it again after a crash finishes the work. */
#include <string.h>

#include "disk/content.h"
#include "disk/durable.h"
#include "store/update.h"
#include "store/versions.h"

/* Both ends of the name change, so that neither step-* nor *.pt matches it any more. */
static bool name_aside(char *aside, const char *folder, const char *path, const char *why, tg_error *error) {
    char name[TG_PATH_MAX], suffix[16] = "";
    for (int number = 2;; number++) {
        TG_FORMAT(name, "%s%s.%.200s" TG_ASIDE_SUFFIX, why, suffix, tg_path_name(path));
        if (!tg_path_join(aside, folder, name, error))
            return false;
        if (!tg_file_exists(aside))
            return true;
        TG_FORMAT(suffix, "-%d", number);
    }
}

static bool move_aside(tg_store_pass *self, const char *path, const char *why, tg_error *error) {
    char folder[TG_PATH_MAX], aside[TG_PATH_MAX];
    tg_path_parent(folder, path);
    if (!name_aside(aside, folder, path, why, error) || !tg_file_rename(path, aside, error))
        return false;
    tg_version_note_aside(self->request->run_folder, self->request->attempt, aside);
    tg_store_notice(self, "moved %s aside, as %s", path, tg_path_name(aside));
    return true;
}

/* For a file that can be written but not moved: a mount point, or one in a folder that is not ours
 * to change. */
static bool write_over(tg_store_pass *self, const char *held, const char *path, const char *why,
                       tg_error *error) {
    char aside[TG_PATH_MAX];
    if (!name_aside(aside, self->request->run_folder, path, why, error) ||
        !tg_durable_copy(path, aside, error))
        return false;
    tg_store_notice(self, "copied %s aside, as %s", path, aside);
    return tg_file_copy(held, path, error) && tg_file_sync_path(path, error);
}

static bool is_at_its_path(const tg_store_file *member) {
    tg_file_info info;
    return tg_saved_file_in_place(member->file) ||
           ((member->check.damaged || member->content == TG_CONTENT_OVERWRITTEN) &&
            member->file->kind == TG_SAVED_LINKED && tg_file_describe(member->file->path, &info, NULL) &&
            info.inode == member->file->mark);
}

/* The newest save of what `path` holds now, or NULL. */
static const tg_store_file *occupant(const tg_store_pass *self, const char *path) {
    for (size_t at = self->generations.member_count; at-- > 0;) {
        const tg_store_file *member = &self->generations.members[at];
        if (strcmp(member->file->path, path) == 0 && is_at_its_path(member))
            return member;
    }
    return NULL;
}

static bool is_damaged(const char *path) {
    tg_verify_result result;
    tg_verify(path, NULL, &result);
    return result.state == TG_VERIFY_DAMAGED;
}

static const char *word_for(const tg_store_file *member) {
    return member->check.doubtful  ? "doubtful"
           : member->check.damaged ? "damaged"
           : member->poisoned      ? "poisoned"
                                   : "newer";
}

/* The job may have added to a file that it had open, after the save. */
static bool has_content(const char *path, const tg_file_info *info, const char *held,
                        const tg_saved_file *file) {
    tg_file_info ours;
    if (!tg_file_describe(held, &ours, NULL))
        return false;
    if (ours.inode == info->inode && ours.device == info->device)
        return true;
    bool added_to = file->kind == TG_SAVED_WRITTEN && info->inode == file->mark && info->size > ours.size;
    return (info->size == ours.size || added_to) && tg_content_common_length(held, path) == ours.size;
}

/* What to call the file that is in this member's place; NULL if it is an older one that we hold, which the
 * job was about to replace when it died. */
static const char *word_for_occupant(const tg_store_pass *self, const tg_store_file *member) {
    const tg_store_file *there = occupant(self, member->file->path);
    if (there && there < member && there->content == TG_CONTENT_HELD && tg_store_file_is_good(there))
        return NULL;
    if (there && there != member)
        return word_for(there);
    return is_damaged(member->file->path) ? "damaged" : "newer";
}

/* A copy has a new inode and time, by which a later scan would take it for a new save. */
static void note_copy(tg_store_file *member, const char *target) {
    tg_file_info info;
    if (!tg_file_describe(target, &info, NULL))
        return;
    member->file->kind = TG_SAVED_WRITTEN;
    member->file->mark = info.inode;
    member->file->modified_ns = info.modified_ns;
    tg_save_commit(member->save, true, NULL);
}

/* The other file moves only when ours is ready to take its place. */
static bool replace(tg_store_pass *self, const tg_store_file *member, const char *held, const char *why,
                    tg_error *error) {
    const tg_saved_file *file = member->file;
    char folder[TG_PATH_MAX];
    tg_file_info info;
    tg_durable write;
    tg_path_parent(folder, file->path);
    if (!tg_folder_ensure(folder, error) || !tg_durable_begin(&write, file->path, error))
        return false;
    bool linked = file->kind == TG_SAVED_LINKED && tg_file_describe(held, &info, NULL) &&
                  info.inode == file->mark && tg_file_link(held, write.staged, NULL);
    bool ok = linked || tg_file_copy(held, write.staged, error);
    if (ok && !linked)
        tg_file_copy_permissions(held, write.staged, NULL);
    if (ok)
        tg_version_note_replacement(self->request->run_folder, self->request->attempt, write.target);
    ok = ok && (!why || move_aside(self, write.target, why, error)) && tg_durable_commit(&write, error);
    tg_durable_abandon(&write);
    return ok;
}

static bool put_back(tg_store_pass *self, tg_store_file *member) {
    char held[TG_PATH_MAX];
    const char *path = member->file->path;
    tg_file_info info;
    tg_error error;
    if (!path[0] || tg_saved_file_content(held, member->save, member->file) == TG_CONTENT_IN_PLACE)
        return true;
    if (self->request->hurries && tg_store_resumes_snapshot(self) && tg_saved_file_in_place(member->file))
        return true; /* without comparing it with our copy */
    bool exists = tg_file_describe(path, &info, NULL);
    bool ok =
        !exists || info.kind == TG_FILE_REGULAR || tg_fail(&error, TG_ERROR_OTHER, "it is no longer a file");
    if (ok && exists && has_content(path, &info, held, member->file))
        return true;
    if (ok) {
        const char *why = exists ? word_for_occupant(self, member) : NULL;
        ok = replace(self, member, held, why, &error) ||
             (why && (error.kind == TG_ERROR_DENIED || error.kind == TG_ERROR_BUSY) && info.links < 2 &&
              write_over(self, held, path, why, &error));
    }
    if (!ok) {
        tg_store_notice(self, "could not put %s back from %s: %s", path, held, error.text);
    } else if (member->file->kind != TG_SAVED_LINKED || !tg_saved_file_in_place(member->file)) {
        tg_save_carry_checksum(held, path);
        note_copy(member, path);
    }
    return ok;
}

static bool chosen_has_within(const tg_store_pass *self, const char *path) {
    for (const tg_store_file *member = self->generations.chosen ? self->generations.chosen->first : NULL;
         member; member = member->next)
        if (tg_save_path_within(member->file->path, path) && tg_store_file_is_good(member))
            return true;
    return false;
}

/* Why a file that is not the chosen generation's must go; NULL if it may stay. A job that takes the newest of
 * a series by itself must not find a rejected one. */
static const char *objection(const tg_store_pass *self, const tg_store_file *member) {
    const tg_generation *chosen = self->generations.chosen, *generation = member->generation;
    const char *path = member->file->path;
    bool in_series = chosen && tg_generation_find(chosen, member->name.family);
    tg_file_info info;
    if (member->file->kind >= TG_SAVED_PROMISED && member->content == TG_CONTENT_GONE) {
        bool was_a_save = member->file->kind == TG_SAVED_BEGUN || in_series;
        return was_a_save && tg_file_describe(path, &info, NULL) && info.kind == TG_FILE_REGULAR &&
                       !occupant(self, path) && is_damaged(path)
                   ? "damaged"
                   : NULL;
    }
    if (!generation || occupant(self, path) != member)
        return NULL;
    if (member->check.damaged || (member->poisoned && (in_series || generation->tier)))
        return word_for(member);
    bool rejected = generation->standing > TG_STANDING_GOOD && tg_generation_needs(generation, member);
    /* With none to go back to, ranks that found their files would resume, and the others start over. */
    if (!chosen && rejected && generation->tier && tg_generation_is_shared(generation))
        return "incomplete";
    return in_series && (rejected || generation->standing == TG_STANDING_DISOWNED) ? "newer" : NULL;
}

static void put_back_earlier(tg_store_pass *self, const tg_store_file *bad) {
    for (size_t at = (size_t)(bad - self->generations.members); at-- > 0;) {
        tg_store_file *member = &self->generations.members[at];
        if (member->generation && member->generation->standing == TG_STANDING_GOOD &&
            member->content == TG_CONTENT_HELD && tg_store_file_is_good(member) &&
            strcmp(member->file->path, bad->file->path) == 0) {
            put_back(self, member);
            return;
        }
    }
}

/* A link such as latest.pt would lead nowhere once `from` has moved, and the job would start over. */
static void redirect_links(tg_store_pass *self, const char *from, const tg_store_file *counterpart,
                           bool is_folder) {
    char folder[TG_PATH_MAX], to[TG_PATH_MAX];
    tg_path_parent(folder, from);
    if (is_folder && counterpart->matched && counterpart->file->path[counterpart->matched])
        TG_FORMAT(to, "%.*s", (int)counterpart->matched, counterpart->file->path);
    else if (is_folder)
        tg_path_parent(to, counterpart->file->path);
    else
        TG_FORMAT(to, "%s", counterpart->file->path);
    char leads_to[TG_PATH_MAX], home[TG_PATH_MAX];
    tg_path_parent(home, to);
    const char *target = strcmp(home, folder) == 0 ? tg_path_name(to) : to;
    TG_EACH_ENTRY (link, folder) {
        tg_file_info info;
        tg_error error;
        if (tg_name_read(link.name).best || !tg_file_describe(link.path, &info, NULL) || !info.is_link ||
            strcmp(link.path, to) == 0 || !tg_path_resolve(leads_to, link.path, NULL) ||
            strcmp(leads_to, from) != 0)
            continue;
        if (tg_file_redirect(link.path, target, info.kind == TG_FILE_FOLDER, &error))
            tg_store_notice(self, "%s now leads to %s, in place of %s", link.path, target,
                            tg_path_name(from));
        else
            tg_store_notice(self, "%s", error.text);
    }
}

static uint64_t family_of_folder(const tg_store_file *member) {
    char folder[TG_PATH_MAX];
    tg_path_parent(folder, member->file->path);
    return tg_name_read(folder).family;
}

/* A job that died saving step_200/model.pt leaves no such file, but a folder that looks like the newest. */
static void remove_unfinished_folder(tg_store_pass *self, const tg_store_file *member) {
    const tg_generation *chosen = self->generations.chosen;
    char folder[TG_PATH_MAX];
    tg_error error;
    tg_path_parent(folder, member->file->path);
    if (!chosen || member->file->kind != TG_SAVED_BEGUN || !member->generation || !member->name.in_folder ||
        family_of_folder(member) != family_of_folder(chosen->checkpoint) || chosen_has_within(self, folder) ||
        tg_save_path_within(self->store, folder) || !tg_file_exists(folder))
        return;
    redirect_links(self, folder, chosen->checkpoint, true);
    tg_durable_remove_stale(folder);
    if (!move_aside(self, folder, "incomplete", &error))
        tg_store_notice(self, "could not move %s aside: %s", folder, error.text);
}

static void remove_obstacle(tg_store_pass *self, const tg_store_file *member) {
    const char *path = member->file->path,
               *why = path[0] && !chosen_has_within(self, path) ? objection(self, member) : NULL;
    if (!why) {
        remove_unfinished_folder(self, member);
        return;
    }
    /* Such a job would take a folder that has lost its files just as readily. */
    char target[TG_PATH_MAX];
    bool matched_folder = member->matched && path[member->matched];
    if (matched_folder)
        TG_FORMAT(target, "%.*s", (int)member->matched, path);
    if (!matched_folder || chosen_has_within(self, target))
        tg_path_parent(target, path);
    const tg_generation *chosen = self->generations.chosen;
    const tg_store_file *counterpart = chosen ? tg_generation_find(chosen, member->name.family) : NULL;
    bool whole_folder =
        (counterpart || (!chosen && member->generation && tg_generation_is_shared(member->generation))) &&
        (member->name.in_folder || (matched_folder && strlen(target) == member->matched)) &&
        !chosen_has_within(self, target) && !tg_save_path_within(self->store, target);
    /* An older file of the chosen one's series would come back looking like the newest. */
    bool has_stand_in = !whole_folder && (!counterpart || counterpart == member);
    tg_error error;
    bool found = whole_folder || tg_path_resolve(target, path, &error);
    if (found && !has_stand_in && counterpart)
        redirect_links(self, target, counterpart, whole_folder);
    if (!found || !move_aside(self, target, why, &error))
        tg_store_notice(self, "could not move %s aside: %s", path, error.text);
    else if (has_stand_in)
        put_back_earlier(self, member);
}

static void say_why_not_newest(tg_store_pass *self) {
    const tg_generations *generations = &self->generations;
    const tg_generation *chosen = generations->chosen, *newest = NULL;
    int passed_over = 0;
    for (const tg_generation *other = chosen ? chosen + 1 : generations->all;
         other < generations->all + generations->count; other++)
        if (other->standing > TG_STANDING_GOOD && (other->tier || other->torn || !chosen ||
                                                   tg_generation_find(chosen, other->culprit->name.family))) {
            newest = other;
            passed_over++;
        }
    if (!newest)
        return;
    tg_text text = TG_TEXT_OF(1400);
    tg_text_add(&text, chosen ? "going back to " : "no checkpoint is left to resume from");
    if (chosen) {
        tg_store_name(&text, chosen->checkpoint);
        tg_text_add(&text, ", which is not the newest checkpoint");
    }
    if (passed_over > 1)
        tg_text_add(&text, " (%d are passed over)", passed_over);
    tg_text_add(&text, ": ");
    tg_store_explain(&text, newest);
    tg_store_notice(self, "%s", text.data);
}

bool tg_store_restore(tg_store_pass *self) {
    tg_generations *generations = &self->generations;
    tg_generation *chosen = generations->chosen;
    if (!tg_store_resumes_snapshot(self) && !self->request->goes_back)
        say_why_not_newest(self);
    for (size_t at = generations->member_count; at-- > 0;) {
        const tg_store_file *member = &generations->members[at];
        if (!chosen || member >= chosen->first)
            remove_obstacle(self, member);
    }
    bool ok = true;
    for (tg_store_file *member = chosen ? chosen->first : NULL; member; member = member->next) {
        if (!tg_store_file_is_good(member))
            continue;
        /* The next attempt may overwrite it before we look again. */
        tg_store_hold(member, NULL);
        /* A later best.pt stays, unless it is of no use. */
        const tg_store_file *there = occupant(self, member->file->path);
        if (tg_generation_needs(chosen, member))
            ok = put_back(self, member) && ok;
        else if (there && there > member && objection(self, there))
            put_back(self, member);
    }
    return ok;
}
