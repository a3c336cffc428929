/* What several ranks add to a generation's rules. Only the records are asked, so the answers hold for ranks
 * on several machines too. */
#include <string.h>

#include "base/text.h"
#include "store/generation.h"

static bool is_alike(const tg_store_file *one, const tg_store_file *other) {
    return one->name.shape == other->name.shape && one->save->ranks == other->save->ranks &&
           !other->save->label[0];
}

/* Not so lora_rank8.pt, when rank 0 saves it. */
static bool names_its_rank(const tg_store_file *member) {
    return member->save->ranks > 1 && member->name.rank == member->save->rank;
}

static bool were_saved_together(const tg_store_file *member, const tg_store_file *other) {
    const tg_save *one = member->save, *two = other->save;
    return (one->step == two->step && !one->early) ||
           (tg_generation_close_in_time(one->time_ns, two->time_ns, member->file->size) &&
            tg_generation_close_in_time(two->time_ns, one->time_ns, member->file->size));
}

/* The numbers alone are not enough: where all ranks write each epoch's file, epoch_0.pt may be left as rank
 * 0's and epoch_1.pt as rank 1's. */
static bool has_twin(const tg_generations *self, const tg_store_file *member) {
    for (const tg_store_file *other = self->members; other < self->members + self->member_count; other++)
        if (other->save->rank != member->save->rank && is_alike(member, other) &&
            (other->of_rank || names_its_rank(member) || were_saved_together(member, other)) &&
            tg_name_tells_ranks(member->file->path, member->save->rank, other->file->path, other->save->rank))
            return true;
    return false;
}

void tg_generations_find_ranks(tg_generations *self) {
    for (int pass = 0; pass < 2; pass++) /* a later generation may show what an earlier one's files are */
        for (tg_store_file *member = self->members; member < self->members + self->member_count; member++) {
            const tg_save *save = member->save;
            if (save->ranks < 2 || member->of_rank ||
                !(save->label[0] ? !member->file->path[0] : has_twin(self, member)))
                continue;
            member->of_rank = member->name.part = true;
            member->name.family = tg_text_hash(member->name.family, &save->rank, sizeof save->rank);
        }
}

static bool has_rank(const tg_generation *generation, const tg_store_file *like, int32_t rank) {
    for (const tg_store_file *member = generation->first; member; member = member->next)
        if (member->save->rank == rank && is_alike(like, member))
            return true;
    return false;
}

static bool is_first_of_its_shape(const tg_generation *generation, const tg_store_file *member) {
    const tg_store_file *first = generation->first;
    while (!is_alike(member, first))
        first = first->next;
    return first == member;
}

static bool has_every_rank(const tg_generation *generation, const tg_store_file *like) {
    for (int32_t rank = 0; rank < like->save->ranks; rank++)
        if (!has_rank(generation, like, rank))
            return false;
    return true;
}

static const tg_generation *find_precedent(const tg_generations *self, const tg_store_file *member) {
    for (const tg_store_file *other = member; other != self->members;) {
        other--;
        if (other->generation && other->generation < member->generation &&
            other->generation->standing == TG_STANDING_GOOD && is_alike(member, other))
            return other->generation;
    }
    return NULL;
}

/* Every rank that is known to save such a file. Until a good generation, or a next step, has shown which
 * those are, all of them. */
static bool lacks_a_rank(const tg_generations *self, const tg_generation *generation,
                         const tg_store_file *member, bool closed) {
    for (const tg_store_file *other = self->members; other < self->members + self->member_count; other++)
        if (other->generation && other->of_rank && is_alike(member, other) &&
            !has_rank(generation, member, other->save->rank))
            return true;
    return !closed && !has_every_rank(generation, member) && !find_precedent(self, member);
}

static bool has_metadata(const tg_generation *generation, const tg_store_file *data) {
    char folder[TG_PATH_MAX];
    tg_path_parent(folder, data->file->path);
    for (const tg_store_file *member = generation->first; member; member = member->next)
        if (tg_text_ends_with(member->file->path, ".metadata") &&
            tg_save_path_within(member->file->path, folder))
            return true;
    return false;
}

static bool is_shared(const tg_store_file *member) {
    return member->of_rank || names_its_rank(member);
}

const tg_store_file *tg_generation_find_torn(const tg_generations *self, const tg_generation *generation,
                                             bool closed) {
    const tg_save *save = generation->first->save;
    int32_t parts = 0;
    if (save->early && !generation->tier)
        return NULL; /* a cache of data, of which each rank may write any number of files */
    for (const tg_store_file *member = generation->first; member; member = member->next) {
        parts += save->snapshot || member->file == member->save->files;
        if (save->label[0] || !tg_generation_needs(generation, member) ||
            !is_first_of_its_shape(generation, member))
            continue;
        if ((member->name.distributed && !save->found && !has_metadata(generation, member)) ||
            (is_shared(member) && lacks_a_rank(self, generation, member, closed)))
            return member;
    }
    return save->label[0] && parts < save->ranks ? generation->checkpoint : NULL;
}

const tg_generation *tg_generation_find_precedent(const tg_generations *self,
                                                  const tg_generation *generation) {
    for (const tg_store_file *member = generation->first; member; member = member->next)
        if (!member->save->label[0] && is_shared(member) && is_first_of_its_shape(generation, member) &&
            !has_every_rank(generation, member))
            return find_precedent(self, member);
    return NULL;
}

bool tg_generation_is_shared(const tg_generation *generation) {
    for (const tg_store_file *member = generation->first; member; member = member->next)
        if ((is_shared(member) || member->name.distributed) && tg_generation_needs(generation, member))
            return true;
    return false;
}

static bool completes(const tg_generation *earlier, const tg_generation *later) {
    const tg_save *save = earlier->first->save, *other = later->first->save;
    bool alike = false;
    if (save->attempt != other->attempt || save->label[0] || other->label[0] || save->early || other->early)
        return false;
    for (const tg_store_file *member = later->first; member; member = member->next)
        for (const tg_store_file *fellow = earlier->first; fellow; fellow = fellow->next) {
            if (fellow->save->rank == member->save->rank)
                return false;
            alike |= member->of_rank && !member->name.best && is_alike(member, fellow);
        }
    return alike;
}

/* Ranks' counts differ where their data is uneven, or where each saves from a thread while its steps
 * go on. */
void tg_generations_join_ranks(tg_generations *self) {
    size_t count = 0;
    for (const tg_generation *next = self->all; next < self->all + self->count; next++) {
        tg_store_file *first = next->first;
        if (count && completes(&self->all[count - 1], next)) {
            self->all[count - 1].last->next = first;
            self->all[count - 1].last = next->last;
        } else {
            self->all[count++] = *next;
        }
        for (tg_store_file *member = first; member; member = member->next)
            member->generation = &self->all[count - 1];
    }
    self->count = count;
}
