/* How a process ended that is not our own child. */
#pragma once

#include "model/outcome.h"
#include "os/process.h"

/* False once its parent has collected it, and while it runs. */
bool tg_ending_find(tg_process process, tg_exit *exit);
/* From a `returncode` of Python's. */
tg_exit tg_ending_from_python(int64_t code);
