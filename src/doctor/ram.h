/* What the RAM test's results mean. Pure. */
#pragma once

#include "doctor/ram_child.h"
#include "os/cores.h"

/* Errors that recur at one address from different cores are the RAM's. Errors that fall at different
 * addresses from one core, where others find none, are that core's. */
tg_check tg_ram_judge(const tg_ram_shared *shared, const tg_child_end *end, const tg_cores *cores,
                      const char *cpu_name);
