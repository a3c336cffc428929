/* What an attempt ran on, for a bug report. Plain data of a fixed size. Text is clean (base/text.h), and
 * empty where unknown. */
#pragma once

#include <stdint.h>

typedef struct {
    char release[32]; /* trainguard's */
    char system[200], cpu[160];
    int64_t memory;     /* bytes of RAM */
    char gpus[200];     /* "2 x NVIDIA H100 (85.5 GB)": all of the machine's */
    char driver[80];    /* NVIDIA's */
    char software[800]; /* lines of a name, a space and a version: "PyTorch 2.9.0" */
    /* So that a report can leave them out, wherever it is made. */
    char host[256], user[128], home[400];
} tg_platform;
