/* What a Windows process's exit code says of how it ended. */
#pragma once

#include "base/outcome.h"

/* The result's code is `status`, unsigned. */
tg_exit tg_exit_from_status(uint32_t status);
