/* In the job: noticing a native fault on its way to ending the process, without changing where it leads. */
#pragma once

#include "base/outcome.h"

/* Runs on the faulting thread, in a signal handler: no allocation, no locks. */
typedef void tg_fault_callback(const tg_fault *fault);

/* Puts our handlers first; those that they displace still run. Call it again after a library has replaced
 * them. Starts no thread. */
void tg_fault_watch(tg_fault_callback *callback);
