/* What a child that tests hardware needs of the system, and what its parent needs to know of its end. */
#pragma once

#include <stddef.h>

#include "os/ending.h"

/* Makes this process the first to go when memory runs out, and keeps its crash from being dumped. */
void tg_stress_become_expendable(void);
/* Pages straight from the system, or NULL. They may get their RAM only when they are first written. */
void *tg_stress_claim(size_t size);
void tg_stress_release(void *memory, size_t size);
/* Describes a child's exit from the two numbers that libuv reports. */
tg_exit tg_stress_ending(int64_t code, int signal);
