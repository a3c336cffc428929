/* The doctor's part in a run. Both checks block, so they belong between attempts. */
#pragma once

#include "remedy/fence.h"

/* Call it before the first attempt. It is silent unless something is wrong. */
void tg_hardware_check_before(const tg_context *run);
/* Tests a part that the newest verdict suspects, unless that was done lately, and takes the result into the
 * verdict. A stop signal ends the test, and stays in the queue. */
void tg_hardware_test_suspect(const tg_context *run, tg_fence_keeper *fence);
