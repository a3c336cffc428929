"""A small loop on the snapshots' own seam. Usage: snapshots.py STEPS [DEVICE]

It runs the Python in the variable TRAINGUARD_TEST_STEP after each step, and that in TRAINGUARD_TEST_SETUP
before the first.
"""

import hashlib
import os
import sys

import torch
from torch import nn

from faults import kill, record_step  # noqa: F401
from trainguard._core import job
from trainguard._files import ledger
from trainguard._snapshot import snapshots

steps, device = int(sys.argv[1]), (sys.argv[2:] or ["cpu"])[0]
attempt = job.attempt()
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters())
batches = iter(int, 1)


def digest():
    return hashlib.sha256(
        repr([tensor.tolist() for tensor in model.state_dict().values()]).encode()
    ).hexdigest()


def gather():
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}


step = 0
exec(os.environ.get("TRAINGUARD_TEST_SETUP", ""))
if snapshots.resumes():
    state = snapshots.load()
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    step = state["step"]
    ledger.rewind(job.resume_label(), rejoins=True)
    job.resumed(job.EXACT)

while step < steps:
    step += 1
    torch.manual_seed(step)
    next(batches)
    loss = model(torch.randn(4, 8, device=device)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    record_step(".", step, loss.item())
    exec(os.environ.get("TRAINGUARD_TEST_STEP", ""))
    if snapshots.due():
        snapshots.take("loop", gather)
snapshots.stop()
print("final weights", digest())
