/* This process's limit on open files, which the processes that it starts inherit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `most` is how far it may be raised. False where the system has no such limit. */
bool tg_limits_files(int64_t *limit, int64_t *most);
bool tg_limits_set_files(int64_t limit);
