/* Bytes to lines: encodings, line ends, terminal codes, and lines without end. */
#include "evidence/reader.h"

#include <stdlib.h>
#include <string.h>

#include "evidence/events.h"

/* A longer line is read in windows that overlap, so that no message falls between two. */
enum { WINDOW = 4096, OVERLAP = 512 };

typedef enum { UNDECIDED, UTF8, UTF16_LITTLE, UTF16_BIG } encoding;
typedef enum { IN_TEXT, IN_ESCAPE, IN_SEQUENCE, IN_STRING } terminal_state;

struct tg_reader {
    tg_log_events events;
    encoding encoding;
    bool has_half; /* of a byte order mark, or of a UTF-16 unit */
    unsigned char half;
    terminal_state state;
    tg_line line;
    char window[WINDOW];
};

tg_reader *tg_reader_new(void) {
    tg_reader *reader = calloc(1, sizeof *reader);
    if (!reader || !tg_log_events_start(&reader->events)) {
        free(reader);
        return NULL;
    }
    reader->line = (tg_line){.text = reader->window, .number = 1};
    return reader;
}

void tg_reader_start_at(tg_reader *reader, int64_t line) {
    reader->line.number = line;
}

void tg_reader_free(tg_reader *reader) {
    if (reader)
        tg_log_events_stop(&reader->events);
    free(reader);
}

static void end_line(tg_reader *reader) {
    tg_line *line = &reader->line;
    while (line->length > 0 && line->text[line->length - 1] == ' ')
        line->length--;
    if (line->length > 0)
        tg_log_events_read(&reader->events, line);
    line->position += line->length;
    line->length = 0;
    line->continued = false;
    reader->state = IN_TEXT;
}

static void add_text(tg_reader *reader, const unsigned char *bytes, size_t size) {
    tg_line *line = &reader->line;
    while (size > 0) {
        if (line->length == WINDOW) {
            tg_log_events_read(&reader->events, line);
            memcpy(reader->window, reader->window + WINDOW - OVERLAP, OVERLAP);
            line->position += WINDOW - OVERLAP;
            line->length = OVERLAP;
            line->continued = true;
        }
        size_t part = size < WINDOW - line->length ? size : WINDOW - line->length;
        memcpy(reader->window + line->length, bytes, part);
        line->length += part;
        bytes += part;
        size -= part;
    }
}

/* How many bytes come before the first control character. Looks at eight at a time. */
static size_t text_length(const unsigned char *bytes, size_t size) {
    const uint64_t ones = UINT64_MAX / 255;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        if ((word - ones * ' ') & ~word & ones * 0x80)
            break;
    }
    while (at < size && bytes[at] >= ' ')
        at++;
    return at;
}

/* A control character, or a byte of an escape sequence. A progress bar's carriage return ends what is read
 * together, but keeps the line's number, as an editor would. */
static void add_control(tg_reader *reader, unsigned char byte) {
    if (byte == '\n' || byte == '\r') {
        end_line(reader);
        reader->line.number += byte == '\n';
    } else if (byte == '\033') {
        reader->state = IN_ESCAPE;
    } else if (reader->state == IN_ESCAPE && byte >= '0') {
        reader->state = byte == '[' ? IN_SEQUENCE : byte == ']' ? IN_STRING : IN_TEXT;
    } else if ((reader->state == IN_SEQUENCE && byte >= '@') || byte == '\a') {
        reader->state = IN_TEXT;
    } else if (reader->state == IN_TEXT && byte == '\t') {
        add_text(reader, (const unsigned char *)" ", 1);
    }
}

static void feed_utf8(tg_reader *reader, const unsigned char *bytes, size_t size) {
    for (size_t at = 0; at < size;) {
        if (reader->state == IN_TEXT) {
            size_t length = text_length(bytes + at, size - at);
            add_text(reader, bytes + at, length);
            at += length;
        }
        if (at < size)
            add_control(reader, bytes[at++]);
    }
}

/* Windows PowerShell's `>` writes UTF-16. No rule looks past the basic plane, so a surrogate becomes '?'. */
static void feed_utf16(tg_reader *reader, const unsigned char *bytes, size_t size) {
    unsigned char text[1024];
    size_t length = 0;
    for (size_t at = 0; at < size; at++) {
        reader->has_half = !reader->has_half;
        if (reader->has_half) {
            reader->half = bytes[at];
            continue;
        }
        unsigned first = reader->half, second = bytes[at];
        unsigned unit = reader->encoding == UTF16_LITTLE ? second << 8 | first : first << 8 | second;
        if (unit < 0x80 || (unit >= 0xD800 && unit <= 0xDFFF)) {
            text[length++] = (unsigned char)(unit < 0x80 ? unit : '?');
        } else {
            text[length++] = (unsigned char)(unit < 0x800 ? 0xC0 | unit >> 6 : 0xE0 | unit >> 12);
            if (unit >= 0x800)
                text[length++] = (unsigned char)(0x80 | (unit >> 6 & 0x3F));
            text[length++] = (unsigned char)(0x80 | (unit & 0x3F));
        }
        if (length + 3 > sizeof text) {
            feed_utf8(reader, text, length);
            length = 0;
        }
    }
    feed_utf8(reader, text, length);
}

void tg_reader_feed(tg_reader *reader, const void *bytes, size_t size) {
    const unsigned char *next = bytes;
    for (; reader->encoding == UNDECIDED && size > 0; next++, size--) {
        reader->has_half = !reader->has_half;
        if (reader->has_half) {
            reader->half = *next;
            continue;
        }
        unsigned char start[] = {reader->half, *next};
        reader->encoding = memcmp(start, "\xFF\xFE", 2) == 0   ? UTF16_LITTLE
                           : memcmp(start, "\xFE\xFF", 2) == 0 ? UTF16_BIG
                                                               : UTF8;
        if (reader->encoding == UTF8)
            feed_utf8(reader, start, sizeof start);
    }
    if (reader->encoding == UTF8)
        feed_utf8(reader, next, size);
    else
        feed_utf16(reader, next, size);
}

const tg_evidence *tg_reader_finish(tg_reader *reader) {
    end_line(reader);
    return &reader->events.evidence;
}
