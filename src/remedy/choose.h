/* After a failure: offers the remedies that our own readings call for, and carries out the one that is
 * chosen. */
#pragma once

#include "remedy/remedies.h"

/* Call it once the failed attempt has its verdict. */
void tg_remedies_offer(const tg_context *run);
/* Fills in the plan that follows, and puts the plan's remedy in force, which may take a wait. Returns false
 * when the user has asked to stop meanwhile. */
bool tg_remedies_plan(tg_remedies *remedies, tg_plan *plan, tg_signal *stop);
