"""A job whose loss becomes NaN at step 50: `diverging.py KIND [CHECKPOINT]`. It saves every 20 steps.

forward    a layer gives NaN, whenever that step is made
raises     the same, and the job raises an error for it
backward   a layer's gradient does
once       the forward pass does, in the first attempt only
survives   it skips 25 NaN batches, and later goes back from NaN weights to its checkpoint
"""

import os
import sys
import time
from pathlib import Path

import torch

import faults

kind, step = sys.argv[1], 0


class Root(torch.nn.Module):
    def forward(self, values):
        fails = step == 50 and (kind in ("forward", "raises") or (kind == "once" and len(sys.argv) == 2))
        if fails or (kind == "survives" and 50 <= step < 75):
            return (-1 - values.abs()).sqrt()
        if step == 50 and kind == "backward":
            return values + (values * 0).sqrt()
        return values


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = torch.nn.Sequential(torch.nn.Linear(4, 4), Root())
        self.head = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        return (self.head(self.encoder(batch)) - 1).square().mean()


def load(path):
    saved = torch.load(path)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["step"]


def save():
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, "last.pt")


def wait_for_the_store():
    """This job takes milliseconds, where a real one gives the supervisor ample time to check a save."""
    from trainguard._core import job

    while '"saved_step":40' not in Path(job.run_folder(), "journal.0.jsonl").read_text():
        time.sleep(0.05)


torch.manual_seed(0)
model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
if len(sys.argv) > 2:
    step = load(sys.argv[2])

while step < 160:
    step += 1
    optimizer.zero_grad()
    loss = model.training_step(torch.full((4,), step / 100))
    if kind == "raises" and loss.isnan():
        raise FloatingPointError("the loss is NaN")
    loss.backward()
    if kind == "survives" and step < 75 and loss.isnan():
        optimizer.zero_grad()  # as a loss scaler skips the update
    optimizer.step()
    faults.record_step(".", step)
    if kind == "survives" and step == 80:
        save()
        model.head.weight.data[0, 0] = float("nan")
    elif kind == "survives" and step == 100:
        load("last.pt")  # as a framework does at the end of an epoch
    elif step % 20 == 0:
        save()
    if step == 40 and "TRAINGUARD_CHANNEL" in os.environ:
        wait_for_the_store()
print("final weights", sum(weight.sum().item() for weight in model.parameters()))
