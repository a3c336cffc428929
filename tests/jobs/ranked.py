"""A tiny DDP job on gloo, with its own checkpoint. It knows nothing of trainguard.

    torchrun --nproc-per-node 2 ranked.py OUT [--steps 40] [--pause SECONDS] [--resume PATH]
    python ranked.py OUT --spawn 2 [--fork]

Rank 0 saves OUT/last.pt every 10 steps, and prints the final weights. Each rank logs its steps in
OUT/rank-N/steps.log. FAULTS_N gives rank N's faults, as FAULTS does in faults.py: FAULTS_1="segfault@15".
"""

import argparse
import datetime
import hashlib
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import faults

faults.KINDS["exit"] = lambda: os._exit(3)
faults.KINDS["barrier"] = dist.barrier  # that no other rank enters
faults.KINDS["leave"] = sys.exit


def train(spawned_rank, arguments):
    meeting = {"timeout": datetime.timedelta(seconds=1800)}
    if arguments.spawn:
        store = (arguments.out / f"store-{os.getppid()}").resolve().as_uri()
        meeting.update(init_method=store, rank=spawned_rank, world_size=arguments.spawn)
    dist.init_process_group("gloo", **meeting)
    rank = dist.get_rank()
    os.environ["FAULTS"] = os.environ.get(f"FAULTS_{rank}", "")
    folder = arguments.out / f"rank-{rank}"
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    step = 0
    if arguments.resume:
        state = torch.load(arguments.resume)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]
    parallel = nn.parallel.DistributedDataParallel(model)

    while step < arguments.steps:
        inputs = torch.randn(16, 8, generator=torch.Generator().manual_seed(1000 * step + rank))
        loss = (parallel(inputs) - inputs.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        faults.record_step(folder, step, loss.item())
        if step % 10 == 0:
            if rank == 0:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
                torch.save(state, arguments.out / "last.pt")
            dist.barrier()
        if step == 2 and arguments.timeout:  # not before, since ranks start at different times
            set_timeout = getattr(dist, "set_timeout", None) or dist.distributed_c10d._set_pg_timeout
            set_timeout(datetime.timedelta(seconds=arguments.timeout))
        time.sleep(arguments.pause)

    if rank == 0:
        values = [tensor.flatten().tolist() for tensor in model.state_dict().values()]
        print("final weights", hashlib.sha256(repr(values).encode()).hexdigest()[:32], flush=True)
    dist.barrier()
    del parallel  # or the group's threads outlive it, and can abort Python's exit
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--pause", type=float, default=0, help="seconds after each step")
    parser.add_argument("--timeout", type=float, help="of a collective, in seconds")
    parser.add_argument("--spawn", type=int, help="start this many ranks with torch.multiprocessing")
    parser.add_argument("--fork", action="store_true", help="fork them, which imports PyTorch only once")
    parser.add_argument("--resume", type=Path)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    if arguments.fork:
        torch.optim.SGD([torch.zeros(1)])  # for what it imports
        torch.multiprocessing.start_processes(train, (arguments,), arguments.spawn, start_method="fork")
    elif arguments.spawn:
        torch.multiprocessing.spawn(train, (arguments,), arguments.spawn)
    else:
        train(None, arguments)
