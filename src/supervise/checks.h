/* The doctor's part in a run (docs/hardware.md). Both checks block the event loop's thread, so they belong
 * between attempts. */
#pragma once

#include "supervise/run.h"

/* Before the first attempt. Silent unless something is wrong. */
void tg_checks_before(tg_run *run);
/* Once the newest attempt has its verdict: tests a part that it suspects, unless that was done lately, and
 * takes the result into the verdict. A stop signal ends the test, and stays in the mailbox. */
void tg_checks_after(tg_run *run);
/* Writes the evidence sheet into the run's folder, and says so. `cpu` is of the core at fault, or -1. */
void tg_checks_write_sheet(tg_run *run, int cpu);
