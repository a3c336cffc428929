"""A plain loop for bench/unedited.py. Its argument is a JSON object of settings, and it prints another."""

import importlib
import json
import os
import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

ASKED = {
    "steps": 1,
    "width": 8,
    "layers": 2,
    "samples": 4096,
    "wait": 0,
    "modules": 0,
    **json.loads(sys.argv[1]),
}
MODULES = [importlib.import_module(f"project.part{number}") for number in range(ASKED["modules"])]


class Samples(Dataset):
    def __init__(self):
        as_dicts = ASKED.get("as_dicts")
        paths = ((f"/data/train/{number:08}.jpg", number % 1000) for number in range(ASKED["samples"]))
        self.samples = [{"path": path, "label": label} for path, label in paths] if as_dicts else list(paths)

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return torch.randn(ASKED["width"])


def resident():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def layer(width):
    return (
        nn.TransformerEncoderLayer(width, 2, 2 * width) if ASKED.get("attends") else nn.Linear(width, width)
    )


def train():
    torch.manual_seed(0)
    model = nn.Sequential(*(layer(ASKED["width"]) for _ in range(ASKED["layers"])))
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    loader = DataLoader(Samples(), 2, shuffle=True)
    epochs, batches = range(1 << 30), loader
    if ASKED.get("run"):
        import trainguard

        run = trainguard.Run(model, optimizer)
        epochs, batches = run.epochs(epochs), run.batches(loader)
    step, marks, waits, sizes, left = 0, [], [], [], 0.0
    for _ in epochs:
        for batch in batches:
            if ASKED.get("waits"):
                waits.append(time.thread_time() - left)
            model(batch).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            time.sleep(ASKED["wait"])  # as the host waits for a GPU
            step += 1
            if step in (2, ASKED["steps"]):
                marks.append(time.process_time())
            if step % (ASKED["steps"] // 10 + 1) == 0:
                sizes.append(resident())
            if "kill" in ASKED:  # Ravex puts back the optimizer's count, but no variable
                step = int(optimizer.state[model[0].weight]["step"])
                print(step, flush=True)
                if step == ASKED["kill"] and os.environ.get("TRAINGUARD_ATTEMPT", "1") == "1":
                    os.kill(os.getpid(), 9)
            if step == ASKED["steps"]:
                end = sum(weight.double().sum().item() for weight in model.parameters())
                return print(json.dumps({"marks": marks, "waits": waits, "sizes": sizes, "end": end}))
            left = time.thread_time()


if ASKED.get("ravex"):
    import ravex

    train = ravex.train_loop()(train)
train()
