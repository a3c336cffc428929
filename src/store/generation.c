/* Which saves belong together. */
#include "store/generation.h"

#include <stdlib.h>
#include <string.h>

bool tg_generations_start(tg_generations *self, const tg_saves *saves) {
    size_t count = 0;
    for (size_t at = 0; at < saves->count; at++)
        count += saves->saves[at].count;
    *self = (tg_generations){.members = calloc(count + 1, sizeof *self->members),
                             .all = calloc(saves->count + 1, sizeof *self->all)};
    if (!self->members || !self->all)
        return false;
    for (size_t at = 0; at < saves->count; at++)
        for (size_t index = 0; index < saves->saves[at].count; index++) {
            tg_store_file *member = &self->members[self->member_count++];
            member->save = &saves->saves[at];
            member->file = &member->save->files[index];
            member->name = tg_name_read(member->file->path);
        }
    return true;
}

void tg_generations_free(tg_generations *self) {
    free(self->members);
    free(self->all);
    *self = (tg_generations){0};
}

/* Process numbers repeat from one machine to the next. */
static bool is_same_saver(const tg_save *save, const tg_save *other) {
    return save->pid == other->pid && save->rank == other->rank;
}

/* A save that was begun is superseded by its end. Of ranks that all write one path, the last counts. */
static bool is_done_again(const tg_store_file *member, const tg_store_file *later) {
    const tg_save *save = member->save, *other = later->save;
    if (other->attempt != save->attempt || other->step != save->step || other->found ||
        strcmp(later->file->path, member->file->path) != 0)
        return false;
    return member->file->kind == TG_SAVED_BEGUN ||
           (!is_same_saver(save, other) && !save->early && !save->found && !save->label[0] &&
            !other->label[0] && later->content <= TG_CONTENT_IN_PLACE);
}

static bool came_to_nothing(const tg_generations *self, const tg_store_file *member) {
    /* It may have been a log file. */
    if (member->file->kind == TG_SAVED_PROMISED && member->content == TG_CONTENT_GONE)
        return true;
    for (const tg_store_file *later = member + 1; later < self->members + self->member_count; later++)
        if (is_done_again(member, later))
            return true;
    return false;
}

/* Without a step to go by, a generation ends with a pause, or when the next of some file's series comes. */
static bool belongs(const tg_generation *generation, const tg_store_file *member) {
    const tg_save *save = member->save;
    bool by_step = !save->found && !save->early;
    for (const tg_store_file *other = generation->first; other; other = other->next) {
        if (save->label[0] ? is_same_saver(save, other->save)
                           : strcmp(other->file->path, member->file->path) == 0 ||
                                 (!by_step && other->name.family == member->name.family))
            return false;
    }
    return by_step || save->label[0] || member->of_rank ||
           tg_generation_close_in_time(generation->last->save->time_ns, save->time_ns, member->file->size);
}

static tg_generation *place_for(tg_generations *self, const tg_store_file *member) {
    const tg_save *save = member->save;
    for (size_t at = self->count; at-- > 0;) {
        const tg_save *other = self->all[at].first->save;
        if (other->attempt != save->attempt || other->found != save->found ||
            strcmp(other->label, save->label) != 0 || (!save->found && other->step != save->step))
            continue;
        if (belongs(&self->all[at], member))
            return &self->all[at];
        break;
    }
    return &self->all[self->count++];
}

void tg_generations_group(tg_generations *self) {
    const tg_store_file *previous = NULL;
    tg_generations_find_ranks(self);
    for (tg_store_file *member = self->members; member < self->members + self->member_count; member++) {
        if (came_to_nothing(self, member))
            continue;
        tg_generation *generation =
            previous && previous->save == member->save ? previous->generation : place_for(self, member);
        *(generation->last ? &generation->last->next : &generation->first) = member;
        generation->last = member;
        member->generation = generation;
        previous = member;
    }
    tg_generations_join_ranks(self);
}
