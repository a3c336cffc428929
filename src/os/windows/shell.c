#include "os/shell.h"

#include <string.h>

void tg_shell_quote(tg_text *text, const char *word) {
    if (*word && !strpbrk(word, " \t\r\n\"'$`&|;,<>(){}#@^%")) {
        tg_text_add(text, "%s", word);
    } else if (*word && !strpbrk(word, "\"$`%") && word[strlen(word) - 1] != '\\') {
        tg_text_add(text, "\"%s\"", word); /* which cmd.exe takes too */
    } else {
        tg_text_add(text, "'");
        for (; *word; word++)
            tg_text_add_bytes(text, *word == '\'' ? "''" : word, *word == '\'' ? 2 : 1);
        tg_text_add(text, "'");
    }
}

void tg_shell_fold_name(char *name) {
    _strupr(name);
}
