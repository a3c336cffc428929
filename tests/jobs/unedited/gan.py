"""Two networks, whose gradients are cleared just before each one's pass. With an argument, it uses `Run`."""

import sys

import torch
from kills import digest, stepped


def clear_in_place(optimizer):
    optimizer.zero_grad(set_to_none=False)


torch.manual_seed(0)
maker, critic = torch.nn.Linear(200, 200), torch.nn.Sequential(torch.nn.Linear(200, 200), torch.nn.Tanh())
makers, critics = (torch.optim.SGD(each.parameters(), 0.01, weight_decay=0.1) for each in (maker, critic))
steps = range(1, 11)
if sys.argv[1:]:
    import trainguard

    steps = trainguard.Run(maker, critic, makers, critics).epochs(steps)
for step in steps:
    clear_in_place(critics)
    made = maker(torch.randn(200))
    (critic(made.detach()).mean() - critic(torch.ones(200)).mean()).backward()
    critics.step()
    makers.zero_grad()
    (-critic(made).mean()).backward()
    makers.step()
    stepped(step)
print(digest(maker, critic))
