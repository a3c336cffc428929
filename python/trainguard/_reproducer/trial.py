"""trial.py REPRODUCER FINDINGS [DEVICE]: the supervisor runs this in a fresh process, as a plain script.

It only measures; src/diagnose/reproduction.c judges. FINDINGS is written again at each stage, so that it says
how far a trial had got if that crashes or hangs.
"""

from __future__ import annotations

import json
import os
import re
import runpy
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch

_MOST_RUNS, _ENOUGH_SECONDS = 5, 10
# Sums that are added in another order each time differ by far less than this share of the largest value.
_TOLERANCE = 0.05
# Other operations may give memory that was never written, or depend on which of two equal indices came last.
_REPEATABLE = re.compile(r"conv|mm$|matmul|linear|einsum|norm|attention|softmax|pool|fft")


def differ(first: Any, second: Any) -> bool:
    first, second = (
        (torch.view_as_real(each.resolve_conj()) if each.is_complex() else each).float()
        for each in (first, second)
    )
    if not first.numel():
        return False
    margin = _TOLERANCE * first.nan_to_num(0, 0, 0).abs().max().item()
    return not torch.allclose(first, second, rtol=0, atol=margin, equal_nan=True)


def find_twin(index: int) -> int:
    """Another model has other kernels, so only a card of the same one says anything about this one."""
    names = [torch.cuda.get_device_name(each) for each in range(torch.cuda.device_count())]
    return next((each for each, name in enumerate(names) if each != index and name == names[index]), -1)


def control(device: Any) -> None:
    """Whether PyTorch works here at all."""
    weight = torch.ones(2, 2, 1, 1, device=device, requires_grad=True)
    image = torch.conv2d(torch.ones(1, 2, 2, 2, device=device), weight).view(2, 4)
    (image @ image.t()).sum().item()


class Trial:
    def __init__(self, path: str) -> None:
        self.path = path
        self.findings: dict[str, Any] = {"passes": 0, "failures": 0, "differences": 0, "twin": -1}

    def note(self, **findings: object) -> None:
        self.findings.update(findings)
        with open(self.path + ".new", "w", encoding="utf-8") as file:
            json.dump(self.findings, file)
        os.replace(self.path + ".new", self.path)

    def fail(self, error: Exception) -> None:
        traceback.print_exc()
        self.findings.setdefault("error", f"{type(error).__name__}: {error}".splitlines()[0])
        self.note(failures=self.findings["failures"] + 1)

    def repeat(self, run: Callable[[], Sequence[Any]], compare: bool) -> None:
        first, until = None, time.monotonic() + _ENOUGH_SECONDS
        for count in range(_MOST_RUNS):
            if count >= 2 and time.monotonic() > until:
                break
            try:
                results = [each.detach().cpu() for each in run()]
            except Exception as error:
                self.fail(error)
                continue
            first = first or results
            self.findings["differences"] += compare and any(map(differ, first, results))
            self.note(passes=self.findings["passes"] + 1)

    def run(self, reproducer: str, chosen: str | None = None) -> None:
        script = runpy.run_path(reproducer)
        device = torch.device(chosen or script["DEVICE"])
        self.note(stage="control", on_gpu=device.type == "cuda")
        try:
            if device.type == "cuda":
                self.note(twin=find_twin(device.index))
                free, total = torch.cuda.mem_get_info(device)
                self.note(used=total - free, total=total)
            control(device)
        except Exception as error:
            self.fail(error)
            return
        self.note(stage="operation")
        self.repeat(lambda: script["run"](device), bool(_REPEATABLE.search(script["OPERATION"])))
        self.note(stage="done")


if __name__ == "__main__":
    trial = Trial(sys.argv[2])
    trial.run(sys.argv[1], *sys.argv[3:])
    print(json.dumps(trial.findings))
