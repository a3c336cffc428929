"""yolo_job.py, where the second epoch's checkpoint is larger than the memory that is left as it is saved."""

import resource
from pathlib import Path

import torch
import yolo_job
from ultralytics.engine.trainer import BaseTrainer

ROOM, BALLAST = 60_000_000, [torch.ones(1 << 22) for _ in range(8)]  # 134 MB
save_model = BaseTrainer.save_model


def save_starved(trainer):
    if trainer.epoch == 2:
        kept = max(path.stat().st_size for path in Path("run/generations").glob("*/*last.pt"))
        assert kept > 2 * ROOM, "the large checkpoint is no generation"
    if trainer.epoch != 1:
        return save_model(trainer)
    results, limits = trainer.read_results_csv(), resource.getrlimit(resource.RLIMIT_AS)
    trainer.read_results_csv = lambda: {**results, "ballast": BALLAST}
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + ROOM, limits[1]))
    try:
        return save_model(trainer)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
        del trainer.read_results_csv


BaseTrainer.save_model = save_starved
yolo_job.main()
