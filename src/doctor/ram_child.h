/* The RAM test's child. Several threads each claim a share of the spare RAM, and make passes over it from one
 * core after another. A pass writes a pattern, checks it, writes its inverse and checks that, all on one
 * core. A thread that meets an error repeats that pass on the blocks around it, from that core and another in
 * turn. */
#pragma once

#include "doctor/child.h"

enum { TG_RAM_THREADS = 8, TG_RAM_ERRORS = 32, TG_RAM_BLOCK = 8 << 20 };

/* The first wrong word of a block, in one check. */
typedef struct {
    uint64_t address, expected, found;
    int core; /* that wrote and read it */
} tg_ram_error;

typedef struct {
    uint64_t bytes, passes; /* it has made that many over that much, following up aside */
    uint64_t wrong_words;
    int clean_controls; /* passes of the follow-up by other cores that found nothing */
    int relapses;       /* those by the first core that found more */
    int error_count;
    tg_ram_error errors[TG_RAM_ERRORS];
} tg_ram_share;

typedef struct {
    tg_child_shared head;
    uint64_t most_bytes; /* or 0 */

    int64_t total_bytes;
    double seconds_taken;
    atomic_int claiming;   /* threads for which the system is still finding RAM, which can take it long */
    atomic_bool retreated; /* others came to need the memory */
    tg_ram_share shares[TG_RAM_THREADS];
} tg_ram_shared;

void tg_ram_child_work(tg_child_shared *head);
