/* How a process was started: its program, arguments and variables, and all else that it has inherited. With
 * this, another process can be started in the same way, and two starts can be compared. It holds no pointers,
 * so it can lie in shared memory. Only Linux can describe a start. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "os/path.h"

typedef struct {
    /* These are set up again by tg_start_repeat. */
    char program[TG_PATH_MAX], folder[TG_PATH_MAX];
    uint32_t arguments_size, variables_size;
    char arguments[1 << 16], variables[1 << 17]; /* each word ends with '\0' */
    uint64_t limits[16][2], ignored_signals, cores[16];
    uint32_t file_mask, stream_kinds[3];
    bool leads_session;

    char name[16]; /* as `ps` shows it */
    /* This is a digest of all that the process has inherited, but for its arguments, its variables and its
     * descriptors. It covers what cannot be set up again too, such as the user, the namespaces and the
     * priority. */
    uint64_t inheritance;
} tg_start;

/* Describes this process, which should have changed nothing yet. Returns false if that is not possible. */
bool tg_start_describe(tg_start *start);
/* Forks, and returns true in a process that is neither the caller nor its child, but the keeper's. */
bool tg_start_orphan(void);
/* Makes this process a start like that one, with `variables` in place of those of the same names. It returns
 * if the program would inherit anything else than it did, and the process must then exit. */
void tg_start_repeat(const tg_start *start, char *const *variables);
/* Makes this process the command, with `variables` added to its own. Both lists end with NULL. It returns
 * only after a failure, with the exit code that a shell would give. */
int tg_start_command(char *const *arguments, char *const *variables);
