/* What kind of processes the job is made of, and so what we cannot see of it. */
#pragma once

#include "channel/channel.h"
#include "os/tree.h"

typedef struct {
    int processes;
    int64_t unattached_python; /* one without the in-job layer, or 0 */
    bool has_client;           /* of docker, ssh or the like, whose work runs outside the tree */
} tg_process_scan;

/* These take a program's name or path. */
bool tg_process_scan_is_python(const char *program);
bool tg_process_scan_is_client(const char *program);
tg_process_scan tg_process_scan_take(const tg_tree *tree, const tg_channel *channel);
