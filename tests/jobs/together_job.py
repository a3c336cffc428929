"""Two gloo ranks, under torchrun or forked by this script: together_job.py STAGE...

    ddp-loop, fsdp-loop   resume through trainguard.Run
    ddp-files             each rank saves its own file every 4 steps, and loads it unasked
    fsdp-folders          saves a distributed checkpoint every 4 steps, every other one in the background;
                          RESUME follows the stage

An epoch is 6 steps. KILL_AT names moments as RANK:WHAT-STEP. Each rank has its log and results in rank-N/.
"""

import hashlib
import json
import os
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import faults


def reach(what, step):
    moment = f"{dist.get_rank()}:{what}-{step}"
    struck = Path(f"{moment}.struck")
    if moment in os.environ.get("KILL_AT", "").split() and not struck.exists():
        struck.touch()
        faults.kill()


class Moment:
    """In a state, it is reached while that is being saved."""

    def __init__(self, step):
        self.step = step

    def __reduce__(self):
        reach("saving", self.step)
        return int, (self.step,)


def build(sharded):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 33), nn.BatchNorm1d(33), nn.Dropout(0.2), nn.Linear(33, 1))
    if sharded:
        mesh = init_device_mesh("cpu", (dist.get_world_size(),))
        fully_shard(model[0], mesh=mesh)
        fully_shard(model, mesh=mesh)
    else:
        model = nn.parallel.DistributedDataParallel(model)
    return model, torch.optim.AdamW(model.parameters(), lr=0.01)


def learn(model, inputs):
    (model(inputs) - inputs.sum(1, keepdim=True)).square().mean().backward()


class LateSave(dcp.FileSystemWriter):
    """Writes all its files at once, and puts its metadata in place only two steps later."""

    has_written, may_rename = threading.Event(), threading.Event()

    def finish(self, *arguments, **keywords):
        rename = self.fs.rename
        self.fs.rename = lambda *paths: (self.has_written.set(), self.may_rename.wait(), rename(*paths))
        super().finish(*arguments, **keywords)


def update(optimizer, step):
    optimizer.step()
    optimizer.zero_grad()
    dist.barrier()  # so that every rank has made a step after which one of them dies
    faults.record_step(f"rank-{dist.get_rank()}", step)
    reach("step", step)


def loop(model, optimizer):
    if "TRAINGUARD_CHANNEL" not in os.environ:
        sys.path.append(str(Path(__file__).parents[2] / "python"))
    import trainguard

    data = TensorDataset(torch.randn(48 * dist.get_world_size(), 8))
    sampler = DistributedSampler(data)
    loader = DataLoader(data, 4, sampler=sampler)
    torch.manual_seed(1 + dist.get_rank())
    run = trainguard.Run(model, optimizer, step=0)
    for epoch in run.epochs(3):
        sampler.set_epoch(epoch)
        for index, (inputs,) in run.enumerate(loader):
            learn(model, inputs + 0.1 * torch.randn_like(inputs))
            if index % 2:
                run.step += 1
                run.moment = Moment(run.step)
                update(optimizer, run.step)


def steps(model, optimizer, done):
    for step in range(done + 1, 19):
        torch.manual_seed(100 * step + dist.get_rank())
        learn(model, torch.randn(4, 8))
        update(optimizer, step)
        if step % 8 == 2:
            LateSave.may_rename.set()
        if step % 4 == 0:
            yield step


def files(model, optimizer):
    path, done = Path(f"ckpt-rank{dist.get_rank()}.pt"), 0
    if path.exists():
        state = torch.load(path, weights_only=False)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
    for step in steps(model, optimizer, done):
        for rank in sorted(range(dist.get_world_size()), reverse="0:saving" in os.environ.get("KILL_AT", "")):
            if rank == dist.get_rank():
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                torch.save({**state, "step": Moment(step)}, path)
            dist.barrier()


def folders(model, optimizer):
    def state(step):
        weights, moments = get_state_dict(model, optimizer)
        return {"model": weights, "optimizer": moments, "step": step}

    class Writer(dcp.FileSystemWriter):
        def finish(self, *arguments, **keywords):
            reach("finishing", self.path.name.split("-")[1])
            super().finish(*arguments, **keywords)

    done, saving, group = 0, None, dist.new_group()
    if "step-" in sys.argv[-1]:
        dcp.load(loaded := state(0), checkpoint_id=sys.argv[-1])
        set_state_dict(
            model, optimizer, model_state_dict=loaded["model"], optim_state_dict=loaded["optimizer"]
        )
        done = loaded["step"]
    for step in steps(model, optimizer, done):
        if saving:
            saving = saving.result() and None
        if step % 8:
            dcp.save(state(step), storage_writer=Writer(f"step-{step}"))
        else:
            LateSave.may_rename.clear()
            where = {"storage_writer": LateSave("step-8")} if step == 8 else {"checkpoint_id": f"step-{step}"}
            saving = dcp.async_save(state(step), process_group=group, **where)
            if step == 8 and dist.get_rank() == 0:
                LateSave.has_written.wait()
    saving.result()


def train(rank=None, store=None):
    meeting = {"init_method": store, "rank": rank, "world_size": 2} if store else {}
    dist.init_process_group("gloo", **meeting)
    folder, results = Path(f"rank-{dist.get_rank()}"), {}
    folder.mkdir(exist_ok=True)
    for stage in (word for word in sys.argv[1:] if "step-" not in word):
        kind, way = stage.split("-")
        model, optimizer = build(kind == "fsdp")
        {"loop": loop, "files": files, "folders": folders}[way](model, optimizer)
        own = [getattr(each, "_local_tensor", each).tolist() for each in model.parameters()]
        results[stage] = [hashlib.sha256(repr(own).encode()).hexdigest(), torch.rand(1).item()]
    Path(folder, "results.json").write_text(json.dumps(results))
    while len(list(Path().glob("rank-*/results.json"))) < dist.get_world_size():
        time.sleep(0.01)  # in a barrier, one rank could still be reading when the other has gone
    os._exit(0)  # gloo's threads can abort Python's own exit


if __name__ == "__main__":
    torch.set_num_threads(1)
    if "RANK" in os.environ:
        train()
    import torch._dynamo  # or each rank would, with its first optimizer

    store = Path(f"store-{os.getpid()}").resolve().as_uri()
    torch.multiprocessing.start_processes(train, (store,), 2, start_method="fork")
