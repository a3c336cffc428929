/* A shell's own logs, which we never hear of, get each line of a repeated top only once. */
#include "ledger/content.h"
#include "ledger/rewind.h"

void tg_restart_drop_repeats(const tg_restart *restart) {
    if (!(restart->secured->flags & TG_FLAG_SHELL) || !restart->takes_strays)
        return;
    for (size_t at = 0; at < restart->held.entries.count; at++) {
        const tg_entry *held = &restart->held.entries.items[at];
        tg_file_info info;
        uint64_t size = (uint64_t)held->size;
        /* A file that grew until the failure is the trainer's, or a bystander's. */
        bool lay_still = held->time_ns < restart->secured->time_ns - 1000000000;
        for (const tg_entry *mark = restart->secured;
             !lay_still && --mark > restart->ledger.entries.items && mark->time_ns >= held->time_ns;)
            lay_still =
                mark->kind == TG_ENTRY_UNDONE || (mark->kind == TG_ENTRY_MARK && mark->flags & TG_FLAG_START);
        if (held->kind != TG_ENTRY_HELD || held->flags != (TG_FLAG_UNSEEN | TG_FLAG_SHELLS) || !lay_still ||
            !tg_file_describe(held->path, &info, NULL) || info.size <= size ||
            !tg_content_is_text(held->path) || tg_content_common_length(held->name, held->path) < size ||
            tg_file_writers(held->path) == TG_WRITERS_SOME)
            continue;
        size_t news_size;
        char *news = tg_lines_new((tg_piece){held->path, size, info.size}, (tg_piece){held->name, 0, size},
                                  (tg_likeness){0}, &news_size);
        tg_file opened = TG_NO_FILE;
        if (news && size + news_size < info.size && tg_file_open(&opened, held->path, TG_OPEN_UPDATE, NULL) &&
            tg_file_write_at(opened, size, news, news_size, NULL))
            tg_file_truncate(opened, size + news_size, NULL);
        tg_file_close(&opened);
        free(news);
    }
}
