"""What the framework jobs share: dying at a named moment, and a digest of what training left behind."""

import hashlib
import json
import os
import random
import signal
import time
from pathlib import Path

import numpy as np
import torch

import faults

if "SPOIL_SIDECARS" in os.environ and not Path("steps.log").exists():
    from trainguard._state import states

    states.VERSION += 1  # the first attempt writes sidecars that are whole, but of no use to the next


def reach(moment):
    """Die here, once, if KILL_AT names this moment."""
    struck = Path(f"{moment}.struck")
    if moment in os.environ.get("KILL_AT", "").split() and not struck.exists():
        struck.touch()
        faults.kill()


def record_step(step, loss=0.0):
    """At the step in notice.json, wait for the test's SIGTERM. A scheduler would send it to the job too."""
    faults.record_step(".", step, loss)
    notice = json.loads(Path("notice.json").read_text()) if Path("notice.json").exists() else {}
    if notice.get("step") == step:
        from trainguard._snapshot import snapshots

        Path("awaits-notice").touch()
        while not snapshots.due():
            time.sleep(0.05)
        if notice["to_all"]:
            signal.raise_signal(signal.SIGTERM)


def digest(model):
    tensors = model.state_dict().values()
    return hashlib.sha256(b"".join(tensor.cpu().numpy().tobytes() for tensor in tensors)).hexdigest()


def next_random_numbers():
    return [random.random(), np.random.rand(), torch.rand(1).item()]


def report(results):
    reach("after-training")
    Path("results.json").write_text(json.dumps(results, indent=1))
