"""A large state on a GPU, which the job changes as soon as it may. With 1 as its argument, it also changes
the optimizer's state when it may not."""

import sys

import torch

from faults import kill
from trainguard._core import job
from trainguard._snapshot import snapshots
from trainguard._steps import progress

meddles = sys.argv[1] == "1"
progress.follows = None  # the follower would end a finished copy at the next turn, before any meddling
weights = [torch.nn.Parameter(torch.zeros(1 << 24, device="cuda")) for _ in range(8)]
optimizer = torch.optim.SGD(weights, lr=1, momentum=1)
seen = torch.zeros(1 << 24, device="cuda")  # as a batch norm's buffer


def gather():
    return {"weights": weights, "optimizer": optimizer.state_dict(), "seen": seen}


if job.attempt() == 1:
    late = []
    for step in range(1, 6):
        seen.data += 1
        for weight in reversed(weights):
            weight.data.zero_()
            weight.grad = torch.ones_like(weight)
        if meddles and step in (3, 5):
            optimizer.state[weights[-1]]["momentum_buffer"].add_(1).sub_(1)
        optimizer.step()
        if snapshots.due():
            assert snapshots.take("late", gather)
            late.append(progress.joining is not None)
    print("late", late, flush=True)
    kill()

state, step = snapshots.load(), job.resume_step()
job.resumed(job.EXACT)
assert state["seen"].is_cuda and (state["seen"] == step).all()
assert all((weight == -step).all() for weight in state["weights"])
assert all((each["momentum_buffer"] == step).all() for each in state["optimizer"]["state"].values())
print("the same at step", step)
