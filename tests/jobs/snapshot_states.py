"""Takes snapshots of states that are hard to keep, dies, and compares what comes back. Usage: ... DEVICE"""

import collections
import dataclasses
import sys
import warnings
from pathlib import Path

import numpy
import torch

import faults
from trainguard._core import job
from trainguard._snapshot import snapshots

warnings.simplefilter("ignore")
device = sys.argv[1]
torch.zeros(1, device=device)  # the driver copies only for a job that had started CUDA before its snapshot


@dataclasses.dataclass
class Notes:
    best: float
    average: torch.Tensor


def plain():
    """All of this opens with torch.load's defaults."""
    torch.manual_seed(0)
    base = torch.randn(6, 10).to(device)
    names = "float64 float16 bfloat16 int64 int32 int16 int8 uint8 bool complex64 complex128"
    return {
        "types": [(base * 9).to(getattr(torch, name)) for name in names.split()],
        "views": (base, base[2:4, 1::3], base.t(), base[0].expand(3, 10), base.view(torch.int16)),
        "again": base,
        "shapes": [
            torch.tensor(1.5),
            torch.empty(0, 3),
            torch.ones(1, 2, 3, 4).to(memory_format=torch.channels_last),
        ],
        "weight": torch.nn.Parameter(base + 1),
        "large": torch.arange(3_000_001, dtype=torch.int32).to(device),
        "values": collections.OrderedDict(text="na\xefve", huge=1 << 200, none=None, list=[0.5] * 1000),
    }


def unusual():
    state = plain()
    marked = torch.ones(3, device=device)
    marked.note = "an attribute"
    state["unusual"] = [
        marked,
        torch.eye(4, device=device).to_sparse(),
        torch.randn(4, dtype=torch.complex64, device=device).conj(),
        torch.randn(9, device=device).to(torch.float8_e4m3fn),
        torch.empty(2, device="meta"),
        Notes(0.9, state["again"][1]),
        numpy.arange(5.0),
        b"\x00\xff" * 9,
    ]
    return state


def same(one, other):
    if type(one) is not type(other):
        return False
    if isinstance(one, torch.Tensor):
        facts = [
            (each.dtype, each.device, each.shape, each.requires_grad, vars(each)) for each in (one, other)
        ]
        if facts[0] != facts[1] or one.is_meta:
            return facts[0] == facts[1]
        if one.is_sparse:
            return same(one.to_dense(), other.to_dense())
        return one.stride() == other.stride() and one.to(torch.cdouble).equal(other.to(torch.cdouble))
    if isinstance(one, Notes):
        return same(vars(one), vars(other))
    if isinstance(one, dict):
        return same(list(one.items()), list(other.items()))
    if isinstance(one, (list, tuple, numpy.ndarray)):
        return len(one) == len(other) and all(map(same, one, other))
    return one == other


def check(state, expected):
    for key in expected:
        assert same(state[key], expected[key]), key
    assert state["again"] is state["views"][0]
    assert len({view.untyped_storage().data_ptr() for view in state["views"]}) == 1


if job.attempt() == 1:
    # The layout changes each time, and the last outgrows its buffer.
    for step, state in enumerate([lambda: [torch.ones(2)], lambda: {"file": sys.stdin}, dict, unusual], 1):
        job.set_step(step)
        assert snapshots.take("states", state, wait=True) == (step != 2)
    faults.kill()
elif job.attempt() == 2:
    check(snapshots.load(), unusual())
    assert snapshots.load("meta")["again"].is_meta
    job.resumed(job.EXACT)
    job.set_step(5)
    assert snapshots.take("states", plain, wait=True)
    sys.exit(3)
else:
    earlier, last = sorted(map(str, Path().glob(".trainguard/*/generations/*/snapshot.pt")))[-2:]
    check(torch.load(earlier, weights_only=False), unusual())
    check(torch.load(last, weights_only=True), plain())
    check(torch.load(last, mmap=True), plain())
    check(snapshots.load(), plain())
    job.resumed(job.EXACT)
