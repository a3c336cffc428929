/* A word of shared memory by which one process wakes others. It counts its rings, and starts as zero. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef _Atomic uint32_t tg_bell;

/* This is safe in a signal handler. */
void tg_bell_ring(tg_bell *bell);
/* Returns soon after the count has left `rings`, or after `seconds`. It may also return for no reason. */
void tg_bell_wait(tg_bell *bell, uint32_t rings, double seconds);
