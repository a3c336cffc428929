#include "model/remedy.h"

#include <string.h>

#include "base/text.h"

const char *tg_trial_state_name(int state) {
    static const char *const names[] = {"preset",    "trying",  "cured",     "helped",
                                        "unproven",  "failed",  "backfired", "ineffective",
                                        "withdrawn", "advised", NULL};
    return names[state];
}

const char *tg_effect_name(int effect) {
    static const char *const names[] = {"unknown", "taken", "none", NULL};
    return names[effect];
}

const char *tg_remedy_mode_name(int mode) {
    static const char *const names[] = {"auto", "advise", "off", NULL};
    return names[mode];
}

bool tg_offer_parse(tg_offer *offer, const char *word) {
    int length = (int)strcspn(word, "=");
    return TG_FORMAT(offer->name, "%.*s", length, word) &&
           TG_FORMAT(offer->argument, "%s", word[length] ? word + length + 1 : "") && length > 0 &&
           !strpbrk(word, " \t\r\n");
}
