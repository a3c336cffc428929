/* Reads what earlier attempts did, and finds the mark that a restarted job goes on from. */
#include <string.h>

#include "disk/content.h"
#include "ledger/held.h"
#include "ledger/rewind.h"
#include "store/save.h"

bool tg_restart_load(tg_restart *restart, const char *files, int attempt, int rank, bool takes_strays,
                     tg_error *error) {
    *restart = (tg_restart){.files = files, .rank = rank, .takes_strays = takes_strays};
    *error = (tg_error){0};
    if (!tg_ledger_load(&restart->ledger, files, TG_LEDGER_FILE, error))
        return false;
    tg_ledger_follow(&restart->ledger, rank);
    restart->secured = tg_ledger_last(&restart->ledger, TG_ENTRY_SECURED);
    if (!restart->secured || restart->secured->attempt != attempt)
        return false;
    for (const tg_entry *entry = restart->ledger.entries.items; entry < restart->secured; entry++)
        if (entry->kind == TG_ENTRY_MARK && entry->flags & TG_FLAG_START && entry->rank == rank &&
            tg_restart_was_cut_short(restart, entry->name))
            (void)TG_ARRAY_ADD(restart->cut_short, entry); // NOLINT(bugprone-sizeof-expression)
    return tg_ledger_load(&restart->held, restart->secured->path, TG_HELD_LIST, error);
}

void tg_restart_free(tg_restart *restart) {
    tg_ledger_free(&restart->ledger);
    tg_ledger_free(&restart->held);
    free(restart->cut_short.items);
}

static const tg_entry *next_mark(const tg_restart *restart, const tg_entry *after) {
    for (const tg_entry *entry = after ? after + 1 : restart->ledger.entries.items; entry < restart->secured;
         entry++)
        if (entry->kind == TG_ENTRY_MARK && !entry->is_void)
            return entry;
    return NULL;
}

const tg_entry *tg_restart_find_labelled(const tg_restart *restart, const char *label, int attempt,
                                         int64_t step, int64_t time_ns) {
    const tg_entry *found = NULL;
    /* A step can have several: before its validation and after. Each comes just before its resume point. */
    for (const tg_entry *mark = NULL; (mark = next_mark(restart, mark));)
        if (strcmp(mark->path, label) == 0 && (!attempt || (mark->attempt == attempt && mark->step == step &&
                                                            (!found || mark->time_ns <= time_ns))))
            found = mark;
    return found;
}

const tg_entry *tg_restart_find_after(const tg_restart *restart, const char *process, int64_t time_ns) {
    for (const tg_entry *mark = NULL; (mark = next_mark(restart, mark));)
        if (mark->time_ns >= time_ns && strcmp(mark->name, process) == 0)
            return mark;
    return restart->secured;
}

const tg_entry *tg_restart_find_start(const tg_restart *restart, const char *process) {
    const tg_entry *start = NULL;
    while ((start = next_mark(restart, start)) &&
           !(start->flags & TG_FLAG_START && strcmp(start->name, process) == 0))
        continue;
    for (const tg_entry *entry = start; start && entry < restart->secured; entry++)
        if (entry->kind == TG_ENTRY_FINISHED && !entry->is_void && entry->name[0] && entry->size >= 0)
            return NULL;
    return start;
}

bool tg_restart_was_cut_short(const tg_restart *restart, const char *process) {
    for (const tg_entry *entry = restart->secured; entry-- > restart->ledger.entries.items;)
        if (!entry->is_void && strcmp(entry->name, process) == 0 &&
            (entry->kind == TG_ENTRY_MARK || (entry->kind == TG_ENTRY_FINISHED && entry->size >= 0)))
            return entry->kind == TG_ENTRY_MARK && !(entry->flags & TG_FLAG_FINAL);
    return false;
}

bool tg_restart_has_unseen_state(const tg_restart *restart, const tg_entry *mark) {
    for (size_t at = 0; at < restart->held.entries.count; at++) {
        const tg_entry *held = &restart->held.entries.items[at];
        if ((held->flags & ~TG_FLAG_SHELLS) == TG_FLAG_UNSEEN && held->time_ns > mark->time_ns &&
            !tg_content_is_a_report(held->path) && !tg_content_is_text(held->name))
            return true;
    }
    return false;
}

int64_t tg_restart_written_at(const tg_restart *restart, const char *path) {
    tg_path_entries about = tg_ledger_about(&restart->ledger, path);
    for (size_t at = about.count; at-- > 0;) {
        const tg_entry *entry = about.entries[at];
        if (entry > restart->secured && entry->kind == TG_ENTRY_REPLACE)
            return 0; /* what the top reads now is its own */
        if (!entry->is_void && entry->flags & TG_FLAG_TRAINING)
            return entry->time_ns;
    }
    return 0;
}

bool tg_restart_made_a_series(const tg_restart *restart, const char *process) {
    const char *firsts[16];
    size_t count = 0;
    for (const tg_entry *entry = restart->ledger.entries.items; entry < restart->secured; entry++) {
        if (entry->kind != TG_ENTRY_FOLDER || strcmp(entry->name, process) != 0)
            continue;
        size_t parent = (size_t)(tg_path_name(entry->path) - entry->path);
        for (size_t at = 0; entry->flags & TG_FLAG_TRAINING && at < count; at++)
            if (tg_path_name(firsts[at]) == firsts[at] + parent &&
                !strncmp(firsts[at], entry->path, parent) && strlen(firsts[at]) == strlen(entry->path) &&
                strcmp(firsts[at], entry->path) != 0)
                return true;
        if (!(entry->flags & TG_FLAG_TRAINING) && count < TG_COUNT(firsts))
            firsts[count++] = entry->path;
    }
    return false;
}

/* A library makes a folder for its settings once, and no training writes there. */
static bool has_results(const tg_restart *restart, const char *folder) {
    for (size_t at = 0; at < restart->held.entries.count; at++) {
        const tg_entry *held = &restart->held.entries.items[at];
        if (!(held->flags & TG_FLAG_FOLDER) && tg_save_path_within(held->path, folder) &&
            tg_ledger_was_training(&restart->ledger, held->time_ns))
            return true;
    }
    return false;
}

bool tg_restart_made_the_same_folders(const tg_restart *restart, const tg_entry *start) {
    for (const tg_entry *entry = restart->ledger.entries.items; entry < start; entry++)
        if (entry->kind == TG_ENTRY_FOLDER && !entry->is_void && strcmp(entry->name, start->name) == 0) {
            tg_path_entries about = tg_ledger_about(&restart->ledger, entry->path);
            const tg_entry *held = tg_ledger_find(&restart->held, TG_ENTRY_HELD, entry->path);
            if (held && tg_path_entries_last(about, TG_ENTRY_FOLDER) < restart->secured &&
                has_results(restart, entry->path))
                return false;
        }
    return true;
}
