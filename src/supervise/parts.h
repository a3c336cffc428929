/* The parts of a supervisor that last for the whole run. Each keeps its state to itself. */
#pragma once

#include "nodes/nodes.h"
#include "remedy/nan.h"
#include "remedy/reproducer.h"
#include "restart/files.h"
#include "restart/inputs.h"
#include "restart/resume.h"
#include "slurm/job.h"
#include "standby/standby.h"

typedef struct {
    tg_context run;
    tg_checkpoints *checkpoints;
    tg_snapshots *snapshots;
    tg_resume_watch *resume;
    tg_remedies *remedies;
    tg_fence_keeper *fence;
    tg_nan_watch *nan;
    tg_reproducer *reproducer;
    tg_hang *pace; /* which each attempt's monitor borrows */
    /* These are NULL where the run has no use for them. */
    tg_files *files;
    tg_inputs *inputs;
    tg_standby *standby;
    tg_nodes *nodes;
    tg_slurm_job *slurm;
} tg_parts;
