"""A hand-written loop with all that makes an exact resume hard. Usage: loop_job.py OUT EPOCHS [DEVICE]

KILLS="STEP:SECONDS ..." has it killed that long after each of those steps, once.
"""

import hashlib
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

import trainguard
from faults import record_step

ACCUMULATE = 3


class Noisy(Dataset):
    def __init__(self, count):
        self.labels = torch.randint(4, (count,))
        self.images = torch.randn(count, 1, 8, 8) + self.labels.view(-1, 1, 1, 1) / 8

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        noise = torch.randn(1, 8, 8) / 10 + random.random() / 10 + np.random.rand() / 10
        return self.images[index] + noise, self.labels[index]


class Average:
    """No state_dict, as people write it."""

    def __init__(self, model):
        self.weights = {name: value.clone() for name, value in model.state_dict().items()}
        self.updates = 0

    def update(self, model):
        self.updates += 1
        for name, value in model.state_dict().items():
            self.weights[name] = self.weights[name] + (value - self.weights[name]) / min(self.updates, 10)


def arm_kill(out, step, armed=[]):  # noqa: B006
    for when, delay in (kill.split(":") for kill in os.environ.get("KILLS", "").split()):
        if int(when) == step and not (out / f"kill-{when}").exists():
            if armed:
                time.sleep(600)  # on a busy machine, the kill before this one is still on its way
            (out / f"kill-{when}").touch()
            armed.append(subprocess.Popen(["sh", "-c", f"sleep {delay}; kill -9 {os.getpid()}"]))


def digest(values):
    return hashlib.sha256(repr([value.tolist() for value in values]).encode()).hexdigest()[:16]


def main():
    out, epochs, device = Path(sys.argv[1]), int(sys.argv[2]), (sys.argv[3:] or ["cpu"])[0]
    out.mkdir(exist_ok=True)
    random.seed(0), np.random.seed(0), torch.manual_seed(0), torch.set_num_threads(1)
    torch.use_deterministic_algorithms(device != "cpu")
    # 20 batches, so that an epoch ends with gradients left over for the next.
    training = DataLoader(Noisy(160), batch_size=8, shuffle=True, num_workers=2)
    validation = DataLoader(Noisy(64), batch_size=32, num_workers=1, persistent_workers=True)
    layers = nn.Flatten(), nn.Linear(64, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Dropout(0.2)
    model = nn.Sequential(*layers, nn.Linear(256, 4)).to(device)
    temperature = nn.Parameter(torch.ones((), device=device))
    optimizer = torch.optim.AdamW([*model.parameters(), temperature], lr=1e-3)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.95)
    scaler = torch.amp.GradScaler(device, init_scale=4.0, growth_interval=7)
    average, mixing, history = Average(model), np.random.default_rng(1), []

    run = trainguard.Run(model, optimizer, scheduler, scaler, average, mixing, history, step=0, best=9e9)
    for epoch in run.epochs(epochs):
        model.train()
        run.losses = []
        for index, (images, labels) in run.enumerate(training):
            with torch.autocast(device, torch.bfloat16):
                logits = model(images.to(device) * mixing.uniform(0.9, 1.1)) * temperature
                loss = nn.functional.cross_entropy(logits, labels.to(device))
            scaler.scale(loss).backward()
            run.losses.append(loss.item())
            if (index + 1) % ACCUMULATE == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
                average.update(model)
                run.step += 1
                record_step(out, run.step, loss.item())
                arm_kill(out, run.step)
        scheduler.step()

        model.eval()
        with torch.no_grad():
            losses = [
                nn.functional.cross_entropy(model(x.to(device)), y.to(device))
                for x, y in run.batches(validation)
            ]
        history.append((epoch, sum(run.losses) / len(run.losses), sum(losses).item()))
        if history[-1][2] < run.best:
            run.best = history[-1][2]
            torch.save(model.state_dict(), out / "best.pt")

    final = [*model.state_dict().values(), temperature, *average.weights.values()]
    print("final weights", digest(final), "best", digest(torch.load(out / "best.pt").values()), history)


if __name__ == "__main__":
    main()
