/* How `trainguard stop` reaches a run's supervisors, on any machine: it appends a line to a file in the run
 * folder (docs/reference/formats.md). Each supervisor heeds only what was appended after it set out to take
 * the run, so no clock is compared and nothing has to be cleared away. `path` is the run folder. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define TG_STOP_REQUESTS "stop.jsonl"

typedef enum { TG_STOP_NONE, TG_STOP_CLEANLY, TG_STOP_KILL } tg_stop_request;

/* Makes the file. NFS can remember for a minute that one was missing, but looks afresh at one that
 * is opened. */
void tg_stop_requests_open(const char *path);
/* Fails with TG_ERROR_NOT_FOUND until a supervisor has opened them. */
bool tg_stop_requests_add(const char *path, tg_stop_request request, tg_error *error);
/* The strongest of those past `*offset`, which it moves on. */
tg_stop_request tg_stop_requests_read(const char *path, uint64_t *offset);
