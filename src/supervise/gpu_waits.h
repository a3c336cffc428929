/* The remedies that wait for a GPU: for another process to release its memory, and for it to answer again. */
#pragma once

#include "supervise/action.h"

/* Offers those that the readings of a failed attempt call for. */
void tg_gpu_waits_offer(tg_attempt *attempt);
tg_remedy_action tg_gpu_waits_for_memory, tg_gpu_waits_for_answer;
