"""A loop on trainguard.Run that dawdles through its first attempt, so that a scheduler can stop it."""

import hashlib
import os
import time

import torch

import trainguard
from faults import record_step

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Dropout(), torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
loader = torch.utils.data.DataLoader(torch.randn(400, 8), batch_size=2, shuffle=True)

run = trainguard.Run(model, optimizer, step=0)
for _ in run.epochs(3):
    for batch in run.batches(loader):
        optimizer.zero_grad()
        (model(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
        optimizer.step()
        run.step += 1
        record_step(".", run.step)
        if os.environ.get("TRAINGUARD_ATTEMPT") == "1" and "SLURM_JOB_ID" in os.environ:
            time.sleep(1)
print("final weights", hashlib.sha256(repr([p.tolist() for p in model.parameters()]).encode()).hexdigest())
