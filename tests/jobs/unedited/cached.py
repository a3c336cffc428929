"""A loop that calls a cached function of the module `caching`, from the folder in its argument."""

import sys

import torch
from kills import digest, network, stepped

sys.path.append(sys.argv[1])
from caching import scale

torch.manual_seed(0)
model = network()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(1, 11):
    optimizer.zero_grad()
    (scale() * model(torch.randn(4, 4)).pow(2).mean()).backward()
    optimizer.step()
    stepped(step)
print(digest(model))
