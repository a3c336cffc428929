/* A remedy that the supervisor carries out once, between two attempts. */
#pragma once

#include "loop/context.h"

typedef enum { TG_ACTED_DONE, TG_ACTED_IN_VAIN, TG_ACTED_STOPPED } tg_acted;

/* It adds what it found to `detail`, and sets `stop` when the user has asked for that. */
typedef tg_acted tg_remedy_action(const tg_context *run, tg_text *detail, tg_signal *stop);
