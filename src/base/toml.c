#include "base/toml.h"

#include <string.h>

#include "base/words.h"

#define BLANKS " \t\r"
#define KEY_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

typedef struct {
    const char *at;
    int line;
    tg_error *error;
} reader;

static bool take(reader *self, const char *text) {
    bool is_next = tg_text_starts_with(self->at, text);
    self->at += is_next ? strlen(text) : 0;
    return is_next;
}

static void skip_space(reader *self, bool across_lines) {
    for (;; self->line++) {
        self->at += strspn(self->at, BLANKS);
        if (*self->at == '#')
            self->at += strcspn(self->at, "\n");
        if (!across_lines || !take(self, "\n"))
            return;
    }
}

/* Only the two escapes that cannot be a slip: "C:\temp\new" is valid TOML, with a tab and a newline in it. */
static bool read_quoted(reader *self, const char *quote, tg_text *value) {
    bool is_long = quote[1] != '\0';
    int first_line = self->line;
    if (is_long && (take(self, "\n") || take(self, "\r\n")))
        self->line++;
    /* Up to two quotes before the closing three belong to the text. */
    while (!(tg_text_starts_with(self->at, quote) && !(is_long && self->at[3] == quote[0]))) {
        if (!*self->at || (*self->at == '\n' && !is_long)) {
            self->line = first_line;
            return tg_fail(self->error, TG_ERROR_OTHER, "a %s is never closed", quote);
        }
        if (quote[0] == '"' && take(self, "\\") && *self->at != '"' && *self->at != '\\')
            return tg_fail(self->error, TG_ERROR_OTHER,
                           "in double quotes, \\ goes only before \" or \\. Put a path in single quotes");
        self->line += *self->at == '\n';
        if (!tg_text_starts_with(self->at, "\r\n"))
            tg_text_add_bytes(value, self->at, 1);
        self->at++;
    }
    return take(self, quote);
}

static bool read_bare(reader *self, const char *key, tg_text *value) {
    size_t length = strcspn(self->at, BLANKS "\n#,]");
    if (!length)
        return tg_fail(self->error, TG_ERROR_OTHER, "%s lacks a value", key);
    bool is_number = strspn(self->at, "0123456789+-._eE") >= length;
    for (const char *end = self->at + length; self->at < end; self->at++)
        if (!is_number || *self->at != '_')
            tg_text_add_bytes(value, self->at, 1);
    return is_number || strcmp(value->data, "true") == 0 || strcmp(value->data, "false") == 0 ||
           tg_fail(self->error, TG_ERROR_OTHER,
                   "the value of %s is not a plain number, true or false. Text goes in straight quotes: %s = "
                   "\"...\"",
                   key, key);
}

static bool read_value(reader *self, tg_toml_entry *entry) {
    static const char *const quotes[] = {"'''", "\"\"\"", "'", "\""};
    tg_text value = TG_TEXT_OF(TG_TOML_LONGEST_VALUE + 1);
    size_t quote = 0;
    while (quote < TG_COUNT(quotes) && !take(self, quotes[quote]))
        quote++;
    if (*self->at == '[' && quote == TG_COUNT(quotes))
        return tg_fail(self->error, TG_ERROR_OTHER, "a list cannot hold a list");
    if (!(quote < TG_COUNT(quotes) ? read_quoted(self, quotes[quote], &value)
                                   : read_bare(self, entry->key, &value)))
        return false;
    if (value.cut)
        return tg_fail(self->error, TG_ERROR_OTHER, "a value is over %d bytes", TG_TOML_LONGEST_VALUE);
    return tg_words_add(&entry->values, "%s", value.data) || tg_fail_no_memory(self->error);
}

static bool read_list(reader *self, tg_toml_entry *entry) {
    for (bool parted = true; skip_space(self, true), !take(self, "]"); parted = take(self, ",")) {
        if (!*self->at || !parted)
            return tg_fail(self->error, TG_ERROR_OTHER, "the list of %s lacks a comma or its ]", entry->key);
        if (tg_words_count(entry->values) == TG_TOML_LONGEST_LIST)
            return tg_fail(self->error, TG_ERROR_OTHER, "the list of %s is too long", entry->key);
        if (!read_value(self, entry))
            return false;
        skip_space(self, true);
    }
    return true;
}

static bool read_entry(reader *self, tg_toml_entry *entry) {
    if (*self->at == '[')
        return tg_fail(self->error, TG_ERROR_OTHER, "the file has no [sections]: remove this line");
    size_t length = strspn(self->at, KEY_LETTERS);
    bool has_key = length && TG_FORMAT(entry->key, "%.*s", (int)length, self->at);
    self->at += length;
    skip_space(self, false);
    if (!has_key || !take(self, "="))
        return tg_fail(self->error, TG_ERROR_OTHER, "expected NAME = VALUE, as in: max-restarts = 5");
    skip_space(self, false);
    entry->is_list = take(self, "[");
    if (!(entry->is_list ? read_list(self, entry) : read_value(self, entry)))
        return false;
    skip_space(self, false);
    return !*self->at || *self->at == '\n' ||
           tg_fail(self->error, TG_ERROR_OTHER, "something follows the value of %s; a comment starts with #",
                   entry->key);
}

bool tg_toml_read(const char *bytes, size_t size, tg_toml_visit *visit, void *context, int *line,
                  tg_error *error) {
    reader self = {bytes, *line = 1, error};
    if (size > TG_TOML_LARGEST)
        return tg_fail(error, TG_ERROR_OTHER, "the file is over %d KiB", TG_TOML_LARGEST >> 10);
    /* After a bare CR, a comment would swallow the rest of the file. */
    for (const char *at = bytes; at < bytes + size; at++)
        if (!*at || (*at == '\r' && !strchr("\r\n", at[1])))
            return tg_fail(
                error, TG_ERROR_OTHER,
                "save the file as UTF-8, not UTF-16, and end its lines in LF or CRLF, not in CR alone");
    take(&self, "\xEF\xBB\xBF");
    while (skip_space(&self, true), *self.at) {
        tg_toml_entry entry = {.line = self.line};
        bool is_read = read_entry(&self, &entry), ok = is_read && visit(context, &entry, error);
        *line = is_read ? entry.line : self.line;
        tg_words_free(&entry.values);
        if (!ok)
            return false;
    }
    return true;
}
