/* The conditions under which a remedy applies (docs/reference/rules.md): words that must all hold of a failed
 * attempt. `a|b` is either, and `!a` the opposite. Pure. */
#pragma once

#include "model/history.h"
#include "rules/remedies.h"

/* Whether one of `lines`, which end with NULL, holds. `repeated` is what that word stands for. */
bool tg_conditions_hold(const char *const *lines, const tg_remedy *remedy, const tg_attempt *attempt,
                        bool repeated);
/* False when the line has a word that means nothing. */
bool tg_conditions_are_known(const char *line);
