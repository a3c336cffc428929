/* Takes out of logs the repeats that a rewind does not see: a shell's, and those of a top that failed. */
#include "disk/content.h"
#include "ledger/lines.h"
#include "ledger/rewind.h"

static void drop_added_repeats(const tg_entry *held, tg_likeness likeness) {
    tg_file_info info;
    uint64_t size = (uint64_t)held->size;
    if (!tg_file_describe(held->path, &info, NULL) || info.size <= size || !tg_content_is_text(held->path) ||
        tg_content_common_length(held->name, held->path) < size ||
        tg_file_writers(held->path) == TG_WRITERS_SOME)
        return;
    size_t news_size;
    char *news = tg_lines_new((tg_piece){held->path, size, info.size}, (tg_piece){held->name, 0, size},
                              likeness, &news_size);
    if (news && size + news_size < info.size)
        tg_content_rewrite(held->path, size, held->name, size, news, news_size, NULL);
    free(news);
}

void tg_restart_undo_repeats(const tg_restart *restart) {
    for (size_t at = 0; at < restart->held.entries.count; at++) {
        const tg_entry *held = &restart->held.entries.items[at];
        tg_path_entries about = tg_ledger_about(&restart->ledger, held->path);
        const tg_entry *last = about.count ? about.entries[about.count - 1] : NULL;
        if (held->kind == TG_ENTRY_HELD && last && last > restart->secured && last->kind == TG_ENTRY_APPEND &&
            !tg_ledger_covers(&restart->ledger, TG_ENTRY_LEAVE, held->path))
            drop_added_repeats(held, (tg_likeness){UINT64_MAX, 0, false});
    }
    tg_restart_drop_repeats(restart);
}

void tg_restart_drop_repeats(const tg_restart *restart) {
    if (!(restart->secured->flags & TG_FLAG_SHELL) || !restart->takes_strays)
        return;
    for (size_t at = 0; at < restart->held.entries.count; at++) {
        const tg_entry *held = &restart->held.entries.items[at];
        /* A file that grew until the failure is the trainer's, or a bystander's. */
        bool lay_still = held->time_ns < restart->secured->time_ns - 1000000000;
        for (const tg_entry *mark = restart->secured;
             !lay_still && --mark > restart->ledger.entries.items && mark->time_ns >= held->time_ns;)
            lay_still =
                mark->kind == TG_ENTRY_UNDONE || (mark->kind == TG_ENTRY_MARK && mark->flags & TG_FLAG_START);
        if (held->kind == TG_ENTRY_HELD && held->flags == (TG_FLAG_UNSEEN | TG_FLAG_SHELLS) && lay_still)
            drop_added_repeats(held, (tg_likeness){0});
    }
}
