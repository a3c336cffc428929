/* A seam is where a restart has gone on in a log that we could not rewind for certain. Once the run has
 * finished, the text on its two sides shows whether something was written twice. */
#include <ctype.h>
#include <string.h>

#include "disk/content.h"
#include "ledger/held.h"
#include "ledger/rewind.h"

void tg_restart_note_seams(const tg_restart *restart) {
    tg_file_info info;
    for (size_t at = 0; at < restart->held.entries.count; at++) {
        const tg_entry *held = &restart->held.entries.items[at];
        if ((tg_text_ends_with(held->path, ".csv") || tg_text_ends_with(held->path, ".tsv")) &&
            !(held->flags & (TG_FLAG_UNSEEN | TG_FLAG_FOREIGN)) && tg_file_describe(held->path, &info, NULL))
            tg_ledger_add(restart->files,
                          (tg_entry){.kind = TG_ENTRY_SEAM, .size = (int64_t)info.size, .path = held->path},
                          NULL);
    }
}

/* Finds where the rows start that the job has added since its last such seam, or else since `start`. Returns
 * a negative number if that is not known. */
static int64_t find_rows(const tg_restart *restart, const char *path, const tg_entry *start) {
    for (const tg_entry *entry = restart->secured; entry > start; entry--)
        if (entry->kind == TG_ENTRY_SEAM && entry->flags & TG_FLAG_UNSURE && strcmp(entry->path, path) == 0)
            return entry->size;
    tg_file_state then = tg_ledger_state_at(tg_ledger_about(&restart->ledger, path), start);
    return then.absent ? 0 : then.length;
}

void tg_restart_note_unsure_seams(const tg_restart *restart, const tg_entry *start) {
    tg_file_info info;
    for (size_t at = 0; restart->takes_strays && at < restart->held.entries.count; at++) {
        const tg_entry *held = &restart->held.entries.items[at];
        if (held->flags & TG_FLAG_FOREIGN || !tg_held_is_log(tg_ledger_about(&restart->ledger, held->path)) ||
            !tg_content_is_text(held->path) || !tg_file_describe(held->path, &info, NULL))
            continue;
        tg_entry seam = {.kind = TG_ENTRY_SEAM,
                         .flags = TG_FLAG_UNSURE,
                         .step = find_rows(restart, held->path, start),
                         .size = (int64_t)info.size,
                         .path = held->path};
        if (seam.step >= 0 && seam.step < seam.size)
            tg_ledger_add(restart->files, seam, NULL);
    }
}

/* Returns the length of the table's heading if that is at the seam too. No heading begins with a number. */
static size_t measure_repeated_heading(const tg_entry *seam) {
    char start[8192] = "", there[sizeof start];
    size_t got;
    tg_file_read_part(seam->path, 0, start, sizeof start - 1, &got, NULL);
    size_t length = strcspn(start, "\n") + 1;
    /* A script that writes its heading before every row means to. */
    bool is_once = length <= got && (int64_t)length <= seam->size && !strchr("0123456789-.\r\n", start[0]);
    for (size_t at = length; is_once && at + length <= got && (int64_t)at < seam->size && at < 4 * length;
         at++)
        is_once = memcmp(start, start + at, length) != 0;
    return is_once && tg_file_read_part(seam->path, (uint64_t)seam->size, there, length, &got, NULL) &&
                   got == length && memcmp(start, there, length) == 0
               ? length
               : 0;
}

/* Returns the length of the rows before the seam if they all come again right after it, byte for byte. They
 * must have a decimal fraction in them, since the next training of a sweep may well write the same words and
 * counts. */
static uint64_t measure_repeated_rows(const tg_entry *seam) {
    char before[8192], after[sizeof before];
    uint64_t length = (uint64_t)(seam->size - seam->step);
    bool has_fraction = false;
    for (uint64_t done = 0; done < length; done += sizeof before) {
        size_t wanted = length - done < sizeof before ? (size_t)(length - done) : sizeof before, got;
        if (!tg_file_read_part(seam->path, (uint64_t)seam->step + done, before, wanted, &got, NULL) ||
            !tg_file_read_part(seam->path, (uint64_t)seam->size + done, after, got, &got, NULL) ||
            got != wanted || memcmp(before, after, wanted) != 0)
            return 0;
        for (size_t at = 1; at + 1 < wanted; at++)
            has_fraction |= before[at] == '.' && isdigit((unsigned char)before[at - 1]) &&
                            isdigit((unsigned char)before[at + 1]);
    }
    return has_fraction ? length : 0;
}

static bool keep_copy(const tg_entry *seam, size_t number, const char *own_folder, tg_text *notices) {
    char name[160], kept[TG_PATH_MAX];
    TG_FORMAT(name, "repeated-%zu-%.100s", number, tg_path_name(seam->path));
    if (!tg_held_name_kept(kept, own_folder, seam->attempt, name) ||
        !tg_content_place(seam->path, kept, false, NULL))
        return false;
    tg_text_add(notices, "a restart wrote rows of %s again; the file with both is kept as %s\n", seam->path,
                kept);
    return true;
}

void tg_ledger_close_seams(const tg_ledger *ledger, const char *own_folder, tg_text *notices) {
    /* The newest seam goes first, since each repeat that is taken out moves what comes after it. */
    for (size_t at = ledger->entries.count; at-- > 0;) {
        const tg_entry *seam = &ledger->entries.items[at];
        if (seam->kind != TG_ENTRY_SEAM || tg_ledger_covers(ledger, TG_ENTRY_LEAVE, seam->path))
            continue;
        bool is_unsure = seam->flags & TG_FLAG_UNSURE;
        uint64_t length = is_unsure ? measure_repeated_rows(seam) : measure_repeated_heading(seam);
        if (length && tg_file_writers(seam->path) != TG_WRITERS_SOME &&
            (!is_unsure || keep_copy(seam, at, own_folder, notices)))
            tg_content_replace_start(seam->path, (uint64_t)seam->size + length, seam->path,
                                     (uint64_t)seam->size, "");
    }
}
