#include "ledger/piped_logs.h"

#include <string.h>

#include "disk/content.h"
#include "ledger/held.h"
#include "ledger/lines.h"
#include "os/clock.h"
#include "os/process.h"

enum { START_BYTES = 256, LONGEST_LINE = 4096, MOST_REPEATED = 1 << 20 };

/* A part is one of the two files that a join reads. */
typedef struct {
    const char *path;
    uint64_t size;
} part;

static bool digest_start(char *out, const char *path, size_t most) {
    char start[START_BYTES];
    size_t got;
    tg_file_read_part(path, 0, start, most < sizeof start ? most : sizeof start, &got, NULL);
    tg_text_format(out, TG_PIPED_START, "%zu-%llx", got,
                   (unsigned long long)tg_text_hash(TG_HASH_START, start, got));
    return got > 0;
}

bool tg_piped_logs_digest_start(char *out, const char *path) {
    return digest_start(out, path, START_BYTES);
}

static bool name_earlier(char *out, const char *files, const char *path) {
    char name[32];
    TG_FORMAT(name, "piped-%016llx", (unsigned long long)tg_text_hash(TG_HASH_START, path, strlen(path)));
    return tg_path_join(out, files, name, NULL);
}

bool tg_piped_logs_is_secured(const char *files, const char *path) {
    char earlier[TG_PATH_MAX];
    return name_earlier(earlier, files, path) && tg_file_exists(earlier);
}

void tg_piped_logs_secure(const tg_ledger *ledger, const char *files) {
    char earlier[TG_PATH_MAX];
    tg_file_info info;
    uint64_t room;
    for (size_t at = 0; at < ledger->entries.count; at++) {
        const tg_entry *entry = &ledger->entries.items[at];
        /* A file that the job's Python writes too is rewound as any other. */
        if (entry->kind == TG_ENTRY_PIPED && !tg_ledger_about(ledger, entry->path).count &&
            name_earlier(earlier, files, entry->path) && !tg_file_exists(earlier) &&
            tg_file_describe(entry->path, &info, NULL) && info.kind == TG_FILE_REGULAR && info.size &&
            tg_content_is_text(entry->path) &&
            !(tg_folder_free_space(files, &room, NULL) && room < 3 * info.size))
            tg_content_place(entry->path, earlier, false, NULL);
    }
}

static bool ended_in_a_top(const tg_ledger *ledger, bool has_finished) {
    const tg_entry *rejoin = tg_ledger_last(ledger, TG_ENTRY_REJOIN);
    return !has_finished && !(rejoin && rejoin > tg_ledger_last(ledger, TG_ENTRY_SECURED));
}

/* Returns whether the log has what came after its earlier part. `newest` is the last entry about it. */
static bool has_gone_on(const tg_ledger *ledger, const tg_entry *newest, bool has_finished) {
    const tg_entry *secured = tg_ledger_last(ledger, TG_ENTRY_SECURED);
    char start[TG_PIPED_START];
    if (newest < secured)
        return ended_in_a_top(ledger, has_finished);
    digest_start(start, newest->path, strtoul(newest->name, NULL, 10));
    /* A later stage may have emptied it again, through a pipeline of its own. */
    for (const tg_entry *entry = newest; entry > secured; entry--)
        if (entry->kind == TG_ENTRY_PIPED && entry->flags & TG_FLAG_APPENDS && entry->size == newest->size)
            return strcmp(start, newest->name) == 0;
    return false;
}

/* A pipeline's last program may outlast the script by a moment. Where the file system cannot tell of writers,
 * we go by that program. */
static bool await_close(const tg_entry *newest) {
    static const double longest_seconds = 1;
    for (double until = tg_clock_now() + longest_seconds; tg_clock_now() < until; tg_clock_sleep(0.01)) {
        tg_writers writers = tg_file_writers(newest->path);
        if (writers == TG_WRITERS_NONE ||
            (writers == TG_WRITERS_UNKNOWN && !tg_process_identify(newest->size, &(tg_process){0})))
            return true;
    }
    return false;
}

/* Reads the unfinished line that ends at `end` into `line`, and returns its length, up to LONGEST_LINE. */
static size_t read_unfinished_line(char *line, const char *path, uint64_t end) {
    size_t size = end < LONGEST_LINE ? (size_t)end : LONGEST_LINE, length = 0;
    tg_file_read_part(path, end - size, line, size, &size, NULL);
    while (length < size && line[size - length - 1] != '\n')
        length++;
    memmove(line, line + size - length, length);
    return length;
}

/* Returns for how many bytes the log only says again what its earlier part has: first the top's lines, and
 * then those of the steps that were repeated. */
static uint64_t measure_repeats(part earlier, part log, uint64_t common) {
    char line[LONGEST_LINE];
    if (common == log.size)
        return common;
    uint64_t top = common - read_unfinished_line(line, log.path, common);
    uint64_t end = log.size - top < MOST_REPEATED ? log.size : top + MOST_REPEATED;
    size_t size;
    char *news = tg_lines_new((tg_piece){log.path, top, end}, (tg_piece){earlier.path, 0, earlier.size},
                              (tg_likeness){.only_leading = true}, &size);
    uint64_t repeats = news ? end - size : top;
    free(news);
    return repeats;
}

static bool put_in_front(part earlier, part log, uint64_t common) {
    char torn[LONGEST_LINE], next[LONGEST_LINE];
    uint64_t from = measure_repeats(earlier, log, common);
    /* The failure may have torn a line. Either the log has the rest of it, or it needs an end. */
    size_t length = read_unfinished_line(torn, earlier.path, earlier.size), got;
    tg_file_read_part(log.path, from, next, length, &got, NULL);
    bool is_mended = got == length && memcmp(torn, next, length) == 0;
    return tg_content_replace_start(log.path, from + (is_mended ? length : 0), earlier.path, earlier.size,
                                    !is_mended && from < log.size ? "\n" : "");
}

/* Returns whether the log now starts with its earlier part. */
static bool join(const tg_ledger *ledger, const tg_entry *newest, part earlier, bool has_finished) {
    tg_file_info info;
    const char *path = newest->path;
    if (!tg_file_exists(path)) /* a script that got further has moved or removed it on purpose */
        return ended_in_a_top(ledger, has_finished) && tg_content_place(earlier.path, path, false, NULL);
    if (tg_content_common_length(earlier.path, path) == earlier.size)
        return true;
    return has_gone_on(ledger, newest, has_finished) && await_close(newest) &&
           tg_file_describe(path, &info, NULL) && info.kind == TG_FILE_REGULAR && tg_content_is_text(path) &&
           put_in_front(earlier, (part){path, info.size}, tg_content_common_length(earlier.path, path));
}

void tg_piped_logs_join(const tg_ledger *ledger, const char *files, const char *own_folder, bool has_finished,
                        tg_text *notices) {
    const tg_entry *secured = tg_ledger_last(ledger, TG_ENTRY_SECURED);
    char earlier[TG_PATH_MAX], name[160], kept[TG_PATH_MAX];
    tg_file_info info;
    /* The newest entry about each log comes first, and after it the earlier part has gone. */
    for (size_t at = ledger->entries.count; secured && at-- > 0;) {
        const tg_entry *entry = &ledger->entries.items[at];
        if (entry->kind != TG_ENTRY_PIPED || !name_earlier(earlier, files, entry->path) ||
            !tg_file_describe(earlier, &info, NULL))
            continue;
        TG_FORMAT(name, "piped-%zu-%.100s", at, tg_path_name(entry->path));
        if (join(ledger, entry, (part){earlier, info.size}, has_finished))
            tg_file_remove(earlier, NULL);
        else if (tg_held_name_kept(kept, own_folder, secured->attempt - 1, name) &&
                 tg_file_rename(earlier, kept, NULL))
            tg_text_add(notices, "what %s had before the restart is kept in %s\n", entry->path, kept);
    }
}
