/* Questions about the files of one generation, which grouping and judging both ask. */
#include "store/generation.h"

bool tg_generation_needs(const tg_generation *generation, const tg_store_file *member) {
    const tg_name *checkpoint = &generation->checkpoint->name, *name = &member->name;
    if (member == generation->checkpoint || member->save->label[0])
        return true;
    if (name->best && !checkpoint->best)
        return false;
    if (!checkpoint->last || checkpoint->numbered || name->last || name->part)
        return true;
    /* Beside last.pt: a copy for the archive, or some other save that failed. */
    return !name->numbered &&
           !(member->file->kind == TG_SAVED_BEGUN && generation->checkpoint->check.has_optimizer);
}

const tg_store_file *tg_generation_find(const tg_generation *generation, uint64_t family) {
    const tg_store_file *member = generation->first;
    while (member && member->name.family != family)
        member = member->next;
    return member;
}

bool tg_generation_close_in_time(int64_t earlier_ns, int64_t later_ns, uint64_t later_size) {
    static const double pause = 2, slow_disk = 20e6; /* seconds, and bytes a second */
    return ((double)later_ns - (double)earlier_ns) / 1e9 <= pause + (double)later_size / slow_disk;
}
