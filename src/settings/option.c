#include "settings/option.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/words.h"

enum { MOST_REPEATS = 16, MOST_TARGETS = 128 };

static bool choose(const tg_option *option, const char *value, tg_error *error) {
    tg_text known = TG_TEXT_OF(200);
    for (int number = 0; option->names(number); number++) {
        if (strcmp(value, option->names(number)) == 0) {
            *option->choice = number;
            return true;
        }
        tg_text_add(&known, "%s%s",
                    !number                     ? ""
                    : option->names(number + 1) ? ", "
                                                : " or ",
                    option->names(number));
    }
    return tg_fail(error, TG_ERROR_OTHER, "takes %s, not '%s'", known.data, value);
}

bool tg_option_store(const tg_option *option, const char *value, tg_error *error) {
    char *end;
    double number = strtod(value, &end);
    bool is_number = end != value && !*end && isfinite(number);
    if (option->text) {
        *option->text = value;
    } else if (option->choice) {
        return choose(option, value, error);
    } else if (option->positive) {
        if (!is_number || number <= 0)
            return tg_fail(error, TG_ERROR_OTHER, "takes a number above 0, not '%s'", value);
        *option->positive = number;
    } else if (option->count) {
        if (!is_number || number < 0 || number > INT_MAX || number != floor(number))
            return tg_fail(error, TG_ERROR_OTHER, "takes a whole number from 0 up, not '%s'", value);
        *option->count = (int)number;
    } else if (tg_words_count(*option->list) == MOST_REPEATS) {
        return tg_fail(error, TG_ERROR_OTHER, "can be given %d times at most", MOST_REPEATS);
    } else {
        return tg_words_add(option->list, "%s", value) || tg_fail_no_memory(error);
    }
    return true;
}

void *tg_option_target(const tg_option *option) {
    void *const pointers[] = {option->flag, (void *)option->text, option->positive, option->count,
                              option->list};
    for (size_t i = 0; i < TG_COUNT(pointers); i++)
        if (pointers[i])
            return pointers[i];
    return option->choice;
}

tg_source *tg_option_source(const tg_option *option) {
    static struct {
        const void *target;
        tg_source source;
    } known[MOST_TARGETS];
    size_t at = 0;
    while (at < MOST_TARGETS - 1 && known[at].target && known[at].target != tg_option_target(option))
        at++;
    known[at].target = tg_option_target(option);
    return &known[at].source;
}

const char *tg_option_default(const tg_option *option) {
    return option->preset ? option->preset : option->usual;
}
