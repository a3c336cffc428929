"""DDP with 36 MiB of weights and moments, for 9 steps. Usage: replicated.py unedited|run [apart]

In its last step each rank prints a digest of its state, and the first time rank 1 then dies. With `apart`,
one weight differs between the ranks.
"""

import hashlib
import os
import sys

import torch
from torch import distributed, nn

import trainguard
from faults import kill, record_step
from trainguard._core import job

distributed.init_process_group("gloo")
rank = distributed.get_rank()
torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(3))))
model.module[2].weight.data[9, 9] += rank * ("apart" in sys.argv)
optimizer = torch.optim.Adam(model.parameters())
torch.manual_seed(rank)
steps = range(1, 10)
for step in trainguard.Run(model, optimizer).batches(steps) if sys.argv[1] == "run" else steps:
    loss = model(torch.randn(2, 1024)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if rank == 0:
        record_step(".", step, loss.item())
    if step == steps[-1]:
        weights = b"".join(each.numpy().tobytes() for each in model.state_dict().values())
        os.write(1, f"rank {rank} has {hashlib.sha256(weights).hexdigest()}\n".encode())
        distributed.barrier()
        if (job.attempt(), rank) == (1, 1):
            kill()
        distributed.barrier()
distributed.destroy_process_group()
