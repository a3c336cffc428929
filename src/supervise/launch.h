/* Starts an attempt's processes: its record, its channel, its variables, and the standby or a fresh tree. */
#pragma once

#include "supervise/parts.h"

typedef struct {
    tg_tree *tree;     /* NULL when the job could not be started */
    tg_output *output; /* may be there all the same */
    int shell_code;    /* 126 or 127 when the command itself is at fault */
} tg_launch;

/* Fills in and journals the attempt's record, makes its channel and its folder, and starts the job. */
tg_launch tg_launch_job(const tg_parts *parts, tg_attempt_context *attempt, bool automatic, tg_error *error);
