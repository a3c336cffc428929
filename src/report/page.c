#include "report/page.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { LABEL_START = 2, LABEL_WIDTH = 8, INDENT = 11 }; /* of a row */
/* GitHub's parser takes no more than 80 for a code span, and any 255 close a block. */
enum { MOST_BACKTICKS = 64 };

/* Where `size` more bytes and a NUL may be written, or NULL. */
static char *make_room(tg_page *page, size_t size) {
    if (!page->failed && page->length + size >= page->capacity) {
        size_t capacity = 2 * (page->length + size) + 4096;
        char *larger = realloc(page->data, capacity);
        page->failed = !larger;
        page->data = larger ? larger : page->data;
        page->capacity = capacity;
    }
    return page->failed ? NULL : page->data + page->length;
}

static void add_bytes(tg_page *page, const char *bytes, size_t size) {
    char *end = make_room(page, size);
    if (!end)
        return;
    memcpy(end, bytes, size);
    end[size] = '\0';
    page->length += size;
}

void tg_page_add(tg_page *page, const char *format, ...) {
    for (size_t size = 256, room = 0; size >= room;) {
        char *end = make_room(page, size);
        if (!end)
            return;
        va_list arguments;
        va_start(arguments, format);
        room = page->capacity - page->length;
        size = (size_t)vsnprintf(end, room, format, arguments);
        va_end(arguments);
        page->length += size < room ? size : 0;
    }
}

/* Characters that reorder, break or hide what a reader sees. */
static bool is_invisible(uint32_t code) {
    return code == 0x61C || code == 0x200B || code == 0x200E || code == 0x200F ||
           (code >= 0x2028 && code <= 0x202E) || (code >= 0x2060 && code <= 0x206F) || code == 0xFEFF ||
           (code >= 0xE0000 && code <= 0xE007F);
}

/* `text` is clean. */
static void add_visibly(tg_page *page, const char *text, size_t size) {
    size_t plain = 0;
    for (size_t at = 0, backticks = 0; at < size; at++) {
        unsigned char first = (unsigned char)text[at];
        if ((backticks = first == '`' ? backticks + 1 : 0) == MOST_BACKTICKS) {
            add_bytes(page, text + plain, at - plain);
            tg_page_add(page, "[U+0060]");
            plain = at + 1;
            backticks = 0;
        }
        if (first < 0xC0)
            continue;
        size_t length = first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : 2;
        uint32_t code = first & (0x7Fu >> length);
        for (size_t i = 1; i < length && at + i < size; i++)
            code = code << 6 | ((unsigned char)text[at + i] & 0x3F);
        if (at + length > size || !is_invisible(code))
            continue;
        add_bytes(page, text + plain, at - plain);
        tg_page_add(page, "[U+%04X]", (unsigned)code);
        plain = at + length;
    }
    add_bytes(page, text + plain, size - plain);
}

/* Cleaning comes first, since a colour code can split a secret; and cutting last, since half of one has no
 * shape. The caller frees the result, which is NULL when memory has run out. */
static char *prepare(tg_page *page, const char *raw, bool is_line) {
    size_t size = strlen(raw);
    char *buffer = malloc(size + 1);
    tg_page result = {.failed = !buffer};
    if (buffer) {
        tg_text clean = tg_text_over(buffer, size + 1);
        tg_text_add_clean(&clean, raw, size);
        const char *text = tg_scrub(page->scrubber, buffer);
        size = strlen(text);
        size_t head = size > page->longest ? tg_text_character_start(text, page->longest / 2) : size;
        add_visibly(&result, text, head);
        if (head < size) {
            size_t tail = tg_text_character_start(text, size - page->longest / 2);
            tg_page_add(&result, "\n[%s left out]\n", tg_text_size(tail - head).text);
            add_visibly(&result, text + tail, size - tail);
        }
    }
    free(buffer);
    if (result.failed) {
        page->failed = true;
        free(result.data);
        return NULL;
    }
    for (char *gap = result.data; is_line && (gap = strpbrk(gap, "\n\t"));)
        *gap = ' ';
    return result.data;
}

static void add_escaped(tg_page *page, const char *text, size_t size) {
    size_t plain = 0;
    for (size_t at = 0; at < size; at++) {
        const char *entity = text[at] == '<'   ? "&lt;"
                             : text[at] == '>' ? "&gt;"
                             : text[at] == '&' ? "&amp;"
                                               : NULL;
        if (!entity)
            continue;
        add_bytes(page, text + plain, at - plain);
        add_bytes(page, entity, strlen(entity));
        plain = at + 1;
    }
    add_bytes(page, text + plain, size - plain);
}

/* More backticks than `text` has in a row, so that nothing in it can close them. */
static void add_fence(tg_page *page, const char *text, size_t size, size_t least) {
    for (size_t at = 0, run = 0; at < size; at++)
        if ((run = text[at] == '`' ? run + 1 : 0) == least)
            least++;
    while (least--)
        add_bytes(page, "`", 1);
}

static void add_code(tg_page *page, const char *text, size_t size) {
    if (page->form == TG_PAGE_HTML) {
        tg_page_add(page, "<code>");
        add_escaped(page, text, size);
        tg_page_add(page, "</code>");
    } else if (size) {
        const char *padding = text[0] == '`' || text[size - 1] == '`' ? " " : "";
        add_fence(page, text, size, 1);
        tg_page_add(page, "%s%.*s%s", padding, (int)size, text, padding);
        add_fence(page, text, size, 1);
    }
}

/* GitHub finds mentions, issues, links and emoji even in escaped text, though never in code. So a word goes
 * as it is only if it has nothing that they, or Markdown itself, could start from. */
static bool is_inert(const char *word, size_t size) {
    for (size_t at = 0; at < size; at++) {
        unsigned char byte = (unsigned char)word[at];
        bool is_inner = at + 1 < size, follows_letter = at > 0 && isalpha((unsigned char)word[at - 1]);
        if ((byte < 0x80 && !isalnum(byte) && !strchr(",.;:()'\"%-/=+?!", byte)) ||
            (byte == ':' && is_inner) ||
            (is_inner && follows_letter && byte == '.' && isalnum((unsigned char)word[at + 1])) ||
            (is_inner && follows_letter && byte == '-' && isdigit((unsigned char)word[at + 1])))
            return false;
    }
    return true;
}

/* In `word`, the length of a code span that fills it but for punctuation; or 0. */
static size_t span_length(const char *word) {
    const char *close = word[0] == '`' ? strchr(word + 1, '`') : NULL;
    return close && close > word + 1 && is_inert(close + 1, strcspn(close + 1, " "))
               ? (size_t)(close - word) + 1
               : 0;
}

void tg_page_prose(tg_page *page, const char *text) {
    char *line = prepare(page, text, true);
    for (const char *word = line; word && *word;) {
        size_t opening = *word == '(', span = span_length(word + opening);
        if (span) {
            add_bytes(page, word, opening);
            add_code(page, word + opening + 1, span - 2);
            word += opening + span;
        }
        size_t size = strcspn(word, " "), core = size;
        while (core > 0 && strchr(",.;:", word[core - 1]))
            core--;
        if (page->form == TG_PAGE_HTML) {
            add_escaped(page, word, size);
        } else if (is_inert(word, size)) {
            add_bytes(page, word, size);
        } else {
            add_code(page, word, core);
            add_bytes(page, word + core, size - core);
        }
        word += size;
        add_bytes(page, " ", *word == ' ');
        word += strspn(word, " ");
    }
    free(line);
}

void tg_page_code(tg_page *page, const char *text) {
    char *line = prepare(page, text, true);
    if (line)
        add_code(page, line, strlen(line));
    free(line);
}

void tg_page_block(tg_page *page, const char *text) {
    char *lines = prepare(page, text, false);
    if (!lines)
        return;
    size_t size = strlen(lines);
    while (size > 0 && lines[size - 1] == '\n')
        size--;
    if (page->form == TG_PAGE_HTML) {
        tg_page_add(page, "<pre>");
        add_escaped(page, lines, size);
        tg_page_add(page, "</pre>\n");
    } else {
        add_fence(page, lines, size, 3);
        tg_page_add(page, "text\n%.*s\n", (int)size, lines);
        add_fence(page, lines, size, 3);
        tg_page_add(page, "\n\n");
    }
    free(lines);
}

/* A row without a label has that of the row above. */
static void begin_row(tg_page *page, const char *row, size_t indent, char label[LABEL_WIDTH + 1]) {
    size_t length = indent ? strspn(row + LABEL_START, "abcdefghijklmnopqrstuvwxyz ") : 0;
    for (length = length < LABEL_WIDTH ? length : LABEL_WIDTH;
         length > 0 && row[LABEL_START + length - 1] == ' ';)
        length--;
    if (length)
        tg_text_format(label, LABEL_WIDTH + 1, "%c%.*s", toupper(row[LABEL_START]), (int)length - 1,
                       row + LABEL_START + 1);
    if (page->form == TG_PAGE_MARKDOWN)
        tg_page_add(page, "- **%s:** ", label);
    else if (length)
        tg_page_add(page, "<dt>%s</dt><dd>", label);
    else
        tg_page_add(page, "<dd>");
}

void tg_page_rows(tg_page *page, const char *text) {
    bool is_html = page->form == TG_PAGE_HTML;
    char label[LABEL_WIDTH + 1] = "Note", sentence[4096];
    tg_page_add(page, "%s", is_html ? "<dl>" : "");
    for (size_t size; *text; text += size + (text[size] == '\n')) {
        size = strcspn(text, "\n");
        /* A name with a line break in it makes a row of its own, which is not indented. */
        size_t indent =
            size > INDENT && tg_text_starts_with(text, "  ") && text[INDENT - 1] == ' ' ? INDENT : 0;
        begin_row(page, text, indent, label);
        TG_FORMAT(sentence, "%.*s", (int)(size - indent), text + indent);
        tg_page_prose(page, sentence);
        tg_page_add(page, "%s", is_html ? "</dd>" : "\n");
    }
    tg_page_add(page, "%s", is_html ? "</dl>\n" : "\n");
}
