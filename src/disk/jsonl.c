#include "disk/jsonl.h"

#include <stdlib.h>
#include <string.h>

#include "os/file.h"
#include "os/owner.h"

enum { LONGEST_LINE = 16 << 20, READ_SIZE = 64 << 10 };

typedef struct {
    const char *path;
    int known_version;
    tg_jsonl_visit *visit;
    void *context;
    bool was_whole; /* the last line that was taken */
} reader;

static bool take_line(reader *self, const char *start, const char *end, tg_error *error) {
    for (const char *zero; (zero = memchr(start, '\0', (size_t)(end - start)));)
        start = zero + 1;
    while (start < end && strchr(" \t\r", *start))
        start++;
    json_t *line = start < end ? json_loadb(start, (size_t)(end - start), 0, NULL) : NULL;
    bool ok = start == end || (tg_json_check_version(line, self->known_version, self->path, error) &&
                               self->visit(self->context, line, error));
    self->was_whole = line != NULL;
    json_decref(line);
    return ok;
}

bool tg_jsonl_read(const char *path, uint64_t *offset, int known_version, tg_jsonl_visit *visit,
                   void *context, tg_error *error) {
    reader self = {.path = path, .known_version = known_version, .visit = visit, .context = context};
    char *buffer = malloc(READ_SIZE);
    if (!buffer)
        return tg_fail_no_memory(error);
    tg_file file = TG_NO_FILE;
    bool ok = tg_file_open(&file, path, TG_OPEN_READ, error);
    size_t held = 0; /* the bytes from `*offset` on, which have no newline */
    for (size_t got = READ_SIZE; ok && got == READ_SIZE && held < LONGEST_LINE;) {
        char *larger = realloc(buffer, held + READ_SIZE);
        buffer = larger ? larger : buffer;
        if (!larger)
            tg_fail_no_memory(error);
        if (!larger || !tg_file_read_at(file, *offset + held, buffer + held, READ_SIZE, &got, error)) {
            ok = tg_error_context(error, "%s", path);
            break;
        }
        char *line = buffer, *end = buffer + held + got;
        for (char *newline = buffer + held; ok && (newline = memchr(newline, '\n', (size_t)(end - newline)));
             line = ++newline)
            ok = take_line(&self, line, newline, error);
        *offset += (uint64_t)(line - buffer);
        held = (size_t)(end - line);
        memmove(buffer, line, line > buffer ? held : 0);
    }
    bool is_endless = held >= LONGEST_LINE;
    ok = ok && (is_endless ? tg_fail(error, TG_ERROR_OTHER,
                                     "%s is no file of ours: it has a line of over 16 MiB", path)
                           : take_line(&self, buffer, buffer + held, error));
    *offset += is_endless || (ok && self.was_whole) ? held : 0;
    tg_file_close(&file);
    free(buffer);
    return ok;
}

bool tg_jsonl_append(const char *path, const char *lines, size_t size, bool flush, tg_error *error) {
    tg_file file = TG_NO_FILE;
    tg_file_info info;
    char last = '\n';
    size_t got;
    tg_owner_ensure_file(path);
    bool ok = tg_file_open(&file, path, TG_OPEN_APPEND, error) && tg_file_describe(path, &info, error);
    if (ok && !((!info.size || tg_file_read_at(file, info.size - 1, &last, 1, &got, error)) &&
                (last == '\n' || tg_file_write(file, "\n", 1, error)) &&
                tg_file_write(file, lines, size, error) && (!flush || tg_file_sync(file, error))))
        ok = tg_error_context(error, "%s", path);
    tg_file_close(&file);
    return ok;
}
