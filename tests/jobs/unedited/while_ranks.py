"""DDP in a `while` loop, with two steps in each turn."""

import torch
from kills import digest, network, stepped
from torch import distributed

distributed.init_process_group("gloo")
torch.manual_seed(distributed.get_rank())
model = torch.nn.parallel.DistributedDataParallel(network())
optimizer, turn = torch.optim.AdamW(model.parameters(), 0.01), 0


def step():
    model(torch.randn(4, 4)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


while turn < 20:
    step()
    step()
    turn += 1
    if not distributed.get_rank():
        stepped(turn)
if not distributed.get_rank():
    print(digest(model))
distributed.destroy_process_group()
