/* A failure as the machine's history remembers it, across attempts and runs. Plain data of a fixed size. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/verdict.h"

typedef struct {
    double time; /* by the wall clock */
    tg_cause cause;
    bool at_once;   /* it died before any training, as a test of a crash does */
    uint64_t site;  /* a hash of the faulting instruction, or of what else tells this failure from others */
    uint64_t place; /* a hash of the Python line; 0 when unknown */
    char text[400]; /* the verdict's first evidence */
} tg_past_failure;
