/* Has our copies give way as the disk fills (store/room.h). And the remedies for a full disk: for a save
 * that the living job holds, and between attempts. */
#pragma once

#include "supervise/action.h"
#include "supervise/attempt.h"

/* Call at each turn of an attempt. */
void tg_disk_turn(tg_live_attempt *attempt, double now);
/* Sees each event from the job, before that is acknowledged. */
void tg_disk_event(tg_live_attempt *attempt, const tg_event *event, double now);
/* Once the attempt's processes have ended. */
void tg_disk_finish(tg_live_attempt *attempt);

/* Offers those that could help the last attempt, which has failed. */
void tg_disk_offer(tg_run *run);
tg_remedy_action tg_disk_drop_generations, tg_disk_wait;
