/* Tells which of the job's processes this is, in terms that hold across attempts
 * (python/trainguard/_core/identity.py). */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"

/* Hashes a command without its secrets, since a job that is given a new token is the same job. The words are
 * parted by U+001F. */
TG_EXPORT uint64_t tg_job_hash_command(const char *command, size_t size);
/* Counts a start of this command line, and returns the process's name. Call it once, or else
 * tg_job_inherit_name. */
TG_EXPORT const char *tg_job_claim_command(const char *command, size_t size);
/* For a standby that has attached: claims the command only if that gives the name which it has assumed. */
TG_EXPORT int tg_job_confirm_command(const char *command, size_t size);
/* Returns whether this attempt has started the process that had this name in an earlier one. */
TG_EXPORT int tg_job_has_started(const char *other);
TG_EXPORT void tg_job_inherit_name(const char *inherited);
const char *tg_job_process_name(void);
/* Hashes any bytes, for a Python that is too young to import hashlib. */
TG_EXPORT int64_t tg_job_digest(const char *bytes, size_t size);
