"""A script that knows nothing of trainguard, for bench/recovery.py. Its argument is its settings, in JSON.

The host waits for a fixed time in each step, as it does for a GPU, and changes one element of each trained
tensor. The script saves every `save_every` steps and goes on from its last save, or has Ravex do so.
"""

import json
import os
import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

ASKED = json.loads(sys.argv[1])
EPOCH = 1000


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        size, count = ASKED["megabytes"] * 1e6 / 4, ASKED["tensors"] // 3
        trained, frozen = int(size * (1 - ASKED["frozen"]) / 3 / count), int(size * ASKED["frozen"] / count)
        self.head = nn.Linear(8, 1)
        self.trained = nn.ParameterList(torch.ones(trained) for _ in range(count))
        self.frozen = nn.ParameterList(torch.ones(frozen) for _ in range(count if frozen else 0))
        self.frozen.requires_grad_(False)

    def forward(self, inputs):
        return self.head(inputs).square().mean()


class Optimizer(torch.optim.Optimizer):
    """It has two moments for each weight, as Adam has."""

    def __init__(self, weights):
        super().__init__(weights, {"lr": 1e-3})

    @torch.no_grad()
    def step(self):
        weights = self.param_groups[0]["params"]
        change = -self.param_groups[0]["lr"] * next(each.grad for each in weights).sum().item()
        for weight in weights:
            state = self.state[weight]
            if not state:  # as after real training, no page is empty or as the script builds it
                state.update(first=weight.mul_(2).clone(), second=weight.clone())
            for tensor in (weight, state["first"], state["second"]):
                tensor[:1].add_(change)
        self.param_groups[0]["steps"] = self.param_groups[0].get("steps", 0) + 1


def train():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    start = time.time()
    model = Model()
    print(f"built {os.getpid()} {time.time() - start}", flush=True)
    optimizer = Optimizer([*model.head.parameters(), *model.trained])
    loader = DataLoader(TensorDataset(torch.randn(8 * EPOCH, 8)), batch_size=8, shuffle=True)
    if os.path.exists("last.pt"):
        state = torch.load("last.pt")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        del state
    for _ in range(10**6):
        for (inputs,) in loader:
            model(inputs).backward()
            time.sleep(ASKED["wait"])
            optimizer.step()
            optimizer.zero_grad()
            step = optimizer.param_groups[0]["steps"]
            print(f"step {os.getpid()} {step} {time.time()}", flush=True)
            if ASKED["saver"] == "torch" and step % ASKED["save_every"] == 0:
                torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "next.pt")
                os.replace("next.pt", "last.pt")


if ASKED["saver"] == "ravex":
    import ravex

    train = ravex.train_loop(checkpoint_every=ASKED["save_every"], keep_last=2)(train)
train()
