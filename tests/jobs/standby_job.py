"""A job for any launcher, which saves every 10 steps. Each rank logs its steps and their times.

Its first attempt waits in step 25 for the file `die`, and then its last rank dies. The argument `calm`
turns that off.
"""

import hashlib
import os
import sys
import time

import torch

rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
torch.manual_seed(0)
trained = model = torch.nn.Linear(16, 4)
if ranks > 1:
    torch.distributed.init_process_group("gloo")
    trained = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters())
done = 0
if os.path.exists("last.pt"):
    state = torch.load("last.pt")
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    done = state["step"]


def record(step):
    attempt = os.environ.get("TRAINGUARD_ATTEMPT")
    is_fatal = step == 25 and attempt == "1" and "calm" not in sys.argv
    while is_fatal and not os.path.exists("die"):
        time.sleep(0.05)
    with open(f"steps.{rank}.{attempt}.log", "a") as log:
        print(step, time.time(), file=log)
    if is_fatal and rank == ranks - 1:
        os.kill(os.getpid(), 9)


for step in range(done + 1, 41):
    optimizer.zero_grad()
    batch = torch.randn(8, 16, generator=torch.Generator().manual_seed(step * ranks + rank))
    trained(batch).square().mean().backward()
    optimizer.step()
    record(step)
    if step % 10 == 0 and rank == 0:
        torch.save(
            {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, "last.pt"
        )

if rank == 0:
    print("final weights", hashlib.sha256(repr(model.weight.tolist()).encode()).hexdigest())
if ranks > 1:
    torch.distributed.destroy_process_group()
