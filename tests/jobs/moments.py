"""What the framework jobs share: dying at a named moment, and a digest of what training left behind."""

import hashlib
import json
import os
import random
from pathlib import Path

import numpy as np
import torch

import faults

if "SPOIL_SIDECARS" in os.environ and not Path("steps.log").exists():
    from trainguard.adapters import _state

    _state.VERSION += 1  # the first attempt writes sidecars that are whole, but of no use to the next


def reach(moment):
    """Die here, once, if KILL_AT names this moment."""
    struck = Path(f"{moment}.struck")
    if moment in os.environ.get("KILL_AT", "").split() and not struck.exists():
        struck.touch()
        faults.kill()


def digest(model):
    tensors = model.state_dict().values()
    return hashlib.sha256(b"".join(tensor.cpu().numpy().tobytes() for tensor in tensors)).hexdigest()


def next_random_numbers():
    return [random.random(), np.random.rand(), torch.rand(1).item()]


def report(results):
    reach("after-training")
    Path("results.json").write_text(json.dumps(results, indent=1))
