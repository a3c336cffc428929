"""Train a model of 98 modules from a loader, printing a line at each step, in turns given on stdin.

A turn is "STEPS BATCH_SIZE MODEL"; a new MODEL number builds everything afresh, elsewhere in memory.
The answer is "done WALL CPU", in seconds a step.
"""

import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

WIDTH = 64


def training(batch_size):
    torch.manual_seed(0)
    blocks = [nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), nn.GELU()) for _ in range(24)]
    model = nn.Sequential(*blocks, nn.Linear(WIDTH, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    data = TensorDataset(torch.randn(100 * batch_size, WIDTH), torch.randint(10, (100 * batch_size,)))
    loader = DataLoader(data, batch_size=batch_size, shuffle=True)
    while True:
        for index, (inputs, labels) in enumerate(loader):
            loss = nn.functional.cross_entropy(model(inputs), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"batch {index}/100  loss {loss.item():.4f}  lr 1.0e-03", flush=True)
            yield


built = None
for turn in sys.stdin:
    count, batch_size, number = map(int, turn.split())
    if built != (batch_size, number):
        built, steps = (batch_size, number), training(batch_size)
    next(steps)  # another job has had the caches since the last turn
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(count):
        next(steps)
    print("done", (time.perf_counter() - wall) / count, (time.process_time() - cpu) / count, flush=True)
