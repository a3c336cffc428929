/* The supervisor's half of the remedies for a wait on the GPU: when they apply, and getting the injected
 * library (src/inject) into the job. */
#pragma once

#include "supervise/run.h"

/* Adds to a list of words, if this attempt needs the library and the user has injected none. */
bool tg_injection_variables(char ***variables, tg_run *run);
/* Offers those remedies if the last attempt hung or faulted in the GPU's driver. `spun_there` is what the
 * last survey of its silence saw. */
void tg_injection_offer(tg_run *run, bool spun_there);
