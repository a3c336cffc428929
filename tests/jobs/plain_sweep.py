"""Three trainings of 8 steps, each with a row in results.csv. No snapshot of them can be loaded.

Usage: plain_sweep.py [skips]. It looks for the models of an earlier run, and with `skips` leaves those out.
"""

import os
import pickle
import sys

import torch

from faults import record_step

if os.environ.get("TRAINGUARD_ATTEMPT", "1") != "1":
    from trainguard._snapshot import snapshots

    snapshots.load = None

found = [setting for setting in (1, 2, 3) if os.path.exists(f"model{setting}.pkl")]
for setting in (1, 2, 3):
    if setting in found and "skips" in sys.argv:
        continue
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), setting / 100)
    for step in range(1, 9):
        loss = model(torch.ones(4)).square().sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        record_step(".", 100 * setting + step)
    with open(f"model{setting}.pkl", "wb") as file:
        pickle.dump(model.weight.tolist(), file)
    with open("results.csv", "a") as table:
        print(setting, loss.item(), sep=",", file=table)
print("final weights", hash(tuple(model.weight.flatten().tolist())))
