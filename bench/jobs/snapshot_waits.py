"""Time each way to keep a model and its Adam state. Arguments: DEVICE ROUNDS PEERS_IN_JSON CASE

On the CPU the wait is the call's length. On a GPU it is how much longer the call makes the next step, since a
copy may go on behind that step. Each way's work in the background ends before the next round, untimed.
"""

import contextlib
import ctypes
import importlib.util
import inspect
import json
import shutil
import sys
import time
import warnings
from statistics import median

import torch

from trainguard._snapshot import snapshots

warnings.simplefilter("ignore")
device, rounds, peers = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
torch.save = inspect.unwrap(torch.save)  # without trainguard's protection


@contextlib.contextmanager
def ours(state, size):
    yield lambda: snapshots.take("bench", state) or sys.exit("skipped"), lambda: time.sleep(0.1 + size / 2e9)


@contextlib.contextmanager
def memcpy(state, size):
    """One block, between buffers that have been touched."""
    source, target = (torch.ones(size, dtype=torch.uint8) for _ in range(2))
    yield lambda: ctypes.memmove(target.data_ptr(), source.data_ptr(), size), lambda: time.sleep(0.1)


@contextlib.contextmanager
def torch_save(state, size):
    yield lambda: torch.save(state(), "plain.pt"), lambda: None


@contextlib.contextmanager
def dcp(state, size):
    from torch.distributed.checkpoint import async_save

    saves = []
    yield (
        lambda: saves.append(async_save(state(), checkpoint_id="dcp", no_dist=True)),
        lambda: saves.pop().result(),
    )
    shutil.rmtree("dcp")


@contextlib.contextmanager
def nvrx(state, size):
    from nvidia_resiliency_ext.checkpointing.async_ckpt.torch_ckpt import TorchAsyncCheckpoint

    saver = TorchAsyncCheckpoint(persistent_queue=False)
    yield lambda: saver.async_save(state(), "nvrx.pt"), lambda: saver.finalize_async_save(blocking=True)


@contextlib.contextmanager
def dlrover(state, size):
    """To memory alone, which is its quickest."""
    from dlrover.trainer.torch.flash_checkpoint.ddp import DdpCheckpointer, StorageType

    saver, steps = DdpCheckpointer("dlrover"), iter(range(1, 1000))
    yield (
        lambda: saver.save_checkpoint(next(steps), state(), storage_type=StorageType.MEMORY),
        lambda: time.sleep(0.1),
    )
    saver._engine._shm_handler.unlink()


def choose_ways():
    ways = {"trainguard": ours, "torch.save": torch_save, "DCP async_save": dcp}
    if device == "cpu":
        ways["memcpy"] = memcpy
    elif "NVRx" in peers and importlib.util.find_spec("nvidia_resiliency_ext"):
        ways["NVRx"] = nvrx
        torch.distributed.init_process_group(
            "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
        )
    if importlib.util.find_spec("dlrover"):
        ways["DLRover"] = dlrover
    return {name: way for name, way in ways.items() if name in (*peers, "trainguard", "memcpy")}


def measure(ways, mebibytes, tensors):
    size = mebibytes << 20
    weights = [torch.randn(size // 4 // tensors, device=device) for _ in range(tensors // 3)]
    model = torch.nn.ParameterList(weights)
    optimizer = torch.optim.Adam(model.parameters(), fused=device == "cuda")
    for weight in model:
        weight.grad = torch.randn_like(weight)
    optimizer.step()
    square = torch.randn(8192, 8192, device=device, dtype=torch.bfloat16) if device == "cuda" else None

    def state():
        return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}

    def timed(save):
        start = time.perf_counter()
        save()
        if device == "cuda":
            for _ in range(60):  # the forward and backward passes: about 0.1 s on an H100
                square @ square
            optimizer.step()
            torch.cuda.synchronize()
        return time.perf_counter() - start

    bare_step = median(timed(lambda: None) for _ in range(5))
    waits = {}
    for name, way in ways.items():
        warm_up = {"trainguard": 3, "torch.save": 0}.get(name, 1)
        with way(state, size) as (save, finish):
            samples = []
            for _ in range(warm_up + rounds):
                samples.append(timed(save) - bare_step)
                finish()
        waits[name] = median(samples[warm_up:])
    print("result", json.dumps(waits), flush=True)


if __name__ == "__main__":
    measure(choose_ways(), *map(int, sys.argv[4].split("x")))
