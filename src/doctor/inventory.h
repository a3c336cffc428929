/* What python/trainguard/_scripts/inventory.py says of a Python, and what that means on this
 * machine. Pure. */
#pragma once

#include "doctor/gpu_survey.h"

enum { TG_INVENTORY_LIST = 24 };

typedef struct {
    int count;
    char items[TG_INVENTORY_LIST][300];
} tg_inventory_list;

/* Empty where it did not say. Text is not cleaned. */
typedef struct {
    char python[32], executable[300];
    char doing[80];  /* the last thing that it began; "nothing" once it has finished */
    char error[300]; /* what that raised */
    char torch[64], cuda[16], hip[32];
    char architectures[300]; /* "sm_80 sm_90 compute_90" */
    char cudnn_built[16], cudnn_loaded[16];
    char last_line[200];         /* of all else that it printed, the likeliest to say why it died */
    tg_inventory_list libraries; /* the paths of the cuDNN and OpenMP libraries that are loaded */
    tg_inventory_list packages;  /* the names of those that install cuDNN */
    tg_inventory_list pins; /* "torchvision torch 2.5.1 2.4.0": who, needs what, in which version, and has */
} tg_inventory;

/* Zero it first. */
void tg_inventory_read_line(tg_inventory *inventory, const char *line);
/* Judges the install of a Python that has PyTorch. `survey` may be empty. */
void tg_inventory_judge(const tg_exam *exam, const tg_inventory *inventory, const tg_gpu_survey *survey);
