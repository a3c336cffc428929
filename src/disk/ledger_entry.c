#include "disk/ledger_entry.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/clock.h"

static const char *const kind_names[TG_ENTRY_BLANK] = {
    "trainguard-files", "append",   "replace", "size",  "folder", "mark",
    "secured",          "rejoin",   "undone",  "leave", "aside",  "lost",
    "reading",          "finished", "origin",  "seam",  "piped",  "held"};
enum { NUMBERS = 7, WORDS = NUMBERS + 4 };

static void add_word(tg_text *line, const char *word) {
    tg_text_add_bytes(line, " =", 2); /* which keeps an empty word a word */
    while (word && *word) {
        size_t plain = strcspn(word, "% \n");
        tg_text_add_bytes(line, word, plain);
        word += plain;
        if (*word)
            tg_text_add(line, "%%%02X", *word++);
    }
}

bool tg_entry_write(tg_file file, tg_entry entry, tg_error *error) {
    tg_text line = TG_TEXT_OF(3 * TG_PATH_MAX);
    if (entry.kind == TG_ENTRY_BLANK)
        return tg_file_write(file, "\n", 1, error);
    /* The newline comes first, so that a line which a full disk cut short spoils no other. */
    tg_text_add(&line, "\n%s %d %d %d %lld %lld %lld %lld", kind_names[entry.kind], (int)entry.attempt,
                (int)entry.rank, (int)entry.flags, (long long)entry.pid, (long long)entry.step,
                (long long)(entry.time_ns ? entry.time_ns : (int64_t)(tg_clock_wall() * 1e9)),
                (long long)entry.size);
    add_word(&line, entry.name);
    add_word(&line, entry.path);
    tg_text_add(&line, " .");
    if (line.cut)
        return tg_fail(error, TG_ERROR_OTHER, "a path is too long to note: %.200s...", entry.path);
    return tg_file_write(file, line.data, line.length, error);
}

bool tg_ledger_add(const char *folder, tg_entry entry, tg_error *error) {
    char file[TG_PATH_MAX];
    tg_file opened = TG_NO_FILE;
    bool ok = tg_path_join(file, folder, TG_LEDGER_FILE, error) &&
              tg_file_open(&opened, file, TG_OPEN_APPEND, error) && tg_entry_write(opened, entry, error);
    tg_file_close(&opened);
    return ok;
}

static const char *decode(char *word) {
    char *to = word;
    for (const char *from = word + (*word == '='); *from; from++) {
        bool is_escape = from[0] == '%' && from[1] && from[2];
        *to++ = (char)(is_escape ? strtol((char[]){from[1], from[2], '\0'}, NULL, 16) : *from);
        from += is_escape ? 2 : 0;
    }
    *to = '\0';
    return word;
}

bool tg_entry_parse(char *line, tg_entry *entry) {
    char *words[WORDS] = {line};
    for (int at = 1; at < WORDS; at++) {
        char *blank = strchr(words[at - 1], ' ');
        if (!blank)
            return false;
        *blank = '\0';
        words[at] = blank + 1;
    }
    int64_t numbers[NUMBERS];
    for (int at = 0; at < NUMBERS; at++)
        numbers[at] = strtoll(words[at + 1], NULL, 10);
    *entry = (tg_entry){.attempt = (int32_t)numbers[0],
                        .rank = (int32_t)numbers[1],
                        .flags = (int32_t)numbers[2],
                        .pid = numbers[3],
                        .step = numbers[4],
                        .time_ns = numbers[5],
                        .size = numbers[6],
                        .name = decode(words[NUMBERS + 1]),
                        .path = decode(words[NUMBERS + 2])};
    while (entry->kind < TG_ENTRY_BLANK && strcmp(kind_names[entry->kind], line) != 0)
        entry->kind++;
    return entry->kind < TG_ENTRY_BLANK && strcmp(words[WORDS - 1], ".") == 0;
}
