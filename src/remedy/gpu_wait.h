/* The remedies that wait for a GPU: for another process to release its memory, and for it to answer again. */
#pragma once

#include "remedy/action.h"

/* Offers those that the readings of a failed attempt call for. */
void tg_gpu_wait_offer(tg_attempt *attempt);
tg_remedy_action tg_gpu_wait_for_memory, tg_gpu_wait_for_answer;
