"""Train from a loader, printing a line at each step, in turns given on stdin.

A turn is "STEPS BLOCKS FILLER_MICROSECONDS COPY"; a new COPY builds everything afresh, elsewhere in memory.
The answer is "done WALL CPU", in seconds a step.
"""

import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

WIDTH, BATCH, CHUNK = 8, 4, 1 << 16
memory = memoryview(bytearray(b"x" * 128 * CHUNK))


def fill(microseconds):
    """Stands for the arithmetic: it sweeps the caches too, but takes the same time in any process."""
    end, at = time.thread_time() + microseconds / 1e6, 0
    while time.thread_time() < end:
        at = at % (len(memory) - CHUNK) + CHUNK
        memory[:CHUNK] = memory[at : at + CHUNK]


def training(blocks, filler):
    torch.manual_seed(0)
    layers = [nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), nn.ReLU()) for _ in range(blocks)]
    model = nn.Sequential(*layers, nn.Linear(WIDTH, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    data = TensorDataset(torch.randn(100 * BATCH, WIDTH), torch.randint(10, (100 * BATCH,)))
    loader = DataLoader(data, batch_size=BATCH, shuffle=True)
    while True:
        for index, (inputs, labels) in enumerate(loader):
            loss = nn.functional.cross_entropy(model(inputs), labels)
            fill(filler / 2)
            optimizer.zero_grad()
            loss.backward()
            fill(filler / 2)
            optimizer.step()
            print(f"batch {index}/100  loss {loss.item():.4f}  lr 1.0e-03", flush=True)
            yield


if __name__ == "__main__":
    built = None
    for turn in sys.stdin:
        count, *shape = map(int, turn.split())
        if built != shape:
            built, steps = shape, training(*shape[:2])
            next(steps)
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(count):
            next(steps)
        print("done", (time.perf_counter() - wall) / count, (time.process_time() - cpu) / count, flush=True)
