#include "base/words.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t tg_words_count(char *const *words) {
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

bool tg_words_add(char ***words, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1, count = tg_words_count(*words);
    va_end(arguments);
    char **longer = realloc(*words, (count + 2) * sizeof *longer);
    if (!longer)
        return false;
    *words = longer;
    longer[count + 1] = NULL;
    if (!(longer[count] = malloc(size)))
        return false;
    va_start(arguments, format);
    vsnprintf(longer[count], size, format, arguments);
    va_end(arguments);
    return true;
}

bool tg_words_has(char *const *words, const char *word) {
    while (words && *words && strcmp(*words, word) != 0)
        words++;
    return words && *words;
}

void tg_words_free(char ***words) {
    for (size_t i = 0; *words && (*words)[i]; i++)
        free((*words)[i]);
    free(*words);
    *words = NULL;
}

bool tg_words_split(char ***words, const char *line, tg_error *error) {
    static const char blanks[] = " \t\r\n";
    for (const char *at = line; *(at += strspn(at, blanks));) {
        char word[8192], quote = 0;
        tg_text text = TG_TEXT(word);
        for (; *at && (quote || !strchr(blanks, *at)); at++) {
            if (*at == '\\' && quote != '\'' && at[1] && strchr(quote ? "\"" : "\"' ", at[1]))
                tg_text_add_bytes(&text, ++at, 1);
            else if (*at == quote)
                quote = 0;
            else if (!quote && (*at == '"' || *at == '\''))
                quote = *at;
            else
                tg_text_add_bytes(&text, at, 1);
        }
        if (quote)
            return tg_fail(error, TG_ERROR_OTHER, "a %c is never closed", quote);
        if (text.cut)
            return tg_fail(error, TG_ERROR_OTHER, "a word is over %zu bytes", sizeof word - 1);
        if (!tg_words_add(words, "%s", word))
            return tg_fail_no_memory(error);
    }
    return true;
}
