#include "os/shell.h"

void tg_shell_quote_all(tg_text *text, char *const *words) {
    for (size_t i = 0; words && words[i]; i++) {
        tg_text_add(text, "%s", i ? " " : "");
        tg_shell_quote(text, words[i]);
    }
}
