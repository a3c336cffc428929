/* Runs the script that the job wrote for its failed operation, in a fresh process (docs/reproducer.md). */
#pragma once

#include "channel/channel.h"
#include "supervise/run.h"

/* Takes a TG_EVENT_OPERATION. */
void tg_reproducer_note(tg_run *run, const tg_event *event);
/* Once the last attempt has failed and has its verdict, which this amends. Blocks until the script has ended,
 * its time is up, or the user asks us to stop; that request is left in the mailbox. */
void tg_reproducer_conclude(tg_run *run);
