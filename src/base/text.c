#include "base/text.h"

#include <stdio.h>
#include <string.h>

tg_text tg_text_over(char *buffer, size_t capacity) {
    buffer[0] = '\0';
    return (tg_text){.data = buffer, .capacity = capacity};
}

static bool is_continuation(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

/* The length of the well-formed, printable character at `bytes`, or 0. */
static size_t character_length(const char *bytes, size_t size) {
    unsigned char first = (unsigned char)bytes[0];
    if (first < 0x80)
        return (first >= ' ' && first != 0x7F) || first == '\n' || first == '\t';
    size_t length = first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : 2;
    if (first < 0xC2 || first > 0xF4 || length > size)
        return 0;
    uint32_t code = first & (0x7Fu >> length);
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation(bytes[i]))
            return 0;
        code = code << 6 | ((unsigned char)bytes[i] & 0x3F);
    }
    static const uint32_t lowest[] = {0, 0, 0xA0 /* past the C1 controls */, 0x800, 0x10000};
    return code >= lowest[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? length : 0;
}

/* Ends a full buffer on a whole character. */
static void mark_cut(tg_text *text) {
    size_t end = text->capacity - 1, start = end;
    while (start > 0 && end - start < 3 && is_continuation(text->data[start - 1]))
        start--;
    if (start > 0 && (unsigned char)text->data[start - 1] >= 0xC0 &&
        !character_length(text->data + start - 1, end - start + 1))
        end = start - 1;
    text->length = end;
    text->data[end] = '\0';
    text->cut = true;
}

void tg_text_add_list(tg_text *text, const char *format, va_list arguments) {
    if (text->cut)
        return;
    size_t room = text->capacity - text->length;
    int length = vsnprintf(text->data + text->length, room, format, arguments);
    if (length >= 0 && (size_t)length < room)
        text->length += (size_t)length;
    else
        mark_cut(text);
}

void tg_text_add(tg_text *text, const char *format, ...) {
    TG_TEXT_ADD_ARGUMENTS(text, format);
}

bool tg_text_format(char *buffer, size_t capacity, const char *format, ...) {
    tg_text text = tg_text_over(buffer, capacity);
    TG_TEXT_ADD_ARGUMENTS(&text, format);
    return !text.cut;
}

void tg_text_add_bytes(tg_text *text, const char *bytes, size_t size) {
    if (text->cut)
        return;
    size_t room = text->capacity - text->length - 1;
    memcpy(text->data + text->length, bytes, size < room ? size : room);
    if (size > room) {
        mark_cut(text);
        return;
    }
    text->length += size;
    text->data[text->length] = '\0';
}

/* The length of the control sequence (ESC [ parameters letter) at `bytes`, or 0. */
static size_t escape_length(const char *bytes, size_t size) {
    if (size < 3 || bytes[0] != '\033' || bytes[1] != '[')
        return 0;
    size_t at = 2;
    while (at < size && bytes[at] >= ' ' && bytes[at] < '@')
        at++;
    return at < size && bytes[at] >= '@' && bytes[at] <= '~' ? at + 1 : 0;
}

void tg_text_add_clean(tg_text *text, const char *bytes, size_t size) {
    for (size_t at = 0, length; at < size && !text->cut; at += length) {
        if ((length = character_length(bytes + at, size - at))) {
            tg_text_add_bytes(text, bytes + at, length);
        } else if (!(length = escape_length(bytes + at, size - at))) {
            length = 1;
            if (bytes[at] != '\r' || at + 1 == size || bytes[at + 1] != '\n')
                tg_text_add_bytes(text, "?", 1);
        }
    }
}

void tg_text_copy_clean(char *buffer, size_t capacity, const char *string) {
    tg_text text = tg_text_over(buffer, capacity);
    tg_text_add_clean(&text, string, strlen(string));
}

size_t tg_text_character_start(const char *text, size_t at) {
    while (at > 0 && is_continuation(text[at]))
        at--;
    return at;
}

void tg_text_join_lines(char *text) {
    while ((text = strchr(text, '\n')))
        *text = ' ';
}

bool tg_text_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool tg_text_ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

int tg_text_find_name(const char *name, tg_names *names) {
    for (int value = 0; names(value); value++)
        if (strcmp(name, names(value)) == 0)
            return value;
    return -1;
}

const char *tg_plural(int64_t count) {
    return count == 1 ? "" : "s";
}

tg_figure tg_text_count(int64_t count) {
    tg_figure plain, figure;
    TG_FORMAT(plain.text, "%lld", (long long)count);
    tg_text text = TG_TEXT(figure.text);
    for (size_t at = 0, length = strlen(plain.text); at < length; at++) {
        if (at > (count < 0 ? 1u : 0u) && (length - at) % 3 == 0)
            tg_text_add_bytes(&text, ",", 1);
        tg_text_add_bytes(&text, plain.text + at, 1);
    }
    return figure;
}

tg_figure tg_text_duration(double seconds) {
    tg_figure figure;
    long long minutes = seconds > 0 && seconds < 1e12 ? (long long)(seconds / 60 + 0.5) : 0;
    int decimals = seconds < 9.95;
    if (seconds < 120)
        TG_FORMAT(figure.text, "%.*f s", decimals, seconds > 0 ? seconds : 0);
    else if (minutes < 60)
        TG_FORMAT(figure.text, "%lld min", minutes);
    else
        TG_FORMAT(figure.text, "%lld h %lld min", minutes / 60, minutes % 60);
    return figure;
}

tg_figure tg_text_size(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 999.95; unit++)
        size /= 1000;
    tg_figure figure;
    TG_FORMAT(figure.text, "%.*f %s", unit > 0, size, units[unit]);
    return figure;
}

uint64_t tg_text_hash(uint64_t hash, const void *bytes, size_t size) {
    for (size_t at = 0; at < size; at++)
        hash = (hash ^ ((const unsigned char *)bytes)[at]) * UINT64_C(1099511628211);
    return hash;
}
