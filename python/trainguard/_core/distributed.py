"""What a resume needs to know of the job's ranks (src/job/ranks.h)."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Any

from trainguard._core import ffi

rank = ffi.tg_job_rank
ranks = ffi.tg_job_ranks
set_rank = ffi.tg_job_set_rank
resume_ranks = ffi.tg_job_resume_ranks
shares_run = ffi.tg_job_shares_run

APART = "its ranks are on machines that do not share this run's folder"
BUCKETS = "with three or more ranks, DDP may add up the first step's gradients in another order"


def is_apart() -> bool:
    """Each machine would have its own generations, and ranks that resumed from different ones deadlock."""
    size = os.environ.get("WORLD_SIZE")
    return not shares_run() and (
        os.environ.get("LOCAL_WORLD_SIZE", size) != size or os.environ.get("SLURM_STEP_NUM_NODES", "1") != "1"
    )


def obstacle(holders: Iterable[Any]) -> str:
    """Why a rank cannot ask these models and optimizers for their state by itself, if so."""
    gathering = ("FullyShardedDataParallel", "ZeroRedundancyOptimizer", "DeepSpeedEngine")
    torch = sys.modules["torch"]
    for holder in holders if ranks() > 1 else ():
        for part in holder.modules() if isinstance(holder, torch.nn.Module) else (holder,):
            if name := next((kind.__name__ for kind in type(part).__mro__ if kind.__name__ in gathering), ""):
                return f"{name} gathers its state from all ranks"
    return ""


def replicates(optimizers: Iterable[Any]) -> bool:
    """Whether any weight is whole on every rank, so that DDP adds up its gradients."""
    weights = (weight for each in optimizers for group in each.param_groups for weight in group["params"])
    return any(not hasattr(weight, "_local_tensor") for weight in weights)
