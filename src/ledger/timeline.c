/* Works out which entries still count, and what they say that a file was at a mark. It touches no file. */
#include "ledger/ledger.h"

bool tg_entry_precedes(const tg_entry *entry, const tg_entry *mark) {
    return entry < mark || (entry->flags & TG_FLAG_BACKGROUND && mark->kind == TG_ENTRY_MARK &&
                            entry->attempt == mark->attempt && entry->step <= mark->step);
}

void tg_ledger_follow(tg_ledger *ledger, int rank) {
    /* Walking backwards, entries are void from a rejoin to its mark, and from an undoing to its securing. The
     * present attempt, which has not rejoined yet, is like one that was undone. */
    bool is_undone = tg_ledger_last(ledger, TG_ENTRY_SECURED) != NULL;
    size_t valid_from = ledger->entries.count;
    for (size_t at = ledger->entries.count; at-- > 0;) {
        tg_entry *entry = &ledger->entries.items[at];
        if (entry->kind == TG_ENTRY_SECURED || entry->kind == TG_ENTRY_UNDONE)
            is_undone = entry->kind == TG_ENTRY_UNDONE;
        entry->is_void = is_undone || entry->rank != rank ||
                         (at > valid_from && !tg_entry_precedes(entry, &ledger->entries.items[valid_from]));
        if (entry->kind == TG_ENTRY_REJOIN && !entry->is_void && entry->size >= 0)
            valid_from = (size_t)entry->size;
    }
}

tg_file_state tg_ledger_state_at(tg_path_entries about, const tg_entry *mark) {
    tg_file_state state = {.length = -1};
    const tg_entry *before = NULL, *moment = mark;
    for (size_t at = 0; at < about.count; at++)
        if (about.entries[at] > moment && !about.entries[at]->is_void &&
            tg_entry_precedes(about.entries[at], mark))
            moment = about.entries[at];
    for (size_t at = 0; at < about.count && !state.replacement; at++) {
        const tg_entry *entry = about.entries[at];
        bool is_change = entry->kind == TG_ENTRY_APPEND || entry->kind == TG_ENTRY_REPLACE;
        if (entry->is_void)
            continue;
        if (entry <= moment && (entry->kind == TG_ENTRY_SIZE || entry->kind == TG_ENTRY_REPLACE))
            before = entry;
        if (entry > moment && is_change && !state.change)
            state.change = entry;
        if (entry > moment && entry->kind == TG_ENTRY_REPLACE)
            state.replacement = entry;
    }
    /* A process notes an open file's size only when that has changed, and only for its own marks. */
    bool was_open = before && before->kind == TG_ENTRY_SIZE && before->size >= 0 &&
                    before->pid == mark->pid && before->attempt == mark->attempt;
    if (was_open) {
        state.length = before->size;
        state.needs_open = !(before->flags & TG_FLAG_APPENDS);
    } else if (state.change) {
        state.absent = state.change->size == TG_SIZE_ABSENT;
        state.length = state.change->kind == TG_ENTRY_APPEND ? state.change->size : -1;
    }
    return state;
}

bool tg_ledger_was_training(const tg_ledger *ledger, int64_t time_ns) {
    /* A file's time comes from a coarser clock, and so can lag. */
    static const int64_t lag_ns = 10000000;
    size_t low = 0, high = ledger->entries.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ledger->entries.items[middle].time_ns <= time_ns + lag_ns)
            low = middle + 1;
        else
            high = middle;
    }
    while (low-- > 0) {
        const tg_entry *entry = &ledger->entries.items[low];
        if (entry->kind == TG_ENTRY_MARK || entry->kind == TG_ENTRY_REJOIN ||
            (entry->kind == TG_ENTRY_REPLACE && entry->flags & TG_FLAG_TRAINING))
            return true;
        if (entry->kind == TG_ENTRY_SECURED || entry->kind == TG_ENTRY_BEGIN ||
            entry->kind == TG_ENTRY_REPLACE)
            return false;
    }
    return false;
}
