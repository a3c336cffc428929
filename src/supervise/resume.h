/* Follows an attempt's resume, and keeps the records of its steps for the attempts to come. This alone sets
 * the attempt's `resume`.
 *
 * First comes a claim: the word of our own code in the job, or else what the job's first step shows. From
 * then on the resume is `confirmed`, unless the claim has doubts. The steps that run twice are compared as
 * they come, and the user is told once the last has been, or sooner if that takes long. What shows only later
 * is told when it does. */
#pragma once

#include "supervise/attempt.h"

/* Once the attempt has its channel. */
void tg_resume_start(tg_live_attempt *attempt);
void tg_resume_event(tg_live_attempt *attempt, const tg_event *event, double now);
/* Returns whether the job may soon wait for another turn. */
bool tg_resume_turn(tg_live_attempt *attempt, double now);
/* Once the outcome's exit is known. The attempt need not have started. */
void tg_resume_finish(tg_live_attempt *attempt);
