/* What a Windows process's exit code says of how it ended. */
#pragma once

#include "os/ending.h"

/* Whoever kills a process chooses its code. We choose what shells, WSL and Docker report for SIGKILL. */
enum { TG_WINDOWS_KILLED = 137 };

/* The result's code is `status`, unsigned. */
tg_exit tg_exit_from_status(uint32_t status);
