/* The supervisor's half of the remedies for a wait on the GPU: when they apply, and getting the injected
 * library (src/inject) into the job. */
#pragma once

#include "remedy/remedies.h"

/* Adds to a list of words, if this attempt needs the library and the user has injected none. */
bool tg_injection_variables(char ***variables, tg_remedies *remedies);
/* Offers those remedies if the last attempt hung or faulted in the GPU's driver. `spun_there` is what the
 * last look into its silence saw. */
void tg_injection_offer(const tg_context *run, bool spun_there);
