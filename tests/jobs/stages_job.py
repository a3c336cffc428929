"""Loops through Run of every shape, whose results depend on all that they leave behind.

steps.log counts each stage's steps from a hundred of its own.
"""

import collections
import itertools
import random

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

import trainguard
from faults import record_step

counts = collections.Counter()
evaluations = 0


class Noisy(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.randn(3) + index


class Meter:
    def __init__(self):
        self.total, self.count = 0.0, 0

    def add(self, value):
        self.total, self.count = self.total + value, self.count + 1


def make():
    model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.2), nn.Linear(8, 1))
    return model, torch.optim.Adam(model.parameters(), 0.01)


def update(stage, model, optimizer, batch):
    optimizer.zero_grad()
    loss = (model(batch) - random.random()).pow(2).mean()
    loss.backward()
    optimizer.step()
    count = int(optimizer.state[model[0].weight]["step"])
    record_step(".", 100 * stage + count)
    return loss


def evaluate(model):
    global evaluations
    evaluations += 1
    return model.eval()(torch.ones(3)).item()


def show(*values):
    print(*values, random.random(), np.random.rand(), torch.rand(1).item())


def left_by_break():
    model, optimizer = make()
    seen = 0

    def note():
        nonlocal seen
        seen += 1

    run = trainguard.Run(model, optimizer)
    for epoch in tqdm(run.epochs(), disable=True):
        for batch in run.batches(loader):
            loss = update(2, model, optimizer, batch)
            note()
        if epoch == 1:
            break
    show(epoch, seen, loss.item(), evaluate(model))


def left_by_return():
    model, optimizer = make()
    for step in trainguard.Run(model, optimizer).epochs(9):
        loss = update(3, model, optimizer, torch.ones(3))
        if step == 1:
            return loss.item()
    return "ran out"


def left_otherwise():
    model, optimizer = make()
    run = trainguard.Run(model, optimizer)
    for _ in run.epochs(9):
        update(4, model, optimizer, torch.ones(3))
        break
    else:
        print("ran out")
    try:
        for step in run.epochs(9):
            update(4, model, optimizer, torch.ones(3))
            counts["divisions"] += 1 / (1 - step)
    except ZeroDivisionError:
        print("caught")
    shared = itertools.cycle(torch.eye(3))
    for _ in run.epochs(1):
        update(4, model, optimizer, next(shared))
    show(next(shared), evaluate(model))


def epoch_by_epoch():
    model, optimizer = make()
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    lasting = DataLoader(Noisy(), 2, shuffle=True, num_workers=1, persistent_workers=True)
    run = trainguard.Run(model, optimizer, scheduler)
    for _ in range(3):
        for batch in run.batches(lasting):
            update(5, model, optimizer, batch)
        scheduler.step()
        show(sum(model(batch).sum().item() for batch in run.batches(loader)))


def last():
    model, optimizer = make()
    run, lowest, step, losses, meter = trainguard.Run(model, optimizer), 9e9, 0, [], Meter()
    validation = DataLoader(torch.ones(2, 3), num_workers=1, persistent_workers=True)
    for _ in run.epochs(3):
        total, of_epoch = 0.0, Meter()
        for batch in run.batches(loader):
            step += 1
            loss = update(7, model, optimizer, batch * step)
            total += loss.item()
            meter.add(loss.item()), of_epoch.add(loss.item())
        losses.append((total, of_epoch.total, [model(batch).item() for batch in validation]))
        if total < lowest:
            lowest = total
            with open("lowest.txt", "w") as file:
                file.write(str(lowest))
    show(lowest, step, losses, vars(meter), evaluate(model))


if __name__ == "__main__":
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    loader = DataLoader(Noisy(), 2, shuffle=True, generator=torch.Generator().manual_seed(1))
    model, optimizer = make()
    average, _ = make()
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    history, best, meter, table, mixing = [], -9e9, Meter(), np.zeros(2), random.Random(1)
    report = {"history": history}
    run = trainguard.Run(model, optimizer, turns=0)
    for epoch in run.epochs(2):
        bar = tqdm(run.batches(loader), disable=True)
        for batch in bar:
            loss = update(1, model.train(), optimizer, batch * mixing.random())
            meter.add(loss.item())
            average[0].weight.data.lerp_(model[0].weight.data, 0.5)
            run.turns += 1
        scheduler.step()
        history.append(evaluate(model))
        table[epoch] = history[-1]
        if history[-1] > best:
            best, best_weights = history[-1], model[0].weight.detach().clone()
        with open("epochs.txt", "w") as file:
            print(epoch, file=file)
    show(epoch, loss.item(), best, best_weights.sum(), report, vars(meter), table, run.turns, evaluations)
    show(average[0].weight.sum().item(), scheduler.last_epoch, mixing.random(), model.training)

    left_by_break()
    show(left_by_return())
    left_otherwise()
    epoch_by_epoch()
    model, optimizer = make()
    for batch in loader:
        update(6, model, optimizer, batch)
    last()
    show(counts, evaluations, evaluate(model))
