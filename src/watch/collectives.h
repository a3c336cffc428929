/* Is a silent rank waiting in a collective? Its Python stack tells something, and its flight recorder more:
 * a thread in the rank reads that when asked, if it can get the GIL. */
#pragma once

#include "os/inspect.h"
#include "watch/roster.h"

/* What a thread's innermost Python frame says. */
typedef enum {
    TG_CALL_OTHER,
    TG_CALL_MAY_WAIT, /* a backward pass, or a wrapper such as DDP: collectives happen under these */
    TG_CALL_COLLECTIVE,
} tg_call;

tg_call tg_collectives_read_frame(const tg_python_frame *frame);
/* Returns the question's number. Without `in_detail`, ranks stay out of the GPU's driver to answer it. */
uint32_t tg_collectives_ask(tg_channel_block *block, bool in_detail);
/* An answer counts if it is to question `since` or a later one. */
bool tg_collectives_is_waiting(const tg_progress *progress, uint32_t since, tg_call call, tg_wait wait,
                               bool awaits_gpu);
/* Fills in sights whose `pid` is set, and whose `waiting` is what the last look found. It blocks, and gives
 * the recorders up to two seconds. */
void tg_collectives_look(tg_channel *channel, tg_rank_sight *sights, int count);
