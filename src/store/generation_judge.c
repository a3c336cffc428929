/* Which generations are good, and which is the one to resume from. */
#include <string.h>

#include "store/generation.h"

bool tg_store_file_is_good(const tg_store_file *member) {
    return member->content <= TG_CONTENT_IN_PLACE && !member->check.damaged && !member->poisoned;
}

/* NaNs poison a file if the last good one of its family did not have them. */
static bool is_poisoned(const tg_generations *self, const tg_store_file *member) {
    const tg_file_check *check = &member->check;
    if (!check->nan.count || (member->save->snapshot && member->save->weights == TG_WEIGHTS_SOUND))
        return false;
    for (const tg_store_file *earlier = member; earlier != self->members;) {
        earlier--;
        if (earlier->name.family == member->name.family && earlier->check.done && !earlier->put_off &&
            !earlier->check.damaged && !earlier->poisoned)
            return tg_tensor_set_poisons(&check->nan, check->tensors, &earlier->check.nan);
    }
    return tg_tensor_set_poisons(&check->nan, check->tensors, NULL);
}

static int merit(const tg_store_file *member) {
    const tg_name *name = &member->name;
    return (member->file->path[0] != '\0') << 7 | (member->matched > 0) << 6 |
           tg_store_file_is_good(member) << 5 | member->check.has_optimizer << 4 | !name->best << 3 |
           name->last << 2 | name->plausible << 1 | !name->numbered;
}

/* Of equals, the first rank's, or else the one written last. */
static bool takes_place_of(const tg_store_file *member, const tg_store_file *best) {
    if (merit(member) != merit(best))
        return merit(member) > merit(best);
    if (member->save->rank != best->save->rank)
        return member->save->rank < best->save->rank;
    return !member->name.part || strcmp(member->file->path, best->file->path) < 0;
}

static const tg_store_file *choose_checkpoint(const tg_generation *generation) {
    const tg_store_file *best = generation->first;
    for (const tg_store_file *member = best->next; member; member = member->next)
        if (takes_place_of(member, best))
            best = member;
    return best;
}

enum { LABELLED = 64, STEPPED = 32, OPTIMIZER = 16 };

static int tier_of(const tg_generation *generation, const tg_generation_context *context) {
    const tg_store_file *checkpoint = generation->checkpoint;
    const tg_save *save = checkpoint->save;
    const tg_name *name = &checkpoint->name;
    if (save->label[0])
        return LABELLED;
    if (context->has_patterns && !checkpoint->matched)
        return 0;
    /* Found files have no step of their own, so they rank with a job that shows no steps. */
    int stepped = save->early || (save->found && save->step <= 0) ? 0 : STEPPED;
    if (checkpoint->check.has_optimizer)
        return stepped | OPTIMIZER | (name->best ? 1 : 2);
    if (checkpoint->matched)
        return stepped | (name->best ? 1 : 2);
    /* Weights that were saved before training began, or a cache of data. */
    if (save->early && (!(name->plausible || name->best) || context->step > save->step))
        return 0;
    if (name->best)
        return stepped | 1;
    return name->plausible ? stepped | 3 : checkpoint->check.tensors > 1 ? stepped | 2 : 0;
}

static tg_standing standing_of(const tg_store_file *member) {
    if (member->check.damaged)
        return TG_STANDING_DAMAGED;
    if (member->poisoned)
        return TG_STANDING_POISONED;
    if (member->file->kind == TG_SAVED_BEGUN)
        return TG_STANDING_INCOMPLETE;
    return member->content > TG_CONTENT_IN_PLACE ? TG_STANDING_LOST : TG_STANDING_GOOD;
}

static void judge_files(tg_generation *generation) {
    bool unchecked = false;
    generation->standing = TG_STANDING_GOOD;
    generation->culprit = NULL;
    generation->torn = false;
    for (const tg_store_file *member = generation->first; member; member = member->next) {
        unchecked |= !member->check.done && member->content <= TG_CONTENT_IN_PLACE;
        if (tg_generation_needs(generation, member) && standing_of(member) > generation->standing) {
            generation->standing = standing_of(member);
            generation->culprit = member;
        }
    }
    if (unchecked && generation->standing == TG_STANDING_GOOD)
        generation->standing = TG_STANDING_UNCHECKED;
}

static int count_family(const tg_generation *generation, uint64_t family) {
    int count = 0;
    for (const tg_store_file *member = generation->first; member; member = member->next)
        count += member->name.family == family;
    return count;
}

static int count_saves(const tg_generation *generation) {
    int count = 0;
    for (const tg_store_file *member = generation->first; member; member = member->next)
        count += !member->next || member->next->save != member->save;
    return count;
}

static bool shares_a_file(const tg_generation *generation, const tg_generation *other) {
    for (const tg_store_file *member = other->first; member; member = member->next)
        if (tg_generation_needs(other, member) && tg_generation_find(generation, member->name.family))
            return true;
    return false;
}

static bool is_closed(const tg_generation *generation, const tg_generation_context *context) {
    const tg_save *save = generation->first->save;
    return save->attempt < context->attempt || (!save->found && !save->early && save->step < context->step);
}

/* What the two generations before this one both had, and it lacks. Once the job has gone on to another step
 * it has saved all that it meant to, but for a rank that lags. `before[1]` may be NULL. */
static const tg_store_file *find_missing(const tg_generation *generation,
                                         const tg_generation *const before[2],
                                         const tg_generation_context *context) {
    const tg_save *save = generation->first->save;
    bool closed = is_closed(generation, context);
    if (save->label[0]) {
        int ranks = count_saves(generation);
        bool fewer = strcmp(save->label, before[0]->first->save->label) == 0 &&
                     ranks < count_saves(before[0]) && (!before[1] || ranks < count_saves(before[1]));
        return fewer && !closed ? before[0]->last : NULL;
    }
    /* The next stage of a script has files of its own. */
    const tg_save *earlier = before[0]->first->save;
    bool is_another_stage = save->pid != earlier->pid && save->ranks < 2 && earlier->ranks < 2;
    if (!shares_a_file(generation, before[0]) &&
        (closed || save->found || is_another_stage || generation->tier < before[0]->tier))
        return NULL;
    for (const tg_store_file *member = before[0]->first; member; member = member->next) {
        uint64_t family = member->name.family;
        int here = count_family(generation, family);
        if ((!closed || member->name.part) && here < count_family(before[0], family) &&
            (!before[1] || here < count_family(before[1], family)) && tg_generation_needs(before[0], member))
            return member;
    }
    return NULL;
}

/* What a diverged call of a sweep saved is one of the job's results, which no restart may undo. Until there
 * is a restart it counts as poisoned, so that the store keeps the last good file. */
static void find_poisoned(tg_generations *self, const tg_generation_context *context) {
    tg_store_file *end = self->members + self->member_count;
    for (tg_store_file *member = self->members; member < end; member++)
        member->poisoned = is_poisoned(self, member);
    for (tg_store_file *member = self->members; member < end; member++)
        if (member->outlived && (context->restores || member->save->attempt < context->attempt))
            member->poisoned = false;
}

static bool is_after(const tg_generation *generation, tg_store_moment moment) {
    const tg_save *save = generation->first->save;
    return save->attempt > moment.attempt || save->step > moment.step;
}

const tg_generation *tg_generations_choose_at(const tg_generations *self, tg_store_moment moment) {
    const tg_generation *chosen = NULL;
    for (const tg_generation *generation = self->all; generation < self->all + self->count; generation++)
        if (generation->standing == TG_STANDING_GOOD && generation->first->save->attempt > 0 &&
            !is_after(generation, moment) && generation->tier >= (chosen ? chosen->tier : 1))
            chosen = generation;
    return chosen;
}

void tg_generations_judge(tg_generations *self, const tg_generation_context *context) {
    find_poisoned(self, context);
    const tg_generation *before[2] = {NULL, NULL};
    self->chosen = NULL;
    for (tg_generation *generation = self->all; generation < self->all + self->count; generation++) {
        generation->checkpoint = choose_checkpoint(generation);
        generation->tier = tier_of(generation, context);
        judge_files(generation);
        if ((context->disown_attempt && generation->first->save->attempt == context->attempt) ||
            (context->back_to.attempt && is_after(generation, context->back_to))) {
            generation->standing = TG_STANDING_DISOWNED;
            generation->culprit = generation->checkpoint;
        }
        if (generation->standing != TG_STANDING_GOOD)
            continue;
        if ((generation->culprit =
                 tg_generation_find_torn(self, generation, is_closed(generation, context)))) {
            generation->standing = TG_STANDING_INCOMPLETE;
            generation->torn = true;
            continue;
        }
        int top = self->chosen ? self->chosen->tier : 1;
        if (before[0] && generation->tier <= top &&
            (generation->culprit = find_missing(generation, before, context)))
            generation->standing = TG_STANDING_INCOMPLETE;
        if (generation->tier < top)
            continue;
        before[1] = generation->tier > top ? NULL : before[0];
        before[0] = generation;
        if (generation->standing == TG_STANDING_GOOD)
            self->chosen = generation;
    }
}
