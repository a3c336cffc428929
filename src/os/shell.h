/* The customs of the system's shell. */
#pragma once

#include "base/text.h"

/* Adds `word` so that it can be pasted into sh, or into PowerShell. */
void tg_shell_quote(tg_text *text, const char *word);
/* Adds a whole command line (base/words.h) in the same way. */
void tg_shell_quote_all(tg_text *text, char *const *words);
/* Puts a variable's name in capitals, where the system ignores its case. */
void tg_shell_fold_name(char *name);
