"""Train for SECONDS in steps of 10 ms, with MEBIBYTES of state, and take the snapshots that are due.

Prints the mean step, that of the second half, the number of snapshots, and the share of the time that went on
taking them. The steps are those of steps.py, whose filler takes the same CPU time in any process.
"""

import json
import os
import sys
import time

import torch
from steps import training

seconds, mebibytes = float(sys.argv[1]), int(sys.argv[2])
state = {f"layer{index}": torch.randn((mebibytes << 18) // 192) for index in range(192)}
snapshot = None
if "TRAINGUARD_CHANNEL" in os.environ:
    from trainguard._snapshot import snapshots as snapshot

steps = training(1, 9000)
next(steps)
start, ends, taken, taking = time.perf_counter(), [], 0, 0.0
while time.perf_counter() < start + seconds:
    next(steps)
    ends.append(time.perf_counter())
    if snapshot and snapshot.due():
        before = time.perf_counter()
        taken += snapshot.take("bench", lambda: state)
        taking += time.perf_counter() - before
elapsed = time.perf_counter() - start
half = ends[len(ends) // 2 :]
late_step = (half[-1] - half[0]) / (len(half) - 1)
print("result", json.dumps([elapsed / len(ends), late_step, taken, taking / elapsed]))
