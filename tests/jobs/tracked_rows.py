"""Log rows to W&B under an id of the script's own, with no PyTorch: python -m tracked_rows

A restart goes on from step RESUME_AT. With KILL_AT, the first attempt dies there, once W&B's file is long.
"""

import os
import time
from pathlib import Path

from wandb import init

import faults

is_first = os.environ["TRAINGUARD_ATTEMPT"] == "1"
run = init(id="own", project="tests")
run.define_metric("loss", summary="max")
for step in range(0 if is_first else int(os.environ["RESUME_AT"]), int(os.environ["STEPS"])):
    run.log({"loss": 1 / (step + 1), "remark": "hunter2" * int(os.environ.get("PADDING", "1"))}, step=step)
    if is_first and str(step) == os.environ.get("KILL_AT"):
        while "PADDING" in os.environ and Path(run.settings.sync_file).stat().st_size < 100_000:
            time.sleep(0.05)
        faults.kill()
