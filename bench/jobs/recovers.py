"""A loop that logs when each step ended and the CPU time it took. Usage: recovers.py MEGABYTES LAYERS own|run

With `own` it saves after each epoch and resumes by itself, as a script for torchrun must. EPOCH_STEPS is an
epoch's length.
"""

import os
import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

megabytes, layers, mode = float(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
torch.manual_seed(0)
torch.set_num_threads(1)
width = int((megabytes * 1e6 / 12 / layers) ** 0.5)  # the weights and Adam's two moments
model = nn.Sequential(*(nn.Linear(width, width) for _ in range(layers)))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
steps = int(os.environ["EPOCH_STEPS"])
loader = DataLoader(TensorDataset(torch.randn(8 * steps, width)), batch_size=8, shuffle=True)

if mode == "run":
    import trainguard

    run = trainguard.Run(model, optimizer)
    epochs, numbered = run.epochs(), run.enumerate
else:
    first = 0
    if os.path.exists("last.pt"):
        saved = torch.load("last.pt")
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        first = saved["epoch"] + 1
    epochs, numbered = range(first, 10**9), enumerate

with open("steps.log", "a", buffering=1) as log:
    for epoch in epochs:
        for index, (inputs,) in numbered(loader):
            began = time.thread_time()
            for layer in model:
                inputs = inputs + layer(inputs) / layers
            inputs.square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            print(os.getpid(), epoch * steps + index, time.time(), time.thread_time() - began, file=log)
        torch.save(
            {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, "next.pt"
        )
        os.replace("next.pt", "last.pt")
