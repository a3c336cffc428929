#include "ledger/lines.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"

enum { WINDOW = 4 << 20 };

typedef TG_ARRAY(uint64_t) hashes;

typedef struct {
    size_t length; /* with its newline */
    int digits;
    uint64_t exact, shape; /* the second passes over numbers */
} line;

static line read_line(const char *start, const char *end) {
    const char *newline = memchr(start, '\n', (size_t)(end - start));
    line found = {.length = (size_t)((newline ? newline + 1 : end) - start), .shape = ~TG_HASH_START};
    found.exact = tg_text_hash(TG_HASH_START, start, found.length);
    for (const char *at = start; at < start + found.length; at++) {
        found.digits += *at >= '0' && *at <= '9';
        if (!strchr("0123456789.- ", *at))
            found.shape = tg_text_hash(found.shape, at, 1);
    }
    return found;
}

static void add_window(hashes *known, tg_piece window, uint64_t alike_before, char *buffer) {
    size_t size;
    tg_file_read_part(window.path, window.start, buffer, (size_t)(window.end - window.start), &size, NULL);
    for (size_t at = 0; at < size;) {
        line found = read_line(buffer + at, buffer + size);
        if (!TG_ARRAY_ADD(*known, found.exact) ||
            (window.start + at < alike_before && !TG_ARRAY_ADD(*known, found.shape)))
            return;
        at += found.length;
    }
}

static int by_value(const void *one, const void *other) {
    uint64_t first = *(const uint64_t *)one, second = *(const uint64_t *)other;
    return (first > second) - (first < second);
}

static bool has(const hashes *known, uint64_t hash) {
    return known->count && bsearch(&hash, known->items, known->count, sizeof hash, by_value);
}

char *tg_lines_new(tg_piece added, tg_piece log, tg_likeness likeness, size_t *size) {
    char *buffer = added.end - added.start <= WINDOW ? malloc(WINDOW) : NULL;
    hashes known = {0};
    size_t read = 0;
    *size = 0;
    if (!buffer || added.start == added.end)
        return buffer;
    uint64_t middle = log.end > WINDOW ? WINDOW : log.end;
    add_window(&known, (tg_piece){log.path, 0, middle}, likeness.alike_before, buffer);
    add_window(&known, (tg_piece){log.path, log.end - middle > WINDOW ? log.end - WINDOW : middle, log.end},
               likeness.alike_before, buffer);
    if (known.count)
        qsort(known.items, known.count, sizeof *known.items, by_value);
    if (!tg_file_read_part(added.path, added.start, buffer, (size_t)(added.end - added.start), &read, NULL)) {
        free(buffer);
        buffer = NULL;
    }
    size_t repeated = 0;
    for (size_t at = 0; buffer && at < read;) {
        line found = read_line(buffer + at, buffer + read);
        bool is_repeat =
            has(&known, found.exact) || (found.digits >= likeness.least_digits && has(&known, found.shape));
        if (likeness.only_leading && !is_repeat)
            break;
        at += found.length;
        repeated = found.digits || repeated ? at : 0;
        if (!is_repeat) {
            memmove(buffer + *size, buffer + at - found.length, found.length);
            *size += found.length;
        }
    }
    if (buffer && likeness.only_leading)
        memmove(buffer, buffer + repeated, *size = read - repeated);
    free(known.items);
    return buffer;
}
