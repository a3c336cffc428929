#include "journal/journal.h"
#include "os/owner.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_LINE = 16 << 20, READ_SIZE = 64 << 10, MOST_WAITING = 64, RESERVE = 64 << 10 };

static bool apply_line(tg_history *history, const char *line, size_t size, const char *path,
                       tg_error *error) {
    json_t *record = json_loadb(line, size, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(record, "version"));
    bool ok = version > TG_JOURNAL_VERSION
                  ? tg_fail(error, TG_ERROR_OTHER,
                            "%s has format %lld, from a later trainguard: upgrade to read it", path,
                            (long long)version)
                  : tg_record_apply(history, record) || tg_fail_no_memory(error);
    json_decref(record);
    return ok;
}

/* For one more read after the `held` bytes of a line. */
static bool make_room(char **buffer, size_t held, const char *path, tg_error *error) {
    if (held >= LONGEST_LINE)
        return tg_fail(error, TG_ERROR_OTHER, "%s is no journal: it has a line of over 16 MiB", path);
    char *larger = realloc(*buffer, held + READ_SIZE);
    if (!larger)
        return tg_fail_no_memory(error);
    *buffer = larger;
    return true;
}

bool tg_journal_replay(const char *path, tg_history *history, tg_error *error) {
    tg_file file = TG_NO_FILE;
    char *buffer = NULL;
    bool ok = tg_file_open(&file, path, TG_OPEN_READ, error);
    for (size_t held = 0, got = 1; ok && got && (ok = make_room(&buffer, held, path, error)) && buffer;) {
        size_t start = 0;
        ok = tg_file_read(file, buffer + held, READ_SIZE, &got, error) || tg_error_context(error, "%s", path);
        for (char *end, *from = buffer + held;
             ok && (end = memchr(from, '\n', (size_t)(buffer + held + got - from)));) {
            ok = apply_line(history, buffer + start, (size_t)(end - buffer) - start, path, error);
            from = end + 1;
            start = (size_t)(from - buffer);
        }
        held += got - start;
        memmove(buffer, buffer + start, start ? held : 0);
        if (ok && !got)
            ok = apply_line(history, buffer, held, path, error);
    }
    tg_file_close(&file);
    free(buffer);
    return ok && (history->settings.command || tg_fail(error, TG_ERROR_NOT_FOUND, "%s records no run", path));
}

bool tg_journal_open(tg_journal *journal, const char *path, tg_error *error) {
    *journal = (tg_journal){.waiting = json_array()};
    tg_file_info info;
    tg_owner_ensure_file(path);
    if (!tg_file_open(&journal->file, path, TG_OPEN_APPEND, error) || !tg_file_describe(path, &info, error))
        return false;
    char last = '\n';
    size_t got;
    if (info.size && !tg_file_read_at(journal->file, info.size - 1, &last, 1, &got, error))
        return false;
    journal->torn = last != '\n';
    return true;
}

static bool write_record(tg_journal *journal, const json_t *record, tg_error *error) {
    char *line = json_dumps(record, JSON_COMPACT | JSON_REAL_PRECISION(13));
    if (!line)
        return tg_fail_no_memory(error);
    size_t size = strlen(line);
    line[size] = '\n';
    bool ok = (!journal->torn || tg_file_write(journal->file, "\n", 1, error)) &&
              tg_file_write(journal->file, line, size + 1, error);
    journal->torn = !ok;
    free(line);
    return ok;
}

bool tg_journal_append(tg_journal *journal, const tg_history *history, tg_record_kind kind, tg_error *error) {
    /* So that the record which says that the disk is full has somewhere to go. */
    tg_file_reserve(journal->file, RESERVE);
    if (json_array_size(journal->waiting) == MOST_WAITING)
        json_array_remove(journal->waiting, 0);
    if (kind != TG_RECORD_PROGRESS || !json_array_size(journal->waiting))
        json_array_append_new(journal->waiting, tg_record_write(history, kind));
    for (; json_array_size(journal->waiting); json_array_remove(journal->waiting, 0))
        if (!write_record(journal, json_array_get(journal->waiting, 0), error))
            return false;
    return true;
}

void tg_journal_sync(const tg_journal *journal) {
    tg_file_sync(journal->file, NULL);
}

void tg_journal_close(tg_journal *journal) {
    tg_file_close(&journal->file);
    json_decref(journal->waiting);
    journal->waiting = NULL;
}
