#include "report/excerpt.h"

#include <stdlib.h>
#include <string.h>

#include "journal/run_folder.h"

enum { WINDOW = 64 << 10 };

/* In place. Returns the new size. */
static size_t keep_last_states(char *text, size_t size) {
    size_t length = 0, line = 0;
    bool returned = false;
    for (size_t at = 0; at < size; at++) {
        char byte = text[at];
        if (returned && byte != '\r' && byte != '\n')
            length = line;
        if (!(returned = byte == '\r'))
            text[length++] = (char)(byte ? byte : '?');
        if (byte == '\n')
            line = length;
    }
    text[length] = '\0';
    return length;
}

static tg_excerpt read_window(const char *folder, const tg_attempt *attempt, const char *name,
                              bool from_end) {
    char path[TG_PATH_MAX], *text;
    tg_file_info info;
    if (!tg_run_folder_node_path(path, folder, attempt->node, NULL) ||
        !tg_run_folder_attempt_path(path, path, attempt->number, name, NULL) ||
        !tg_file_describe(path, &info, NULL) || info.kind != TG_FILE_REGULAR || !(text = malloc(WINDOW + 1)))
        return (tg_excerpt){0};
    size_t size;
    tg_file_read_part(path, from_end && info.size > WINDOW ? info.size - WINDOW : 0, text, WINDOW, &size,
                      NULL);
    keep_last_states(text, size);
    if (text[strspn(text, " \t\n")])
        return (tg_excerpt){text, info.size <= WINDOW};
    free(text);
    return (tg_excerpt){0};
}

/* Both cut between lines or, in one long line, between words: half a secret would not be recognised. */
tg_excerpt tg_excerpt_start(const char *folder, const tg_attempt *attempt, const char *name, size_t most) {
    tg_excerpt excerpt = read_window(folder, attempt, name, false);
    char *text = excerpt.text;
    if (!text || (excerpt.is_whole && strlen(text) <= most))
        return excerpt;
    char *cut = strlen(text) > most ? strchr(text + most, '\n') : NULL;
    if (!cut && !excerpt.is_whole && !(cut = strrchr(text, '\n')) && !(cut = strrchr(text, ' ')))
        cut = text;
    if (cut && (cut[1] || !excerpt.is_whole)) {
        *cut = '\0';
        excerpt.is_whole = false;
    }
    return excerpt;
}

tg_excerpt tg_excerpt_end(const char *folder, const tg_attempt *attempt, const char *name, size_t most) {
    tg_excerpt excerpt = read_window(folder, attempt, name, true);
    char *text = excerpt.text;
    if (!text)
        return excerpt;
    size_t size = strlen(text), start = size > most ? size - most : 0;
    while (start > 0 && text[start - 1] != '\n')
        start--;
    size_t first_line = strcspn(text + start, "\n") + 1;
    bool has_more_lines = start + first_line < size;
    if (has_more_lines && (size - start > most || (start == 0 && !excerpt.is_whole)))
        start += first_line;
    else if (start == 0 && !excerpt.is_whole)
        start = strcspn(text, " ");
    memmove(text, text + start, size - start + 1);
    excerpt.is_whole &= start == 0;
    return excerpt;
}

tg_excerpt tg_excerpt_stacks(const char *folder, const tg_attempt *attempt, size_t most, const char **name) {
    *name = attempt->outcome.ended == TG_ENDED_HANG ? "stacks.txt" : "crash.txt";
    return tg_excerpt_start(folder, attempt, *name, most);
}
